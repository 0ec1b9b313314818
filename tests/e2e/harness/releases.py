"""Releases put straight into a stopped server's data directory, which costs no builder VM."""

import hashlib
import json
import os
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import closing

BLOCK = 4096
SHELL_TOOLS = f"""
applets() {{ mkdir -p bin; for name; do ln -s busybox "bin/$name"; done; }}
whiteout() {{ mknod "$1" c 0 0; }}
opaque() {{
    '{sys.executable}' -c 'import os, sys
os.setxattr(sys.argv[1], "trusted.overlay.opaque", b"y")' "$1"
}}
"""
DEFAULTS = {
    "env": {},
    "user": "",
    "workdir": "",
    "shape": {"vcpu": 1, "memory_mib": 512, "disk_mib": 64},
    "ready_port": 0,
    "ready_timeout_s": 120,
}


def make_layer(script):
    """The EROFS image of what a shell script, which believes itself root, leaves in its folder."""
    whole = (
        f"{SHELL_TOOLS}\numask 022; mkdir root; cd root\n{script}\nmkfs.erofs --quiet ../layer ."
    )
    path = f"{os.environ['PATH']}:/usr/sbin"
    with tempfile.TemporaryDirectory() as work:
        subprocess.run(
            ["fakeroot", "sh", "-ec", whole], cwd=work, env={**os.environ, "PATH": path}, check=True
        )
        with open(f"{work}/layer", "rb") as layer:
            return layer.read()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def plant(server, tenant, name, layers, tags=("latest",), **config):
    """Returns the release's digest."""
    sizes = [len(layer) for layer in layers]
    index = b"AIRLAYER" + struct.pack(f"<II{len(sizes)}Q", 1, len(sizes), *sizes)
    image = index.ljust(BLOCK, b"\0") + b"".join(layers)
    directory = f"pinned/layers-{sha256(image)}-{tenant}"
    owner = server.data_dir.stat()
    (server.data_dir / directory).mkdir(exist_ok=True)
    (server.data_dir / directory / "image.erofs").write_bytes(image)
    for path in (directory, f"{directory}/image.erofs"):
        os.chown(server.data_dir / path, owner.st_uid, owner.st_gid)

    config = json.dumps({**DEFAULTS, **config})
    digest = sha256(image + config.encode())
    listed = [
        {"digest": sha256(layer), "offset": BLOCK + sum(sizes[:i]), "size": sizes[i]}
        for i, layer in enumerate(layers)
    ]
    now = time.time_ns() // 1_000_000
    with closing(sqlite3.connect(server.data_dir / "airlock.db")) as store, store:
        row = (tenant, name, digest, directory, json.dumps(listed), config, now)
        store.execute("INSERT INTO releases VALUES (?, ?, ?, '', ?, ?, ?, ?)", row)
        for tag in tags:
            store.execute(
                "INSERT INTO tags VALUES (?, ?, ?, ?, ?)", (tenant, name, tag, digest, now)
            )
    return digest
