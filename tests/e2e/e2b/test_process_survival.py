"""The guest alone knows its processes, so they are found wherever its memory goes."""

import e2b
import pytest

from harness import host, sdk, wait_until
from harness.memory import wait_until_stalled

SCRIPT = "read word; echo $word $KEPT"


def start_waiting(sbx):
    return sbx.commands.run(SCRIPT, background=True, stdin=True, envs={"KEPT": "kept"}, timeout=0)


def find_and_finish(sbx, pid, word):
    [listed] = sbx.commands.list()
    assert (listed.pid, listed.args[-1], listed.envs) == (pid, SCRIPT, {"KEPT": "kept"})
    handle = sbx.commands.connect(pid)
    handle.send_stdin(f"{word}\n")
    assert handle.wait().stdout == f"{word} kept\n"


def test_a_process_outlives_the_server(make_server):
    private = make_server()
    with sdk.aimed_at(private):
        sbx = e2b.Sandbox.create(allow_internet_access=False)
        handle = start_waiting(sbx)
    private.restart()
    with pytest.raises(Exception, match=r"(?i)stopping|body|connection"):
        handle.wait()
    with sdk.aimed_at(private):
        find_and_finish(e2b.Sandbox.connect(sbx.sandbox_id), handle.pid, "restarted")


def test_a_pause_ends_streams_and_no_process(make_server):
    private = make_server()
    with sdk.aimed_at(private), e2b.Sandbox.create(allow_internet_access=False) as sbx:
        at_rest = host.count_descriptors(private.pid)
        handle = start_waiting(sbx)
        for _ in range(3):
            sbx.pause()
            with pytest.raises(e2b.TimeoutException):
                handle.wait()
            with pytest.raises(e2b.TimeoutException):
                sbx.commands.connect(handle.pid)
            handle = sbx.connect().commands.connect(handle.pid)
        find_and_finish(sbx, handle.pid, "resumed")
        wait_until(lambda: host.count_descriptors(private.pid) <= at_rest, "old streams to close")


def test_a_stream_of_input_ends_with_a_pause_and_its_terminal_goes_on(make_sbx):
    sbx = make_sbx()
    terminal = sbx.pty.create(e2b.PtySize(rows=24, cols=80), timeout=0)

    def keys():
        yield "code=$((6 * 7)); touch typed\n"
        wait_until(lambda: sbx.files.exists("typed"), "the shell to read")
        sbx.pause()
        yield "exit 1\n"

    with pytest.raises(e2b.TimeoutException):
        sbx.pty.stream_input(terminal.pid, keys())
    again = sbx.connect().pty.connect(terminal.pid)
    sbx.pty.send_stdin(terminal.pid, b"exit $code\n")
    with pytest.raises(e2b.CommandExitException, match="code 42"):
        again.wait()


@pytest.mark.slow
def test_a_fork_has_the_processes_but_not_their_clients(server, make_sbx):
    """The parent's client does not read, which must hold back the parent's process alone."""
    size = 24_000_000
    parent = make_sbx()
    flood = parent.commands.run(f"head -c {size} /dev/zero", background=True, timeout=0)
    waiting = start_waiting(parent)
    next(iter(flood))
    wait_until_stalled(server.pid)

    [child] = parent.fork()
    with child:
        wait_until(lambda: len(child.commands.list()) == 1, "the child's flood to end")
        find_and_finish(child, waiting.pid, "child")
    assert len(parent.commands.list()) == 2
    assert len(flood.wait().stdout) == size
    waiting.send_stdin("parent\n")
    assert waiting.wait().stdout == "parent kept\n"
