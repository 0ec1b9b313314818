"""The templates in examples/templates, built as their READMEs say."""

import json
import re
import shlex
import struct
import zlib

import pytest

from harness import deadline, expect, settings, wait_until
from harness.builds import busybox, oci_layout, tar
from harness.network import packages, registry
from harness.network.guest import policy
from harness.network.world import API, FORBIDDEN, SHARED
from harness.ports import Way, port_session

pytestmark = pytest.mark.slow

PAGE = f"""<!DOCTYPE html>
<body style="font: 32px sans-serif; color: white; margin: 40px">
<h1>A test host's page</h1><p id="said"></p>
<img src="https://{FORBIDDEN}/picture" alt="">
<script src="https://{API}/files/page/paint.js"></script>
"""
COLOUR = (20, 90, 160)
PAINT = f"""
document.body.style.background = "rgb{COLOUR}";
said.textContent = `A script drew this at ${{location.origin}}.`;
"""


@pytest.fixture
def build_example(sandbox, net_cli, world, tmp_path):
    """All that changes is where apt looks: at a test host, which has what the example installs."""

    def build(name):
        example = settings.ROOT / "examples/templates" / name
        dockerfile = (example / "Dockerfile").read_text()
        names = re.search(r"--no-install-recommends([^&]+)", dockerfile)[1].replace("\\", "")
        packages.mirror_debs(sandbox, names.split(), world.directory / "files" / name, tmp_path)
        source = f"deb [trusted=yes] http://{SHARED}/files/{name} ./"
        redirected = f"USER root\nRUN echo '{source}' >/etc/apt/sources.list\n"
        context = tmp_path / "context"
        packages.write(context / "Dockerfile", dockerfile.replace("USER root\n", redirected))

        line = re.search(r"^airlock (template build .*)", (example / "README.md").read_text(), re.M)
        words = [*shlex.split(line[1]), "--allow", SHARED]
        with net_cli.start(*words, cwd=context, stderr=None) as run:
            assert run.wait(deadline(1800)) == 0
        world.forget()

    return build


def test_docker_pulls_and_runs_containers(build_example, net_server, world, tmp_path):
    build_example("docker")
    image = registry.REFERENCE
    rules = policy(API, {"domain": "allowed.example.com", "ports": [registry.PORT]})
    with (
        registry.serving(world, tmp_path, oci_layout([tar(*busybox())])),
        net_server.create(template="docker", network_policy=rules) as sandbox,
    ):
        storage = sandbox.sh("docker info -f '{{.Driver}} {{index .DriverStatus 0 1}}'")
        assert storage == "overlay2 extfs"
        # A command's words are stored, and another test looks for this password in the database.
        expect(sandbox.api.put(f"{sandbox.path}/files?path=login", content=registry.PASSWORD))
        sandbox.sh(f"docker login -u {registry.USER} --password-stdin {registry.REGISTRY} <login")

        fetch = ["docker", "run", "--rm", image, "wget", "-qO-"]
        assert json.loads(sandbox.output([*fetch, f"http://{API}/echo"]))["host"] == "allowed"
        assert b"403" in sandbox.run([*fetch, f"http://{FORBIDDEN}/echo"]).stderr
        assert world.reached() == {"allowed"}

        sandbox.sh(f"docker run -d --name web -m 64m -p 8000:80 {image} httpd -f -h /etc")
        limit = sandbox.sh("cat /sys/fs/cgroup/workload/docker/*/memory.max")
        assert int(limit) == 64 << 20
        sandbox.act("suspend")
        sandbox.act("wake")
        way = Way.by_session(net_server, port_session(sandbox, 8000))
        with world.inside.entered():
            wait_until(lambda: "staff:" in way.get("/group").text, "the container's server")
        assert sandbox.sh("docker exec -u app web id -un") == "app"


def corner_of(png):
    """The colour at the top left, which no filter changes."""
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    at = png.index(b"IDAT")
    (length,) = struct.unpack(">I", png[at - 4 : at])
    return tuple(zlib.decompressobj().decompress(png[at + 4 : at + 4 + length])[1:4])


def test_chromium_takes_a_screenshot(build_example, net_server, world, tmp_path):
    build_example("chromium")
    packages.write(world.directory / "files/page/index.html", PAGE)
    packages.write(world.directory / "files/page/paint.js", PAINT)
    with net_server.create(template="chromium", network_policy=policy(API, SHARED)) as sandbox:
        url = f"https://{SHARED}/files/page/index.html"
        patience = f"--ipc-connection-timeout={deadline(120):.0f}"
        sandbox.output(["chromium-headless-shell", patience, "--screenshot=page.png", url])
        png = sandbox.run(["cat", "page.png"]).stdout
    (tmp_path / "page.png").write_bytes(png)
    assert corner_of(png) == COLOUR
    assert world.reached() == {"allowed"}
