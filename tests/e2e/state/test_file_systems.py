"""How disks are copied, and what happens when the data directory's file system is full."""

import platform
import random
import re
import subprocess

import pytest

from harness import expect, host, marks, stored, wait_until
from harness.session import Session

MIB = 1 << 20
SLOW = pytest.mark.slow
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def shared_bytes(path):
    listing = subprocess.check_output(["filefrag", "-s", "-v", "-b1", path], text=True)
    return sum(map(int, re.findall(r"^(?:[^:\n]+:){3} *(\d+):.*\bshared\b", listing, re.M)))


@pytest.mark.parametrize("kind", ["btrfs", pytest.param("xfs", marks=SLOW)])
def test_copies_are_reflinks(make_server_on, kind):
    server, _ = make_server_on(kind)
    parent = server.create()
    parent.sh("dd if=/dev/zero of=$HOME/large bs=1M count=64 oflag=direct status=none")
    marks.write(parent, "parent")
    snapshot = parent.checkpoint()
    (child,) = parent.fork(1)

    vm = server.data_dir / "vms" / child.id
    assert shared_bytes(stored.states_by_owner(server)[snapshot] / "disk") >= 64 * MIB
    assert shared_bytes(vm / "disk") >= 64 * MIB
    assert shared_bytes(vm / "memory") >= (vm / "memory").stat().st_blocks * 512 / 2

    assert marks.read(child) == ("parent", "parent")
    marks.write(child, "child")
    assert marks.read(parent) == ("parent", "parent")
    parent.delete()
    child.act("suspend")
    child.act("wake")
    assert marks.read(child) == ("child", "child")


def test_copies_keep_their_holes(server, fresh_sandbox):
    snapshot = fresh_sandbox.checkpoint()
    copy = (stored.states_by_owner(server)[snapshot] / "disk").stat()
    assert copy.st_size == 8192 * MIB
    assert copy.st_blocks * 512 < 16 * MIB


def assert_cannot_save(sandbox, *verbs):
    for verb in verbs:
        assert sandbox.attempt(verb)["terminal_error_code"] == "insufficient_storage"
        assert sandbox.state == "running"


def test_a_save_that_runs_out_of_room_leaves_the_sandbox_running(make_server_on):
    server, volume = make_server_on("ext4")
    sandbox = server.create()
    marks.write(sandbox, "early")
    first = sandbox.checkpoint()
    sandbox.sh("yes | dd of=/dev/shm/large bs=1M count=1 iflag=fullblock status=none")
    sandbox.sh("dd if=/dev/zero bs=1M count=300 status=none >> /dev/shm/large")

    # Enough to begin, but not for the changed memory.
    volume.fill(leaving=270 * MIB)
    assert_cannot_save(sandbox, "suspend", "checkpoint", "fork")
    assert volume.free > 256 * MIB
    volume.fill(leaving=100 * MIB)
    assert_cannot_save(sandbox, "suspend", "checkpoint")
    stored.assert_tidy(server)
    assert list(stored.states_by_owner(server)) == [first]

    volume.empty()
    sandbox.act("suspend")
    sandbox.act("wake")
    assert marks.read(sandbox) == ("early", "early")
    assert sandbox.sh("head -c 1M /dev/shm/large | uniq -c").split() == [str(MIB // 2), "y"]


def exhaust(server, volume, sandbox):
    """Until not even the database can be written."""

    def is_refused():
        volume.fill()
        return server.api.post(f"{sandbox.path}:resume").status_code == 507

    wait_until(is_refused, "the database to be full")


def test_what_ended_while_the_database_was_full_outlasts_a_crash(make_server_on):
    server, volume = make_server_on("ext4")
    paused, rolled_back, idle = (server.create() for _ in range(3))
    snapshot = rolled_back.checkpoint()
    marks.write(rolled_back, "present")
    paused.act("pause")

    def has_no_page_left():
        quota = {"sandboxes": random.randrange(100, 1 << 30)}
        return server.api.put("/v1/tenants/default/quota", json=quota).status_code == 507

    def end_without_room(sandbox, *actions):
        """The first action holds the others up until the database is full."""
        with host.stopped(server.jails()[sandbox.id]):
            for verb, body in actions:
                accepted = expect(server.api.post(f"{sandbox.path}:{verb}", json=body), 202)
            exhaust(server, volume, idle)
            wait_until(has_no_page_left, "the smallest write to fail")
        return server.api.finished(accepted["operation_id"])["state"]

    assert end_without_room(paused, ("resume", None)) == "succeeded"
    volume.empty()
    idle.act("resume")
    rollback = ("rollback", {"snapshot_name": snapshot})
    assert end_without_room(rolled_back, ("pause", None), rollback) == "failed"
    server.kill()
    volume.empty()
    server.start()
    rolled_back.act("wake")
    assert marks.read(rolled_back) == ("present", "present")
    assert paused.state == "running"


@pytest.mark.parametrize(
    "kind", ["ext4", pytest.param("btrfs", marks=SLOW), pytest.param("xfs", marks=SLOW)]
)
def test_room_can_be_made_on_a_disk_that_is_quite_full(make_server_on, kind):
    if kind == "btrfs" and KERNEL < (6, 17):
        pytest.skip("before Linux 6.17, a full btrfs fails every write to a mapped file")
    server, volume = make_server_on(kind)
    kept, running, suspended = (server.create() for _ in range(3))
    marks.write(kept, "kept")
    snapshot = kept.checkpoint()
    suspended.act("suspend")

    exhaust(server, volume, kept)
    expect(server.api.delete(f"/v1/snapshots/{snapshot}"), 204)
    exhaust(server, volume, kept)
    running.delete()
    server.stop()
    volume.fill()
    server.start()
    exhaust(server, volume, kept)
    suspended.delete()
    stored.assert_tidy(server)

    volume.empty()
    assert [one["id"] for one in server.restart().api.pages("/v1/sandboxes")] == [kept.id]
    assert marks.read(kept) == ("kept", "kept")


@SLOW
def test_an_index_that_a_crash_left_comes_to_be_written_in_place(make_server_on):
    server, _ = make_server_on("btrfs")
    sandbox = server.create()
    server.kill()
    (index,) = server.data_dir.glob("*-shm")
    content = index.read_bytes()
    index.write_bytes(b"")
    subprocess.check_call(["chattr", "-C", index])
    index.write_bytes(content)

    server.start()
    assert "C" in subprocess.check_output(["lsattr", index], text=True).split()[0]
    assert sandbox.state == "running"


def test_a_write_that_is_repeated_once_there_is_room_is_kept(make_server_on):
    server, volume = make_server_on("ext4")
    sandbox = server.create()
    # A commit that found no room would end all writing, and with it this test.
    sandbox.sh("sudo mount -o remount,commit=600 /var/lib/docker; touch file; sync")
    writer = "while read -r word; do echo $word | dd of=file conv=notrunc,fsync; echo is $?; done"

    with Session.create(sandbox, ["sh", "-c", f"{writer} 2>&1"], stdin=True).socket() as socket:
        socket.until("process_started")
        volume.fill()
        socket.write(b"lost\n")
        socket.until_output(b"is 1")
        volume.empty()
        socket.write(b"kept\n")
        socket.until_output(b"is 0")
    assert b"Input/output error" in socket.stdout
    assert sandbox.sh("dd if=file iflag=direct status=none") == "kept"
