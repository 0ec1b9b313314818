"""Commands and terminals, through E2B's SDKs."""

import asyncio
import hashlib
import json
import random
import shlex
from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest

from harness import Sandbox, expect, sdk, wait_until
from harness.memory import bounded_memory, wait_until_stalled
from harness.session import Session

SPLIT_TEXT = "≤" + "漢" * 50_000
PRINT_SPLIT_TEXT = (
    r"for byte in '\342' '\211' '\244'; do printf $byte; sleep 0.1; done; "
    r"printf '漢%.0s' {1..50000}"
)
SIZE = e2b.PtySize(rows=24, cols=80)


def is_running(sbx, command_line):
    return bool(sbx.commands.run(f"pgrep -xf '{command_line}' || true").stdout)


def failure_of(handle):
    with pytest.raises(e2b.CommandExitException) as raised:
        handle.wait()
    return raised.value


def read_until(terminal, wanted):
    """Adds up what a terminal prints. Its handle can be read on afterwards."""
    seen = b""
    for _, _, piece in terminal:
        seen += piece
        if wanted in seen:
            return seen
    raise AssertionError(f"the terminal ended after {seen}")


def test_output_and_exit_codes_arrive(sbx):
    result = sbx.commands.run("echo out; echo err >&2")
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 0)
    assert not result.error

    failed = failure_of(sbx.commands.run("echo why >&2; exit 137", background=True))
    assert (failed.exit_code, failed.error, failed.stderr) == (137, "exit status 137", "why\n")
    signaled = failure_of(sbx.commands.run("kill -TERM $$", background=True))
    assert (signaled.exit_code, signaled.error) == (-1, "signal: terminated")


def test_text_that_is_cut_anywhere_arrives_whole(sbx):
    assert sbx.commands.run(PRINT_SPLIT_TEXT).stdout == SPLIT_TEXT

    terminal = sbx.pty.create(SIZE, envs={"SCRIPT": PRINT_SPLIT_TEXT})
    sbx.pty.send_stdin(terminal.pid, b'eval "$SCRIPT"; exit\n')
    pieces = []
    terminal.wait(on_pty=pieces.append)
    assert SPLIT_TEXT in b"".join(pieces).decode()


def test_users_and_directories(sbx):
    where = 'echo "$(id -un) $HOME $PWD"'
    assert sbx.commands.run(where).stdout == "user /home/user /home/user\n"
    assert sbx.commands.run(where, user="root", cwd="/tmp").stdout == "root /root /tmp\n"
    assert sbx.commands.run("pwd", cwd="~/.local").stdout == "/home/user/.local\n"
    assert sbx.commands.run("pwd", cwd="~", user="root").stdout == "/root\n"

    with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
        sbx.commands.run("true", user="nobody-here")
    with pytest.raises(e2b.InvalidArgumentException, match="/no/such"):
        sbx.commands.run("true", cwd="/no/such")


def test_variables_are_layered_and_a_killed_sandbox_ends_its_commands(server, make_sbx):
    own = make_sbx(envs={"A": "sandbox", "B": "sandbox", "LANG": "C"})
    show = "echo $A $B ${#LONG} $LANG $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"
    result = own.commands.run(show, envs={"B": "call", "LONG": "x" * 100_000})
    assert result.stdout == f"sandbox call 100000 C true {own.sandbox_id} base\n"
    with sdk.envd_client(server, own) as envd:
        variables = envd.get("/envs").json()
    assert (variables["B"], variables["E2B_SANDBOX_ID"]) == ("sandbox", own.sandbox_id)

    handle = own.commands.run("sleep 300", background=True)
    assert own.is_running()
    own.kill()
    with pytest.raises(e2b.TimeoutException, match="was killed or reached its end of life"):
        handle.wait()
    assert not own.is_running()
    with pytest.raises(e2b.TimeoutException):
        own.commands.run("true")


def test_a_kill_leaves_no_child(sbx):
    handle = sbx.commands.run("sleep 311 & setsid sleep 311 & echo up; wait", background=True)
    next(iter(handle))
    assert handle.kill()
    assert handle.pid not in [process.pid for process in sbx.commands.list()]
    killed = failure_of(sbx.commands.connect(handle.pid))
    assert (killed.exit_code, killed.error) == (-1, "signal: killed")
    assert not is_running(sbx, "sleep 311")
    assert not handle.kill()


def test_children_in_the_background_live_on(sbx):
    assert sbx.commands.run("sleep 312 & echo hi").stdout == "hi\n"
    chatter = "(trap 'exit' PIPE; while echo more; do echo >>/tmp/beats; sleep 0.02; done) &"
    result = sbx.commands.run(f"{chatter} echo hi $! >&2")
    word, child = result.stderr.split()
    assert word == "hi"
    sbx.commands.run(
        ": >/tmp/beats; until [ $(wc -l </tmp/beats) -ge 3 ]; do sleep 0.05; done; "
        f"kill {child} && pkill -xf 'sleep 312'"
    )


def test_stdin(sbx):
    assert sbx.commands.run("cat").stdout == ""

    handle = sbx.commands.run("cat; exec sleep 313", background=True, stdin=True)
    for piece in ("one ", "", "two"):
        sbx.commands.send_stdin(handle.pid, piece)
    with pytest.raises(e2b.SandboxException, match="no terminal"):
        sbx.pty.send_stdin(handle.pid, b"x")
    handle.close_stdin()
    handle.close_stdin()
    with pytest.raises(e2b.SandboxException, match="is closed"):
        handle.send_stdin("late")
    wait_until(lambda: is_running(sbx, "sleep 313"), "cat to end")
    handle.kill()
    assert failure_of(handle).stdout == "one two"
    with pytest.raises(e2b.NotFoundException):
        handle.send_stdin("gone")


def test_large_inputs_sent_at_once_are_not_mixed(sbx):
    handle = sbx.commands.run("sleep 0.3; tr -s a-z", background=True, stdin=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda letter: handle.send_stdin(letter * 600_000), "abcd"))
    handle.close_stdin()
    assert sorted(handle.wait().stdout) == list("abcd")


def test_streamed_input_arrives_as_it_is_made(sbx):
    cat = sbx.commands.run("cat", background=True, stdin=True)
    echoes = iter(cat)

    def conversation():
        yield "streamed"
        assert next(echoes)[0] == "streamed"
        cat.send_stdin("between")
        assert next(echoes)[0] == "between"
        yield from (f" {number}" for number in range(2000))

    sbx.commands.stream_input(cat.pid, conversation())
    with pytest.raises(e2b.SandboxException, match="no terminal"):
        sbx.pty.stream_input(cat.pid, ["x"])
    cat.close_stdin()
    with pytest.raises(e2b.SandboxException, match=r"is closed|has exited"):
        sbx.commands.stream_input(cat.pid, ["late"])
    assert cat.wait().stdout.split() == ["streamedbetween", *map(str, range(2000))]
    for gone in (cat.pid, 999_999):
        with pytest.raises(e2b.NotFoundException):
            sbx.commands.stream_input(gone, [])


def test_a_command_that_does_not_read_holds_its_writer_back(server, sbx):
    blocks = [random.Random(seed).randbytes(100_000) for seed in range(160)]
    reader = sbx.commands.run("kill -STOP $$; md5sum", background=True, stdin=True, timeout=0)
    with bounded_memory(server.pid, 8), ThreadPoolExecutor() as pool:
        writer = pool.submit(sbx.commands.stream_input, reader.pid, blocks, timeout=0)
        wait_until_stalled(server.pid)
        assert not writer.done()
        sbx.commands.run(f"kill -CONT {reader.pid}")
        writer.result()
    reader.close_stdin()
    assert reader.wait().stdout.split()[0] == hashlib.md5(b"".join(blocks)).hexdigest()


def test_a_timeout_kills_the_command_but_not_a_later_client_s(sbx):
    patient = sbx.commands.run("sleep 314", background=True, timeout=0)
    patient.disconnect()
    watcher = sbx.commands.connect(patient.pid, timeout=1)
    sbx.commands.run("sleep 315", background=True, timeout=1).disconnect()
    with pytest.raises(e2b.TimeoutException):
        sbx.commands.run("sleep 315 & sleep 315", timeout=1)
    with pytest.raises(e2b.TimeoutException):
        watcher.wait()
    wait_until(lambda: not is_running(sbx, "sleep 315"), "the commands to be killed")
    assert patient.kill()


def test_clients_come_and_go(sbx):
    script = "seq 500; read; seq 501 1000; exit 3"
    first = sbx.commands.run(script, background=True, stdin=True)
    seen = ""
    for stdout, _, _ in first:
        seen += stdout
        if seen.endswith("500\n"):
            break
    first.disconnect()

    later = [sbx.commands.connect(first.pid) for _ in range(2)]
    sbx.commands.send_stdin(first.pid, "\n")
    for handle in later:
        ended = failure_of(handle)
        assert (seen + ended.stdout).split() == [str(n) for n in range(1, 1001)]
        assert ended.exit_code == 3
    assert failure_of(sbx.commands.connect(first.pid)).exit_code == 3
    with pytest.raises(e2b.NotFoundException):
        sbx.commands.connect(999_999)


def test_both_apis_see_the_same_processes(api, sbx):
    native = Sandbox(api, sdk.native_id(sbx.sandbox_id))
    script = f"sleep 316 # {'x' * 100_000}"
    theirs = sbx.commands.run(script, background=True, envs={"K": "a=b"}, cwd="/tmp")
    session = Session.create(native, ["sleep", "317"], env={"SECRET": "hidden"})
    session.start()
    pid = expect(api.get(session.process_path))["pid"]

    listed = {process.pid: process for process in sbx.commands.list()}
    assert listed[theirs.pid] == e2b.ProcessInfo(
        theirs.pid, None, "/bin/bash", ["-l", "-c", script], {"K": "a=b"}, "/tmp"
    )
    assert listed[pid] == e2b.ProcessInfo(pid, None, "sleep", ["317"], {}, None)
    assert sbx.commands.kill(pid)
    assert session.wait_exited()["signal"] == 9

    [seen] = [p for p in api.pages(f"{native.path}/processes") if p["pid"] == theirs.pid]
    assert (seen["command"], seen["user"]) == (["/bin/bash", "-l", "-c", script], "user")
    expect(api.post(f"{native.path}/processes/{seen['process_id']}:kill"))
    assert failure_of(theirs).exit_code == -1


@pytest.mark.parametrize("megabytes", [16, pytest.param(100, marks=pytest.mark.slow)])
def test_a_slow_reader_holds_its_command_back(server, sbx, megabytes):
    block = random.Random(1).randbytes(50_000).hex()
    script = (
        "import os, sys\n"
        "block = os.environb[b'BLOCK']\n"
        f"for count in range({megabytes * 10}):\n"
        "    for stream in sys.stdout, sys.stderr:\n"
        "        stream.buffer.write(b'%d%s' % (count, block))\n"
    )
    expected = hashlib.sha256()
    for count in range(megabytes * 10):
        expected.update(f"{count}{block}".encode())

    with bounded_memory(server.pid, 8):
        handle = sbx.commands.run(
            f"python3 -c {shlex.quote(script)}", background=True, envs={"BLOCK": block}, timeout=0
        )
        next(iter(handle))
        wait_until_stalled(server.pid)
        assert sbx.commands.run(f"kill -0 {handle.pid} && echo held").stdout == "held\n"
        result = handle.wait()
    for text in (result.stdout, result.stderr):
        assert hashlib.sha256(text.encode()).digest() == expected.digest()


def test_a_terminal(sbx):
    first = sbx.pty.create(SIZE, cwd="/tmp", envs={"NAME": "value"})
    sbx.pty.send_stdin(first.pid, b'echo "[$(stty size) $PWD $NAME $TERM]"\n')
    read_until(first, b"[24 80 /tmp value xterm-256color]")
    first.disconnect()

    again = sbx.pty.connect(first.pid)
    sbx.pty.resize(first.pid, e2b.PtySize(rows=50, cols=132))
    for refused in (
        lambda: sbx.commands.close_stdin(first.pid),
        lambda: sbx.commands.send_stdin(first.pid, "x"),
    ):
        with pytest.raises(e2b.SandboxException, match="has a terminal"):
            refused()
    sbx.pty.send_stdin(first.pid, b"sh -c 'echo [$(stty size)]; exec sleep 300'\n")
    assert b"value" not in read_until(again, b"[50 132]")
    sbx.pty.send_stdin(first.pid, b"\x03")
    read_until(again, b"$ ")
    sbx.pty.send_stdin(first.pid, b"exit\n")
    assert failure_of(again).exit_code == 130
    assert not sbx.pty.kill(first.pid)


def test_the_asynchronous_sdk(sbx):
    async def main():
        same = await e2b.AsyncSandbox.connect(sbx.sandbox_id)
        results = await asyncio.gather(*(same.commands.run(f"echo {n}") for n in range(8)))
        assert [result.stdout for result in results] == [f"{n}\n" for n in range(8)]

        pieces = []
        terminal = await same.pty.create(SIZE, pieces.append)
        await same.pty.send_stdin(terminal.pid, b"echo $((6 * 7))x\n")
        async with same.pty.stream_input(terminal.pid) as keyboard:
            await keyboard.send("ex")
            await keyboard.send("it\n")
        await terminal.wait()
        assert b"42x" in b"".join(pieces)

    asyncio.run(main())


def test_the_javascript_sdk(sbx, node):
    assert json.loads(node("commands.mjs", sbx.sandbox_id, PRINT_SPLIT_TEXT)) == {
        "text": SPLIT_TEXT,
        "failures": [
            "CommandExitError",
            "AuthenticationError",
            "InvalidArgumentError",
            "NotFoundError",
            "TimeoutError",
        ],
        "listed": ["-l", "-c", "cat"],
        "echoed": "hello, streamed",
        "killedAgain": False,
        "size": "30 100",
    }
