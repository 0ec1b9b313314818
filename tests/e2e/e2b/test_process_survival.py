"""The guest alone knows its processes, so they are found wherever its memory goes."""

import e2b
import pytest

from harness import sdk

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
