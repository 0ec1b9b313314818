"""Builds through the native API, and the images and contexts that the tests assemble for them."""

import gzip
import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

from . import contract, sse
from .api import expect
from .releases import sha256
from .wait import deadline

APPLETS = "sh cat echo id ls ln mkdir rm stat httpd wget sleep env touch chmod pwd readlink find"
APPLETS += " grep chown"
SMALL = {"memory_mib": 512, "disk_mib": 256}
OCI = "application/vnd.oci.image"


def entry(name, content=b"", **attributes):
    """A member of a tar archive. A name that ends with a slash is a directory."""
    content = content.encode() if isinstance(content, str) else content
    member = tarfile.TarInfo(name)
    member.size = len(content)
    if name.endswith("/"):
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    for attribute, value in attributes.items():
        setattr(member, attribute, value)
    return member, content


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def tar(*entries):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for member, content in entries:
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def busybox():
    """The entries of a small root file system, with the user `app`."""
    return [
        entry("bin/"),
        entry("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in APPLETS.split()),
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"),
        entry("etc/group", "root:x:0:\napp:x:1000:\nstaff:x:50:\n"),
        entry("tmp/", mode=0o1777),
    ]


def image_config(layers, config, architecture="amd64"):
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{sha256(layer)}" for layer in layers]}
    return json.dumps(
        {"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs}
    ).encode()


def docker_save(layers, architecture="amd64", **config):
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    return tar(
        entry("manifest.json", json.dumps([{"Config": "config.json", "Layers": names}])),
        entry("config.json", image_config(layers, config, architecture)),
        *map(entry, names, layers),
    )


def oci_layout(layers, others=(), **config):
    """`others` are further entries of its index."""
    blobs = []

    def add(kind, content):
        blobs.append(entry(f"blobs/sha256/{sha256(content)}", content))
        digest = f"sha256:{sha256(content)}"
        return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(content)}

    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": add("config.v1+json", image_config(layers, config)),
        "layers": [add("layer.v1.tar+gzip", gzip.compress(layer, 1)) for layer in layers],
    }
    index = {
        "schemaVersion": 2,
        "manifests": [add("manifest.v1+json", json.dumps(manifest).encode()), *others],
    }
    return tar(
        entry("oci-layout", '{"imageLayoutVersion": "1.0.0"}'),
        entry("index.json", json.dumps(index)),
        *blobs,
    )


def offline(directory):
    """The flags of a server whose builds can reach nothing, whatever a FROM names."""
    (directory / "ceiling.json").write_text(json.dumps({"egress": {"default_action": "deny"}}))
    return "--egress-ceiling", directory / "ceiling.json"


def upload(api, content):
    return expect(api.put(f"/v1/uploads/{sha256(content)}", content=content), 201)["sha256"]


@dataclass
class Outcome:
    build: dict
    lines: list

    @property
    def log(self):
        return "\n".join(line["text"] for line in self.lines)

    @property
    def output(self):
        return [line["text"] for line in self.lines if line["source"] == "output"]

    @property
    def counts(self):
        return self.build["steps_run"], self.build["steps_cached"]

    @property
    def failure(self):
        assert self.build["state"] == "failed", self.log
        return self.build["failure"]["message"]


def start(api, name, **fields):
    """The id of the new build. Bytes among `fields` are uploaded first."""
    named = {k: upload(api, v) if isinstance(v, bytes) else v for k, v in fields.items()}
    body = {"name": name, "resources": SMALL, **named}
    return expect(api.post("/v1/builds", json=body), 202)["id"]


def events(api, build_id, **headers):
    path = f"/v1/builds/{build_id}/logs"
    with api.stream("GET", path, headers=headers, timeout=deadline(600)) as response:
        yield from sse.parse(response.iter_lines())


def follow(api, build_id, **headers):
    *lines, end = events(api, build_id, **headers)
    contract.check_value(end.json, {"$ref": "#/components/schemas/Build"}, "the last event")
    for line in lines[:1]:
        contract.check_value(line.json, {"$ref": "#/components/schemas/BuildLine"}, "an event")
    return Outcome(end.json, [line.json for line in lines])


def attempt(api, name, **fields):
    return follow(api, start(api, name, **fields))


def build(api, name, **fields):
    outcome = attempt(api, name, **fields)
    assert outcome.build["state"] == "succeeded", outcome.log
    return outcome
