"""Builds that use the network: pulls from a real registry, and RUN steps behind the gateway."""

import json
import socket
import subprocess

import pytest

from harness import expect, wait_until
from harness.builds import attempt, build, busybox, entry, oci_layout, tar
from harness.network.guest import policy
from harness.network.site import TOKEN_PARTS
from harness.network.world import API, FORBIDDEN, OUTSIDE

pytestmark = pytest.mark.slow

PORT = 5000
REGISTRY = f"allowed.example.com:{PORT}"
REFERENCE = f"{REGISTRY}/team/tiny:v1"
PASSWORD = "a-registry-password"
PASSWORD_BCRYPT = "$2b$04$VwBueVdT.X6KM4Ygkg9gXuOt46G4ZldLfJXpHpVQxZ4d0p33pYnOe"
LOGIN = {REGISTRY: {"username": "reader", "password": PASSWORD}}
IMAGE = oci_layout(
    [tar(*busybox(), entry("gone")), tar(entry(".wh.gone"), entry("added", "second layer"))],
    Env=["PULLED=yes"],
    User="1000",
)


def is_listening(world):
    with world.outside.entered(), socket.socket() as probe:
        return probe.connect_ex((OUTSIDE["allowed"], PORT)) == 0


@pytest.fixture(scope="module")
def registry(shared_world, tmp_path_factory):
    """Debian's docker-registry among the test hosts, with IMAGE behind a password."""
    home = tmp_path_factory.mktemp("registry")
    authority, outside = shared_world.authority, shared_world.outside
    authority.server_context("DNS:allowed.example.com")
    (home / "users").write_text(f"reader:{PASSWORD_BCRYPT}\n")
    (home / "image.tar").write_bytes(IMAGE)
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
    push += [f"--dest-creds=reader:{PASSWORD}", f"oci-archive:{home}/image.tar"]
    with (home / "log").open("w") as log, subprocess.Popen(serve, stdout=log, stderr=log) as server:
        try:
            wait_until(lambda: is_listening(shared_world), "the registry")
            subprocess.run([*outside.prefix, *push, f"docker://{address}/team/tiny:v1"], check=True)
            yield
        finally:
            server.kill()


def holds(server, *needles):
    """Whether a file of the builds or the database has one of them."""
    patterns = ("build-cache/*", "airlock.db*", "pinned/layers-*/*")
    files = [path for pattern in patterns for path in server.data_dir.glob(pattern)]
    return any(needle in path.read_bytes() for path in files for needle in needles)


def test_an_image_is_pulled_with_credentials_that_no_step_meets(net_server, registry):
    api = net_server.api
    refused = attempt(api, "pulled", image=REFERENCE)
    assert "skopeo failed" in refused.failure and "unauthorized" in refused.log.lower()

    dockerfile = f'FROM {REFERENCE}\nRUN echo "$PULLED $(id -u) $(cat /added)" /gon*'
    first = build(api, "pulled", dockerfile=dockerfile, registries=LOGIN)
    assert first.output[-1] == "yes 1000 second layer /gon*"
    assert PASSWORD not in first.log and not holds(net_server, PASSWORD.encode())
    assert build(api, "pulled", dockerfile=dockerfile).counts == (0, 2)


def test_a_registry_at_a_private_address_is_not_reached(net_server, world):
    assert "skopeo failed" in attempt(net_server.api, "no", image="private.example.com/a").failure
    assert world.reached() == set()


def test_a_step_uses_a_secret_that_it_cannot_keep(net_server, world):
    dockerfile = f"""FROM base
RUN curl -fsS -H "Authorization: Bearer $TOKEN" https://{API}/echo | tee ~/answer; env >~/env
RUN ! curl -fsS https://{FORBIDDEN}/echo
RUN exit 7
"""
    fields = {"secrets": {"TOKEN": "demo"}, "network_policy": policy(API)}
    outcome = attempt(net_server.api, "secretive", dockerfile=dockerfile, **fields)
    assert outcome.failure.startswith("line 4"), outcome.log
    assert json.loads(outcome.output[0])["authenticated"]
    assert world.reached() == {"allowed"}
    assert holds(net_server, b'"authenticated": true') and not holds(net_server, *TOKEN_PARTS)
    expect(net_server.api.get("/v1/templates/secretive"), 404)
