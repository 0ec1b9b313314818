"""airlock-prepare, on the cache that the other tests boot from. Nothing here downloads."""

import fcntl
import hashlib
import json
import os
import subprocess

import pytest

from harness import BUILD_DIR, deadline, settings

pytestmark = pytest.mark.guest_only

PREPARE = BUILD_DIR / "airlock-prepare"
CACHE = settings.CACHE / "v1"


def prepare(*arguments, **options):
    return subprocess.run(
        [PREPARE, *arguments], capture_output=True, text=True, timeout=deadline(600), **options
    )


@pytest.fixture(scope="module", autouse=True)
def _filled_cache():
    prepare(check=True)


@pytest.fixture
def cache_copy(tmp_path):
    """A cache that looks complete, in a directory whose name needs quoting."""
    copy = tmp_path / "my cache"
    for manifest in CACHE.rglob("manifest.json"):
        target = copy / manifest.relative_to(CACHE.parent)
        target.parent.mkdir(parents=True)
        target.write_bytes(manifest.read_bytes())
    return copy


@pytest.mark.parametrize(
    ("directory", "files"),
    [("kernel", ["vmlinux", "modules.cpio", "modules.erofs"]), ("templates/base", ["image.erofs"])],
)
def test_a_manifests_digest_covers_its_files(directory, files):
    manifest = json.loads((CACHE / directory / "manifest.json").read_text())
    digest = hashlib.sha256()
    for name in files:
        digest.update((CACHE / directory / name).read_bytes())
    assert (manifest["format"], manifest["digest"]) == (1, digest.hexdigest())


def test_the_guest_runs_the_cached_kernel(sandbox):
    manifest = json.loads((CACHE / "kernel/manifest.json").read_text())
    assert sandbox.output(["uname", "-r"]) == manifest["release"]


def test_a_complete_cache_is_left_alone_but_for_the_remains_of_a_killed_run(cache_copy):
    before = sorted(cache_copy.rglob("*"))
    (cache_copy / "v1/.work/out").mkdir(parents=True)
    result = prepare(env={**os.environ, "AIRLOCK_CACHE_DIR": str(cache_copy)})
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert sorted(cache_copy.rglob("*")) == before


def test_a_second_run_waits_for_the_first(cache_copy):
    lock = os.open(cache_copy / "v1", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with subprocess.Popen([PREPARE, cache_copy], stderr=subprocess.PIPE, text=True) as second:
        try:
            assert "waiting for another" in second.stderr.readline()
            assert second.poll() is None
        finally:
            os.close(lock)
        assert second.wait(deadline()) == 0


def test_a_cache_that_cannot_be_created_is_named(tmp_path):
    (tmp_path / "file").touch()
    result = prepare(tmp_path / "file")
    assert result.returncode == 1
    assert f"cannot create the cache in {tmp_path}/file" in result.stderr
