"""Container images of each kind, from the command line to a running sandbox."""

import gzip
import io
import re
import shutil
import struct
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import Cli, builds
from harness.builds import attempt, busybox, docker_save, entry, oci_layout, symlink, tar

pytestmark = pytest.mark.slow

SMALL = ("--memory", "512m", "--disk", "256m")
LONG_NAME = f"opt/{'d' * 200}/{'f' * 254}"
MAY_OVERRIDE_MODES = struct.pack("<5I", 0x02000001, 1 << 1, 0, 0, 0)


@pytest.fixture(scope="module")
def own_server(make_module_server, tmp_path_factory):
    return make_module_server(*builds.offline(tmp_path_factory.mktemp("images")))


@pytest.fixture
def run_in(own_server, tmp_path):
    """Builds a template with these words in `tmp_path`, and gives a way to run commands in it."""
    cli = Cli(own_server.client_env)

    def build(*words):
        done = cli("template", "build", "image", *words, *SMALL, cwd=tmp_path)
        assert done.returncode == 0, done.stderr.decode()
        return lambda *command: cli.output("run", "--template", done.stdout.strip(), *command)

    return build


def program(name, path=None, **attributes):
    content = Path(shutil.which(name)).read_bytes()
    return entry(path or f"usr/bin/{name}", content, **{"mode": 0o755, **attributes})


def debian(*names):
    """This machine's programs, with their libraries, in a merged /usr."""
    needs = subprocess.check_output(["ldd", *map(shutil.which, names)], text=True)
    libraries = sorted(set(re.findall(r"(?:/usr)?/(lib\S+) \(", needs)))
    return [
        *(symlink(name, f"usr/{name}") for name in ("bin", "lib", "lib64")),
        *(entry(f"usr/{path}", Path("/", path).read_bytes(), mode=0o755) for path in libraries),
        *map(program, names),
        symlink("usr/bin/sh", "bash"),
        entry("etc/profile", Path("/usr/share/base-files/profile").read_bytes()),
        entry("etc/passwd", "root:x:0:0::/root:/bin/bash\napp:x:1000:1000::/home/app:/bin/bash\n"),
        entry("home/app/", uid=1000),
    ]


def test_a_debian_like_image_keeps_all_that_its_files_have(run_in, tmp_path):
    capability = {"SCHILY.xattr.security.capability": MAY_OVERRIDE_MODES.decode()}
    upper = tar(
        program("cat", "opt/bin/capable", pax_headers=capability),
        program("id", "opt/bin/as-root", mode=0o4755),
        entry("private", "for root", mode=0o600),
        entry("pipe", type=tarfile.FIFOTYPE, mode=0o620),
        entry("device", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        entry(LONG_NAME, uid=100_000, gid=2_000_000, mtime=1_000_000_000),
        entry("usr/bin/.wh.ls"),
    )
    layers = [tar(*debian("bash", "cat", "id", "ls", "stat")), upper]
    image = oci_layout(layers, Env=["PATH=/opt/bin:/usr/bin"], User="app")
    with tarfile.open(fileobj=io.BytesIO(image)) as archive:
        archive.extractall(tmp_path / "layout")

    script = f"""echo "$PATH $PWD $(id -un) $(as-root -u) $(capable private)"
        stat -c '%F %a %t:%T' pipe device; stat -c '%u:%g %Y' {LONG_NAME}; [ ! -e /bin/ls ]"""
    assert run_in("--archive", "layout")("bash", "-lc", script).splitlines() == [
        "/opt/bin:/usr/bin / app 0 for root",
        "fifo 620 0:0",
        "character special file 644 1:3",
        "100000:2000000 1000000000",
    ]


PROBE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **arguments) {
    char directory[256];
    if (count > 1)
        return fclose(fopen(arguments[1], "w"));
    printf("%d:%d %s %s %d", getuid(), getgid(), getcwd(directory, sizeof(directory)),
           getenv("KIND"), access("made", W_OK) == 0);
}
"""


def test_a_musl_image_without_a_shell_is_built_from_scratch(run_in, tmp_path):
    subprocess.run(["musl-gcc", "-xc", "-o", tmp_path / "probe", "-"], input=PROBE, text=True)
    shutil.copy("/lib/ld-musl-x86_64.so.1", tmp_path)
    (tmp_path / "Dockerfile").write_text("""FROM scratch
COPY ld-musl-* /lib/
COPY probe /
ENV KIND=musl
USER 65532:65532
WORKDIR /work
RUN ["/probe", "made"]
""")
    assert run_in()("/probe") == "65532:65532 /work musl 1"


def test_paths_and_links_that_lead_out_stay_in_the_image(run_in, tmp_path):
    (tmp_path / "victim").write_text("untouched")
    layer = tar(
        *busybox(),
        entry(f"{tmp_path}/absolute", "1"),
        symlink("up", f"../../../../../../..{tmp_path}"),
        entry("up/victim", "2"),
        symlink("root", "/"),
        entry(f"root{tmp_path}/through", "3"),
    )
    hider = tar(entry(f"{tmp_path}/.wh.image.tar"))
    (tmp_path / "image.tar").write_bytes(gzip.compress(docker_save([layer, hider])))
    assert run_in("--archive", "image.tar")("sh", "-c", f"cat {tmp_path}/*") == "132"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["image.tar", "victim"]
    assert (tmp_path / "victim").read_text() == "untouched"


def test_a_hard_link_to_a_file_of_the_builder_is_refused(own_server):
    link = entry("stolen", type=tarfile.LNKTYPE, linkname="/etc/passwd")
    assert "stolen" in attempt(own_server.api, "no", archive=docker_save([tar(link)])).failure


def test_an_image_that_outgrows_the_builder_fills_only_its_disk(own_server):
    image = oci_layout([tar(entry("zeros", bytes(100 << 20)))])
    outcome = attempt(own_server.api, "no", archive=image, builder_resources={"disk_mib": 64})
    assert "the builder's disk is full" in outcome.failure
