"""A broken channel loses nothing; a hostile guest or a dying VMM costs one sandbox."""

import hashlib
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import Result, expect, host, wait_until
from harness.session import Session

CHUNK = 48 * 1024
BREAKS = 12

# As root, takes the agent's end of the channel and writes to it.
WRITE_TO_CHANNEL = """
import ctypes, os, sys, time
PIDFD_GETFD = 438
agent = os.pidfd_open(1)
for name in os.listdir("/proc/1/fd"):
    if os.readlink(f"/proc/1/fd/{name}").startswith(("/dev/vport", "socket:")):
        channel = ctypes.CDLL(None).syscall(PIDFD_GETFD, agent, int(name), 0)
        try:
            os.write(channel, sys.argv[1].encode())
        except OSError:
            pass
time.sleep(300)
"""


@contextmanager
def breaking_channel(server, sandbox):
    """Gives a function that drops the channel's transport, wherever in a frame it happens to be."""
    count = 0

    def break_now():
        nonlocal count
        assert host.ask_keeper(server, sandbox.id, host.RESET_CHANNEL) == host.OK
        count += 1

    yield break_now
    assert count >= BREAKS


def test_a_broken_channel_loses_no_input_or_output(server, fresh_sandbox):
    content = random.Random(1).randbytes(8 * BREAKS * CHUNK)
    session = Session.create(fresh_sandbox, ["cat"], stdin=True)
    with (
        breaking_channel(server, fresh_sandbox) as break_now,
        session.socket() as socket,
        ThreadPoolExecutor() as pool,
    ):
        socket.until("process_started")
        progress = threading.Semaphore(16)

        def send():
            for number, start in enumerate(range(0, len(content), CHUNK)):
                progress.acquire()
                socket.write(content[start : start + CHUNK], number)
                if number % 8 == 7:
                    break_now()
            socket.send("close_stdin", seq=0)

        sending = pool.submit(send)
        try:
            while (frame := socket.receive())["type"] != "process_exited":
                assert frame["type"] not in ("error", "resync_required"), frame
                if frame["type"] == "input_accepted":
                    progress.release()
        finally:
            progress.release(len(content) // CHUNK)
        sending.result()
    assert frame["exit_code"] == 0
    assert hashlib.sha256(socket.stdout).digest() == hashlib.sha256(content).digest()


def test_a_broken_channel_loses_no_part_of_a_transfer(server, fresh_sandbox):
    content = random.Random(2).randbytes(BREAKS << 21)
    api, target = fresh_sandbox.api, f"{fresh_sandbox.path}/files?path=/tmp/upload"
    received = hashlib.sha256()

    with breaking_channel(server, fresh_sandbox) as break_now:

        def pieces():
            for start in range(0, len(content), 1 << 21):
                yield content[start : start + (1 << 21)]
                break_now()

        assert api.put(target, content=pieces()).status_code == 200
        with api.stream("GET", target) as reply:
            for piece in reply.iter_bytes(1 << 21):
                received.update(piece)
                break_now()
    assert received.digest() == hashlib.sha256(content).digest()


@pytest.mark.kvm_short
def test_a_command_outlives_a_broken_channel(server, sandbox):
    with sandbox.stream(["sh", "-c", "echo before; sleep 1; echo after"]) as events:
        first = next(event for event in events if event.type == "stdout")
        assert host.ask_keeper(server, sandbox.id, host.RESET_CHANNEL) == host.OK
        assert first.payload + Result.collect(events).stdout == b"before\nafter\n"


def failure_of(sandbox):
    """Waits for the sandbox to fail, and returns the reason that a caller is given."""
    wait_until(lambda: sandbox.get()["state"] == "failed", "the sandbox to fail")
    assert sandbox.get()["failure_code"] == "runtime_failure"
    return expect(sandbox.api.post(f"{sandbox.path}/commands", json={"command": ["true"]}), 409)


def test_garbage_on_the_channel_fails_that_sandbox_alone(sandbox, fresh_sandbox):
    command = ["python3", "-c", WRITE_TO_CHANNEL, "garbage" * 100]
    with fresh_sandbox.stream(command, user="root") as events:
        assert "error" in [event.type for event in events]
    assert "the guest broke the channel's protocol" in failure_of(fresh_sandbox)["message"]
    assert sandbox.sh("echo neighbour") == "neighbour"


@pytest.mark.parametrize(
    ("victim", "cause"),
    [("vmm", "the VMM was killed by signal 9"), ("keeper", "the VM was killed")],
)
def test_a_dying_jail_fails_that_sandbox_alone(server, sandbox, fresh_sandbox, victim, cause):
    keeper = server.jails()[fresh_sandbox.id]
    with fresh_sandbox.stream(["sh", "-c", "echo started; sleep 300"]) as events:
        next(event for event in events if event.type == "stdout")
        os.kill(keeper if victim == "keeper" else host.vmm_of(keeper), signal.SIGKILL)
        assert "error" in [event.type for event in events]

    assert cause in failure_of(fresh_sandbox)["message"]
    directory = server.data_dir / "vms" / fresh_sandbox.id
    wait_until(lambda: os.listdir(directory) == ["disk"], "the removal of all but its disk")
    assert sandbox.sh("echo neighbour") == "neighbour"
    fresh_sandbox.delete()
    assert not directory.exists()


def test_a_frozen_vmm_holds_up_nobody_and_can_be_deleted(server, sandbox, fresh_sandbox):
    os.kill(host.vmm_of(server.jails()[fresh_sandbox.id]), signal.SIGSTOP)
    with fresh_sandbox.stream(["true"]) as events:
        assert sandbox.sh("echo neighbour") == "neighbour"
        fresh_sandbox.delete()
        assert "process_exited" not in [event.type for event in events]


def test_a_keeper_refuses_what_it_cannot_read(server, sandbox):
    for request in (b"\xff", b"\x45", host.OK):
        assert host.ask_keeper(server, sandbox.id, request).startswith(host.ERROR)
    assert sandbox.sh("echo fine") == "fine"
