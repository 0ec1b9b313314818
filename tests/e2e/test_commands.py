"""What a command sees and does, and what arrives of it."""

import hashlib
import random
import signal
from itertools import chain

import pytest

from harness import Result, Sandbox, expect, wait_until
from harness.memory import bounded_memory, wait_until_stalled
from harness.session import Session

SPLIT_CHARACTER = r"""
printf '\342'; sleep 0.1; printf '\211'; sleep 0.1; printf '\244'
yes 漢字 | head -n 25000 | tr -d '\n'
"""
PTY = {"cols": 80, "rows": 24}


def run(sandbox, script, on_pty):
    if not on_pty:
        return sandbox.run(["sh", "-c", script])
    with Session.create(sandbox, ["sh", "-c", script], pty=PTY).socket() as socket:
        return socket.result()


def count_processes(sandbox, command_line):
    return int(sandbox.run(["pgrep", "-cxf", command_line]).stdout)


pipes_and_pty = pytest.mark.parametrize("on_pty", [False, True], ids=["pipes", "pty"])


@pytest.mark.kvm_short
def test_both_streams_and_the_exit_code_arrive(sandbox):
    result = sandbox.run(["sh", "-c", r"printf 'out\0\377'; printf err >&2; exit 3"])
    assert result == Result(b"out\0\xff", b"err", 3, "exited")


def test_no_shell_reads_the_arguments(sandbox):
    arguments = ["$HOME", "a b", "", "`id`;*", "é\n", "x" * 100_000]
    printed = sandbox.output(["printf", "%s|", *arguments])
    assert printed == "|".join([*arguments, ""])


def test_a_missing_program_ends_as_in_a_shell(sandbox):
    result = sandbox.run(["no-such-program"])
    assert result.exit_code == 127
    assert b"no-such-program" in result.stderr


@pytest.mark.parametrize("fields", [{"cwd": "/no/such/place"}, {"user": "nosuchuser"}])
def test_a_command_that_cannot_start_says_why(sandbox, fields):
    session = Session.create(sandbox, ["true"], **fields)
    _, error, closed = (event.json for event in session.all_events())
    assert (error["code"], error["retryable"]) == ("process_not_started", False)
    assert next(iter(fields.values())) in error["message"]
    assert closed == {"type": "closed", "reason": "error"}
    assert session.get()["state"] == "failed"


def test_a_command_waits_for_a_sandbox_that_is_being_created(api):
    accepted = expect(api.post("/v1/sandboxes", json={"template": "base"}), 202)
    with Sandbox(api, accepted["sandbox_id"]) as sandbox:
        assert sandbox.output(["echo", "hi"]) == "hi"


def test_user_and_directory(sandbox):
    script = 'echo "$(id -un) $HOME $(pwd)"'
    assert sandbox.sh(script) == "user /home/user /home/user"
    assert sandbox.sh(script, user="root") == "root /root /root"
    assert sandbox.sh(script, cwd="/etc") == "user /home/user /etc"


def test_the_commands_variables_override_the_sandboxs(make_sandbox):
    sandbox = make_sandbox(env={"KEPT": "sandbox", "BOTH": "sandbox", "HOME": "/srv"})
    script = 'echo "$KEPT $BOTH ${OWN-unset} $HOME"'
    assert sandbox.sh(script, env={"BOTH": "a=b c", "OWN": "own"}) == "sandbox a=b c own /srv"
    assert sandbox.sh(script) == "sandbox sandbox unset /srv"


@pipes_and_pty
def test_text_arrives_exactly_wherever_it_is_split(sandbox, on_pty):
    assert run(sandbox, SPLIT_CHARACTER, on_pty).stdout.decode() == "≤" + "漢字" * 25_000


@pipes_and_pty
def test_kill_leaves_no_child(sandbox, on_pty):
    script = "sleep 301 & sleep 301 & setsid sleep 301 & wait"
    session = Session.create(sandbox, ["sh", "-c", script], pty=PTY if on_pty else None)
    with session.socket() as socket:
        wait_until(lambda: count_processes(sandbox, "sleep 301") == 3, "the children")
        assert expect(sandbox.api.post(f"{session.process_path}:kill")) == {"ok": True}
        result = socket.result()
    assert (result.status, result.exit_code) == ("signaled", 128 + signal.SIGKILL)
    wait_until(lambda: count_processes(sandbox, "sleep 301") == 0, "the end of the children")


def test_a_timeout_kills_the_whole_tree(sandbox):
    script = "setsid sleep 302 & (sleep 302 &); trap '' TERM; echo started; sleep 302"
    for timeout in ("1s", "5s", "30s"):  # until one leaves a busy host time to start the children
        result = sandbox.run(["sh", "-c", script], timeout=timeout)
        if result.stdout:
            break
    assert result == Result(b"started\n", b"", 124, "timed_out")
    wait_until(lambda: count_processes(sandbox, "sleep 302") == 0, "the end of the children")


@pipes_and_pty
def test_a_background_child_does_not_hold_up_the_exit(sandbox, on_pty):
    # As anywhere, a terminal is hung up when its shell ends.
    result = run(sandbox, "trap '' HUP; sleep 303 & echo hi", on_pty)
    assert (result.stdout.strip(), result.exit_code) == (b"hi", 0)
    wait_until(lambda: count_processes(sandbox, "sleep 303") == 1, "the child")
    sandbox.output(["pkill", "-xf", "sleep 303"])


@pipes_and_pty
def test_a_background_child_may_keep_printing(sandbox, on_pty):
    flag = f"/tmp/printing-{on_pty}"
    child = f"until [ -e {flag} ]; do echo tick; sleep 0.05; done; seq 30000; touch {flag}.done"
    result = run(sandbox, f"trap '' HUP; ({child}) & echo hi", on_pty)
    assert b"hi" in result.stdout.split()
    assert result.exit_code == 0
    sandbox.sh(f"touch {flag}; until [ -e {flag}.done ]; do sleep 0.05; done", timeout="60s")


@pytest.mark.parametrize("fields", [{}, {"stdin": True}])
def test_stdin_is_at_its_end_on_an_event_stream(sandbox, fields):
    assert sandbox.run(["cat"], **fields) == Result(b"", b"", 0, "exited")


def test_a_slow_reader_loses_nothing_and_costs_no_memory(server, sandbox):
    block = random.Random(1).randbytes(1_000_000)
    expect(sandbox.api.put(f"{sandbox.path}/files?path=/tmp/block", content=block))
    script = "set -- $(yes /tmp/block | head -n 100); cat $@ & cat $@ >&2; wait"
    hashes = {"stdout": hashlib.sha256(), "stderr": hashlib.sha256()}
    others = []

    with bounded_memory(server.pid, 16), sandbox.stream(["sh", "-c", script]) as events:
        process_id = next(events).json["command"]["process_id"]
        first = next(event for event in events if event.type in hashes)
        wait_until_stalled(server.pid)
        assert sandbox.output(["echo", "still here"]) == "still here"
        assert "state" not in expect(sandbox.api.get(f"{sandbox.path}/processes/{process_id}"))
        for event in chain([first], events):
            if event.type in hashes:
                hashes[event.type].update(event.payload)
            else:
                others.append(event.json)

    wanted = hashlib.sha256(block * 100).hexdigest()
    assert [found.hexdigest() for found in hashes.values()] == [wanted, wanted]
    assert (others[-2]["exit_code"], others[-2]["output_truncated"]) == (0, False)


@pytest.mark.parametrize(
    ("fields", "status", "field"),
    [
        ({"command": None}, 422, "command"),
        ({"command": "ls"}, 422, "command"),
        ({"command": ["ls", 1]}, 422, "command"),
        ({"command": []}, 400, "command"),
        ({"command": ["x"] * 4097}, 400, "command"),
        ({"command": ["x" * 262_144]}, 400, "command"),
        ({"cwd": ""}, 400, "cwd"),
        ({"cwd": "C:\\work"}, 400, "cwd"),
        ({"cwd": "//host/share"}, 400, "cwd"),
        ({"cwd": "/tmp\n"}, 400, "cwd"),
        ({"env": {"1A": "x"}}, 422, "env"),
        ({"user": "u" * 65}, 400, "user"),
        ({"timeout": "100ms"}, 422, "timeout"),
        ({"stdin": "yes"}, 422, "stdin"),
        ({"pty": {"cols": 0, "rows": 1}}, 400, "pty.cols"),
        ({"pty": {"cols": 1}}, 422, "pty.rows"),
        ({"pty": PTY}, 400, "pty"),
    ],
)
def test_a_bad_request_names_its_field(sandbox, fields, status, field):
    response = sandbox.api.post(
        f"{sandbox.path}/commands",
        json={"command": ["true"], **fields},
        headers={"Accept": "text/event-stream"},
    )
    assert expect(response, status)["details"] == [{"key": "field", "value": field}]


def test_the_longest_timeout_does_not_wrap_around(sandbox):
    assert sandbox.run(["sleep", "0.1"], timeout="999999999d").status == "exited"


def test_a_process_is_described_from_its_start_until_after_its_end(sandbox):
    session = Session.create(sandbox, ["sleep", "304"], cwd="/tmp", env={"SECRET": "hidden"})
    expect(sandbox.api.get(session.process_path), 404)

    session.start()
    running = expect(sandbox.api.get(session.process_path))
    assert running == {
        "process_id": session.id,
        "pid": int(sandbox.output(["pgrep", "-xf", "sleep 304"])),
        "command": ["sleep", "304"],
        "cwd": "/tmp",
        "user": "user",
        "tag": None,
    }
    assert running in sandbox.api.pages(f"{sandbox.path}/processes")

    for number in (0, 65):
        expect(sandbox.api.post(f"{session.process_path}:signal", json={"signal": number}), 400)
    expect(sandbox.api.post(f"{session.process_path}:signal", json={"signal": signal.SIGTERM}))
    ended = session.wait_exited()
    assert ended.pop("ended_at") >= session.reply["created_at"][:10]
    ending = {"state": "exited", "exit_code": 143, "exit_status": "signaled", "signal": 15}
    assert ended == running | ending
    assert running not in sandbox.api.pages(f"{sandbox.path}/processes")


def test_processes_are_paged_in_order(fresh_sandbox):
    sessions = [Session.create(fresh_sandbox, ["sleep", "300"]) for _ in range(5)]
    for session in reversed(sessions):
        session.start()
    path = f"{fresh_sandbox.path}/processes"
    assert len(expect(fresh_sandbox.api.get(path, params={"limit": 2}))["data"]) == 2
    listed = [process["process_id"] for process in fresh_sandbox.api.pages(path, limit=2)]
    assert listed == sorted(session.id for session in sessions)


def test_unknown_and_malformed_processes(sandbox):
    expect(sandbox.api.post(f"{sandbox.path}/processes/unknown:kill"), 404)
    expect(sandbox.api.get(f"{sandbox.path}/processes/%FF"), 404)
    expect(sandbox.api.get(f"{sandbox.path}/processes/{'p' * 129}"), 400)


def test_stats_follow_the_workload(sandbox):
    before = expect(sandbox.api.get(f"{sandbox.path}/stats"))
    sandbox.sh("head -c 32M /dev/zero > /dev/shm/ballast")
    after = expect(sandbox.api.get(f"{sandbox.path}/stats"))
    sandbox.sh("rm /dev/shm/ballast")

    assert (after["sandbox_id"], after["cpu_max"]) == (sandbox.id, "100000 100000")
    assert after["cpu_usage_usec"] > before["cpu_usage_usec"]
    assert before["memory_current"] + 2**24 < after["memory_current"] < after["memory_max"] <= 2**30
    assert after["pids_current"] < after["pids_max"]
