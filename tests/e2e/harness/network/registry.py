"""Debian's docker-registry, among the test hosts."""

import json
import socket
import subprocess
from contextlib import contextmanager

from ..wait import wait_until
from .world import OUTSIDE

PORT = 5000
REGISTRY = f"allowed.example.com:{PORT}"
REFERENCE = f"{REGISTRY}/team/tiny:v1"
USER = "reader"
PASSWORD = "a-registry-password"
PASSWORD_BCRYPT = "$2b$04$VwBueVdT.X6KM4Ygkg9gXuOt46G4ZldLfJXpHpVQxZ4d0p33pYnOe"


def is_listening(world):
    with world.outside.entered(), socket.socket() as probe:
        return probe.connect_ex((OUTSIDE["allowed"], PORT)) == 0


@contextmanager
def serving(world, home, image):
    """Meanwhile the OCI layout `image` is at REFERENCE, behind a password."""
    authority, outside = world.authority, world.outside
    authority.server_context("DNS:allowed.example.com")
    (home / "users").write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
    (home / "image.tar").write_bytes(image)
    address = f"{OUTSIDE['allowed']}:{PORT}"
    tls = {"certificate": str(authority.root.with_suffix(".leaf")), "key": str(authority.key)}
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(home / "blobs")}},
        "http": {"addr": address, "tls": tls},
        "auth": {"htpasswd": {"realm": "test", "path": str(home / "users")}},
    }
    (home / "config.yml").write_text(json.dumps(settings))
    serve = [*outside.prefix, "docker-registry", "serve", home / "config.yml"]
    push = ["skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", "--format=v2s2"]
    push += [f"--dest-creds={USER}:{PASSWORD}", f"oci-archive:{home}/image.tar"]
    with (home / "log").open("w") as log, subprocess.Popen(serve, stdout=log, stderr=log) as server:
        try:
            wait_until(lambda: is_listening(world), "the registry")
            subprocess.run([*outside.prefix, *push, f"docker://{address}/team/tiny:v1"], check=True)
            yield
        finally:
            server.kill()
