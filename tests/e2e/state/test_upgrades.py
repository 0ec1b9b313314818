"""New programs, a new kernel and a new image cost no sandbox anything."""

import os
import shutil
import subprocess

import pytest

from harness import BUILD_DIR, marks, stored
from harness.settings import CACHE


def copy_cached(part, cache):
    (cache / "v1" / part).parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--recursive", CACHE / "v1" / part, cache / "v1" / part], check=True)


def upgrade(server):
    """Copies count as other releases. The cache is one that was emptied and filled again."""
    programs, cache = server.home / "programs", server.home / "cache"
    programs.mkdir()
    for path in BUILD_DIR.glob("airlock*"):
        if path.is_file():
            shutil.copy(path, programs)
    with (programs / "airlock-agent.cpio").open("ab") as agent:
        agent.write(bytes(512))
    copy_cached("kernel", cache)
    copy_cached("templates/base", cache)
    server.program = programs / "airlock"
    server.env = {"AIRLOCK_CACHE_DIR": str(cache)}
    server.restart()
    shutil.rmtree(cache / "v1" / "templates")


def pinned(server):
    return set(os.listdir(server.data_dir / "pinned"))


@pytest.mark.slow
def test_an_upgrade_keeps_what_states_need_until_they_are_gone(make_server):
    server = make_server()
    sandboxes = running, suspended, stopped = [server.create() for _ in range(3)]
    for sandbox in sandboxes:
        marks.write(sandbox, "old")
    snapshot = running.checkpoint()
    suspended.act("suspend")
    stopped.act("stop")
    old_pins, old_bases = pinned(server), set(os.listdir(server.data_dir / "bases"))

    upgrade(server)
    renewed = {name.partition("-")[0] for name in pinned(server) - old_pins}
    assert renewed >= {"boot", "image", "keeper"}

    running.act("suspend")
    for sandbox in sandboxes:
        sandbox.act("wake")
    assert [marks.read(one) for one in sandboxes] == [("old", "old")] * 2 + [(None, "old")]
    with server.create(template=snapshot) as made:
        assert marks.read(made) == ("old", "old")

    for sandbox in sandboxes:
        sandbox.delete()
    stored.assert_tidy(server)
    assert old_bases.isdisjoint(os.listdir(server.data_dir / "bases"))
    copy_cached("templates/base", server.home / "cache")
    server.restart(ready=False)
    assert not {name for name in old_pins & pinned(server) if name.startswith(("boot", "image"))}
