"""scripts/install-firecracker, against a local server that holds a stand-in for the release."""

import hashlib
import subprocess
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO

import pytest

from harness import ROOT, deadline
from harness.path import path_with_firecracker

PINNED = "06094a1108ae9e82aa4c23a775aa92758f53f1175d422270d9d6162cb9ade558"
STAND_IN = b"#!/bin/sh\necho Firecracker v1.17.0\n"


@pytest.fixture
def target(tmp_path_factory):
    return tmp_path_factory.mktemp("target")


@pytest.fixture
def publish(tmp_path):
    """Writes release.tgz, laid out as the official one is, and returns its digest."""

    def write(*programs):
        with tarfile.open(tmp_path / "release.tgz", "w:gz") as archive:
            for program in programs:
                member = tarfile.TarInfo(f"release-v1.17.0-x86_64/{program}-v1.17.0-x86_64")
                member.size = len(STAND_IN)
                archive.addfile(member, BytesIO(STAND_IN))
        return hashlib.sha256((tmp_path / "release.tgz").read_bytes()).hexdigest()

    return write


@pytest.fixture
def install(tmp_path, tmp_path_factory, target):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{web.server_port}/release.tgz"
        yield lambda *flags, on_path=None: subprocess.run(
            [ROOT / "scripts/install-firecracker", "--from", url, "--to", target, *flags],
            env={"PATH": path_with_firecracker(tmp_path_factory.mktemp("bin"), on_path)},
            capture_output=True,
            text=True,
            timeout=deadline(),
        )
        web.shutdown()


def test_the_right_digest_installs_the_one_program(install, publish, target):
    result = install("--sha256", publish("jailer", "firecracker").upper())
    assert result.returncode == 0, result.stderr
    assert [path.name for path in target.iterdir()] == ["firecracker"]
    assert subprocess.check_output([target / "firecracker"]) == b"Firecracker v1.17.0\n"


def test_any_digest_but_the_pinned_one_is_refused(install, publish, target):
    digest = publish("firecracker")
    result = install()
    assert (result.returncode, list(target.iterdir())) == (1, [])
    assert f"SHA-256 is {digest}, not {PINNED}" in result.stderr


def test_a_failed_download_installs_nothing(install, target):
    result = install()
    assert (result.returncode, list(target.iterdir())) == (1, [])
    assert "404" in result.stderr


def test_an_archive_without_firecracker_installs_nothing(install, publish, target):
    result = install("--sha256", publish("jailer"))
    assert (result.returncode, list(target.iterdir())) == (1, [])
    assert "holds no firecracker" in result.stderr


def test_a_firecracker_on_path_is_kept(install, publish, target):
    result = install("--sha256", publish("firecracker"), on_path="1.18.0")
    assert (result.returncode, list(target.iterdir())) == (0, [])
    assert "downloading" not in result.stderr
