"""A session's WebSocket: input, signals and terminals."""

import hashlib
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from websockets.exceptions import InvalidStatus

from harness import Result, expect
from harness.memory import bounded_memory, wait_until_stalled
from harness.session import Session

ANONYMOUS_SOCKETS_MAX = 64


def refusal(socket):
    """The code of the error with which the server hangs up."""
    *_, error, closed = socket.rest()
    assert closed == {"type": "closed", "reason": "error"}
    return error["code"]


@pytest.mark.parametrize("transport", ["header", "subprotocol", "lone subprotocol", "frame"])
def test_each_way_to_show_the_token(sandbox, transport):
    session = Session.create(sandbox, ["echo", "hi"])
    offered = {"subprotocol": [session.token, "airlock"], "lone subprotocol": [session.token]}
    protocols = offered.get(transport)
    with session.socket(None if transport == "header" else {}, subprotocols=protocols) as socket:
        if transport == "frame":
            socket.send("attach", token=session.token)
        assert socket.receive()["session_id"] == session.id
        assert socket.result() == Result(b"hi\n", b"", 0, "exited")
        assert socket.rest() == [{"type": "closed", "reason": "backend_closed"}]
        assert socket.connection.close_code == 1000
        assert socket.connection.subprotocol == (protocols and protocols[-1])


def test_a_socket_without_the_right_token_starts_nothing(sandbox):
    session = Session.create(sandbox, ["true"])
    other = Session.create(sandbox, ["true"])
    with pytest.raises(InvalidStatus, match="403"), session.socket(other.authorization):
        pass
    for message, code in [
        ('{"type": "heartbeat", "seq": 1}', "attach_required"),
        ('{"type": "attach"}', "attach_frame_invalid"),
        ("[" * 5000, "attach_frame_invalid"),
        (b"\0", "binary_client_frames_not_supported"),
        ('{"type": "attach", "token": "guess"}', "invalid_token"),
        (f'{{"type": "attach", "token": "{other.token}"}}', "forbidden"),
    ]:
        with session.socket({}) as socket:
            socket.connection.send(message)
            assert refusal(socket) == code
    expect(sandbox.api.get(session.reply["attach"]["url"], headers=session.authorization), 400)
    assert session.get()["state"] == "pending"


def test_silent_sockets_are_limited_in_number(sandbox):
    session = Session.create(sandbox, ["echo", "hi"])
    with ExitStack() as sockets:
        for _ in range(ANONYMOUS_SOCKETS_MAX):
            sockets.enter_context(session.socket({}))
        with session.socket({}) as socket:
            assert refusal(socket) == "too_many_unauthenticated_sockets"
        with session.socket() as socket:
            assert socket.result().stdout == b"hi\n"


def test_input_is_echoed_and_each_frame_answered(sandbox):
    with Session.create(sandbox, ["cat"], stdin=True).socket() as socket:
        socket.write(b"early \0\xff", seq=1)
        socket.write(b"", seq=2)
        socket.write(b"x" * 100_000, seq=3)
        socket.send("close_stdin", seq=4)
        *frames, ending, _ = socket.rest()
    assert [(frame["type"], frame["seq"]) for frame in frames[2:]] == [
        ("input_accepted", 1),
        ("input_accepted", 2),
        ("input_accepted", 3),
        ("control_accepted", 4),
    ]
    assert (socket.stdout, ending["exit_code"]) == (b"early \0\xff" + b"x" * 100_000, 0)


def test_close_stdin_ends_a_program_on_a_terminal(sandbox):
    with Session.create(sandbox, ["cat"], pty={"cols": 80, "rows": 24}).socket() as socket:
        socket.write(b"line\n")
        socket.send("close_stdin")
        assert socket.result() == Result(b"line\r\n" * 2, b"", 0, "exited")


def test_input_waits_for_a_process_that_reads_late(server, sandbox):
    script = "until [ -e /tmp/read-now ]; do sleep 0.05; done; md5sum"
    piece, count = random.Random(2).randbytes(256 * 1024), 128

    def send_all(socket):
        for seq in range(count):
            socket.write(piece, seq)
        socket.send("close_stdin")

    with (
        bounded_memory(server.pid, 16),
        ThreadPoolExecutor() as pool,
        Session.create(sandbox, ["sh", "-c", script], stdin=True).socket(max_queue=None) as socket,
    ):
        sending = pool.submit(send_all, socket)
        wait_until_stalled(server.pid)
        assert not sending.done(), "the server took input that the process had not"
        sandbox.sh("touch /tmp/read-now")
        sending.result()
        assert socket.result().stdout.split()[0].decode() == hashlib.md5(piece * count).hexdigest()


def test_a_signal_overtakes_unread_input(sandbox):
    with Session.create(sandbox, ["sleep", "300"], stdin=True).socket() as socket:
        socket.write(bytes(500_000), seq=1)
        socket.send("signal", seq=2, signal=signal.SIGINT)
        *frames, ending, _ = socket.rest()
    assert {"type": "control_accepted", "seq": 2} in frames
    assert (ending["status"], ending["exit_code"]) == ("signaled", 130)


def test_frames_that_do_not_apply_leave_the_stream_open(sandbox):
    session = Session.create(sandbox, ["sleep", "300"])
    with session.socket() as socket:
        socket.until("process_started")
        for kind, members, code in [
            ("input", {"data_base64": "eA=="}, "input_not_supported"),
            ("resize", {"cols": 1, "rows": 1}, "resize_not_supported"),
            ("resize", {"cols": 0, "rows": 1}, "invalid_resize"),
            ("attach", {"token": session.token}, "already_attached"),
        ]:
            socket.send(kind, seq=5, **members)
            error = socket.receive()
            assert (error["code"], error["seq"]) == (code, 5)
        socket.send("heartbeat", seq=6)
        assert socket.receive() == {"type": "control_accepted", "seq": 6}

        with session.socket() as second:
            assert refusal(second) == "session_already_attached"
        socket.send("input", data_base64="not base64")
        assert refusal(socket) == "attach_frame_invalid"
    expect(sandbox.api.post(f"{session.process_path}:kill"))


@pytest.mark.parametrize("pty", [None, {"cols": 80, "rows": 24}], ids=["pipes", "pty"])
def test_a_closed_socket_leaves_the_process_to_the_next(sandbox, pty):
    script = "seq 500; read -r _; seq 501 1000; exit 7"
    session = Session.create(sandbox, ["sh", "-c", script], stdin=True, pty=pty)
    with session.socket() as first:
        first.until_output(b"\n500")
        first.send("close")
        assert first.rest() == [{"type": "closed", "reason": "client_closed"}]
    with session.socket({}) as second:
        second.send("attach", token=session.token, last_event_id=first.last_seq)
        second.write(b"\n")
        assert second.result().exit_code == 7
    assert [int(line) for line in (first.stdout + second.stdout).split()] == list(range(1, 1001))


def test_a_terminal_is_a_login_shell_with_a_size_and_job_control(sandbox):
    session = Session.create(sandbox, route="terminal-sessions", size={"cols": 100, "rows": 30})
    assert session.id.startswith("term_")
    assert session.reply["attach"]["events_url"] is None
    with session.socket() as socket:
        socket.write(b'shopt -q login_shell && echo "$TERM is $(stty size)"\n')
        socket.until_output(b"xterm-256color is 30 100\r\n")

        socket.send("resize", cols=132, rows=43)
        socket.write(b"stty size\n")
        socket.until_output(b"43 132\r\n")

        socket.write(b"sh -c 'echo $((6 * 7))nd; exec sleep 300'\n")
        socket.until_output(b"42nd\r\n")
        socket.write(b"\x03")
        socket.until_output(b"^C")
        socket.write(b"exit $?\n")
        assert socket.result().exit_code == 130
