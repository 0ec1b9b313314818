"""The guest agent as PID 1: the system that it boots, and workloads that work against it."""

import base64
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import Result, expect, wait_until
from harness.abuse import FORK_BOMB, MEMORY_HOG
from harness.session import Session

pytestmark = pytest.mark.guest_only

MIB = 2**20

# The child waits in splice for ever, holding the lock of the pipe that the agent reads.
PIPE_LOCKER = """
import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
silent = socket.create_connection(server.getsockname())
child = os.fork()
if child == 0:
    os.splice(silent.fileno(), 1, 1)
while not open(f"/proc/{child}/syscall").read().startswith("275 "):
    time.sleep(0.01)
os.write(2, str(child).encode())
"""


@pytest.fixture(scope="module")
def victim(server):
    """A sandbox that these tests abuse in turn, and leave working. A small one fills sooner."""
    with server.create(resources={"memory_mib": 512}) as shared:
        yield shared


@contextmanager
def running(sandbox, argv, **fields):
    """Starts a command, and kills all of it at the end."""
    session = Session.create(sandbox, argv, **fields).start()
    try:
        yield session
    finally:
        expect(sandbox.api.post(f"{session.process_path}:kill"))


def stats(sandbox):
    return expect(sandbox.api.get(f"{sandbox.path}/stats"))


def write(sandbox, path, content, **fields):
    body = {"path": path, "data_base64": base64.b64encode(content).decode(), **fields}
    return sandbox.api.post(f"{sandbox.path}/files:write", json=body)


def assert_answers(sandbox):
    assert stats(sandbox)["memory_max"] > 0
    expect(write(sandbox, "/dev/shm/answer", b"42"))
    assert sandbox.output(["cat", "/dev/shm/answer"]) == "42"


def wait_idle(sandbox):
    wait_until(lambda: stats(sandbox)["pids_current"] == 0, "the end of every process")


def test_the_usual_file_systems_are_mounted(sandbox):
    lines = sandbox.output(["cat", "/proc/mounts"]).splitlines()
    types = {target: kind for _, target, kind, *_ in map(str.split, lines)}
    assert "/tmp" not in types
    assert types.items() >= {
        ("/", "overlay"),
        ("/var/lib/docker", "ext4"),
        ("/dev/pts", "devpts"),
        ("/dev/shm", "tmpfs"),
        ("/run", "tmpfs"),
        ("/sys/fs/cgroup", "cgroup2"),
    }


def test_the_network_is_configured(sandbox):
    route = sandbox.output(["ip", "route", "show", "default"])
    assert route.split() == ["default", "via", "169.254.0.22", "dev", "eth0"]


def test_a_command_inherits_nothing_of_the_agent(sandbox):
    status = sandbox.output(["grep", "-E", "^(Sig(Blk|Ign)|CapEff|VmLck)", "/proc/self/status"])
    assert {int(line.split()[1], 16) for line in status.splitlines()} == {0}
    printed = sandbox.sh("ls /proc/$$/fd; nice; cat /proc/$$/oom_score_adj; umask; env")
    assert printed.split()[:6] == ["0", "1", "2", "0", "0", "0022"]
    assert "airlock_channel" not in printed


def test_an_ordinary_user_may_reopen_the_standard_streams(sandbox):
    result = sandbox.run(["sh", "-ec", "cat /dev/stdin; echo 1 >/dev/stdout; echo 2 >/dev/stderr"])
    assert result == Result(b"1\n", b"2\n", 0, "exited")


@pytest.mark.slow
def test_the_agent_sleeps_while_nothing_happens(victim):
    script = """
        runs() { cat /proc/1/task/*/schedstat; }
        sleep 0.5; before=$(runs); sleep 1.5; after=$(runs)
        echo $before; echo $after"""
    before, after = victim.sh(script).splitlines()
    assert before == after


def test_a_new_user_has_its_groups_home_and_permissions(victim):
    victim.sh(
        r"""printf 'ada:x:2000:2000::/tmp:/bin/dash\r\n' >>/etc/passwd
        printf '\nteam:x:2001:user,ada\n' >>/etc/group
        install -d -m 770 -g 2001 /srv/team""",
        user="root",
    )
    for user in ("ada", "2000"):
        printed = victim.sh('id -G; echo "$USER $HOME $SHELL $PWD"', user=user)
        assert printed == "2000 2001\nada /tmp /bin/dash /tmp"
    expect(write(victim, "/srv/team/note", b"", user="ada"))
    expect(write(victim, "/srv/team/other", b"", user="nobody"), 403)
    assert victim.output(["pwd"], user="nobody") == "/"


def test_a_write_keeps_what_a_file_had(victim):
    victim.sh("mkdir kept; cd kept; install -m 751 /dev/null mode; >one; ln one two; ln -s to link")
    for name in ("mode", "one", "link"):
        expect(write(victim, f"/home/user/kept/{name}", b"new\n", user="root"))
    printed = victim.sh("stat -c '%a %U' mode; cat mode two to; readlink link; ls -A", cwd="kept")
    assert printed.replace("\n", " ") == "751 user new new new to link mode one to two"


def test_orphans_are_reaped_and_their_cgroups_removed(victim):
    victim.sh("for i in 1 2 3 4 5; do (sleep 0.2 &); done")
    wait_idle(victim)
    listing = "ps -o comm= --ppid 1; ls -d /sys/fs/cgroup/workload/*/ | wc -l"
    # The worker of an earlier file operation stays for a second.
    wait_until(lambda: victim.sh(listing) == "sh\n1", "all else to be gone")


def test_signals_do_not_end_the_agent(victim):
    script = "for s in HUP INT PIPE TERM SEGV ABRT CHLD STOP KILL; do kill -$s 1; done; kill -9 -1"
    victim.run(["sh", "-c", f"sleep 300 & {script}"], user="root")
    assert_answers(victim)
    wait_idle(victim)


def test_it_answers_beside_busy_loops(victim):
    with running(victim, ["sh", "-c", "for i in $(seq 20); do while :; do :; done & done; wait"]):
        wait_until(lambda: stats(victim)["pids_current"] > 20, "the loops")
        assert_answers(victim)
    wait_idle(victim)


def test_a_memory_hog_is_killed_and_the_agent_is_not(victim):
    with running(victim, ["python3", "-Sc", MEMORY_HOG]) as hog:
        wait_until(lambda: stats(victim)["memory_current"] > 128 * MIB, "the hog to grow")
        assert_answers(victim)
        assert hog.wait_exited()["exit_code"] == 137
    events = victim.output(["cat", "/sys/fs/cgroup/workload/memory.events.local"])
    assert "oom 0\n" not in events, "the workload's limit was not what stopped it"


def test_a_fork_bomb_leaves_room_and_can_be_killed(victim):
    with running(victim, ["python3", "-Sc", FORK_BOMB]) as bomb:
        with bomb.events() as events:
            assert next(e for e in events if e.type == "stdout").payload.startswith(b"full")
        assert_answers(victim)
    assert bomb.wait_exited()["exit_code"] == 137
    wait_idle(victim)


def test_a_locked_pipe_does_not_block_the_agent(victim):
    session = Session.create(victim, ["python3", "-Sc", PIPE_LOCKER])
    result = Result.collect(session.all_events())
    assert result.exit_code == 0, result
    victim.output(["kill", result.stderr.decode()])  # fails unless the child has lived on


def test_a_frozen_disk_blocks_only_what_writes_to_it(victim):
    def waits_for_the_disk():
        return "D" in victim.output(["ps", "-o", "stat=", "--ppid", "1"])

    victim.output(["fsfreeze", "--freeze", "/var/lib/docker"], user="root")
    with ThreadPoolExecutor() as pool:
        try:
            blocked = pool.submit(write, victim, "/tmp/late", b"late")
            wait_until(waits_for_the_disk, "the write to block")
            assert_answers(victim)
            assert not blocked.done()
        finally:
            victim.output(["fsfreeze", "--unfreeze", "/var/lib/docker"], user="root")
        expect(blocked.result())


def test_all_journals_together_are_bounded(victim):
    def start_of(session):
        with session.events() as events:
            return [next(events).type for _ in range(3)][-1]

    first = Session.create(victim, ["echo", "kept for now"]).start()
    assert start_of(first) == "stdout"
    first.wait_detached()
    # Nobody is attached while these print, so their output need not cross the channel.
    script = "until [ -e /tmp/print ]; do sleep 1; done; dd if=/dev/zero bs=32K count=124"
    others = [Session.create(victim, ["sh", "-c", script]).start() for _ in range(9)]
    expect(write(victim, "/tmp/print", b""))
    for session in others:
        session.wait_exited()
    assert start_of(first) == "resync_required"
    assert first.wait_exited()["exit_code"] == 0
