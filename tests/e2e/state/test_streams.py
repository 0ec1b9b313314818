"""What becomes of open streams, and of the processes behind them, when a sandbox changes state."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from queue import SimpleQueue
from subprocess import PIPE
from threading import Event

import httpx
import pytest

from harness import Result, deadline, expect, host, ports, wait_until
from harness.session import Session

# Past every buffer on the way, so that a download is still under way in the guest.
CONTENT = random.Random(1).randbytes(1 << 20) * 16
PIECE = CONTENT[:100_000]
COUNT_UNTIL_TOLD = (
    "i=0; until [ -e ~/enough ]; do i=$((i + 1)); echo $i; sleep 0.05; done; echo end"
)
SIP_BYTES_PER_SECOND = 50_000
ECHO = ports.PORTS["echo"]


def assert_counts_without_a_gap(output):
    *numbers, last = output.decode().split()
    assert (numbers, last) == ([str(n + 1) for n in range(len(numbers))], "end")


def reason_of(error):
    return {detail["key"]: detail["value"] for detail in error["details"]}["reason"]


def next_output(events):
    return next(event for event in events if event.type == "stdout")


def output_of(events):
    return b"".join(event.payload for event in events if event.type == "stdout")


@contextmanager
def upload(sandbox, path):
    """Begins one. The function that it gives sends the rest, and returns the reply."""
    pieces = SimpleQueue()
    pieces.put(PIECE)

    def finish():
        pieces.put(PIECE)
        pieces.put(None)
        return reply.result()

    with ThreadPoolExecutor() as pool:
        url = f"{sandbox.path}/files?path={path}"
        reply = pool.submit(sandbox.api.put, url, content=iter(pieces.get, None))
        try:
            wait_until(lambda: files_being_written(sandbox), "the upload to begin")
            yield finish
        finally:
            pieces.put(None)


def files_being_written(sandbox):
    listing = sandbox.run(["sh", "-c", "ls -l /proc/[0-9]*/fd"], user="root").stdout.decode()
    return [line for line in listing.splitlines() if "/tmp/" in line]


@contextmanager
def download(sandbox):
    """Begins one, and gives its chunks."""
    expect(sandbox.api.put(f"{sandbox.path}/files?path=block", content=CONTENT[: 1 << 20]))
    sandbox.sh("for i in $(seq 16); do cat block; done > big")
    with sandbox.api.stream("GET", f"{sandbox.path}/files?path=big") as reply:
        yield reply.iter_raw()


def sip(chunks, hurry):
    """Reads slowly until told to hurry. The server drops a client that reads nothing for long."""
    received = bytearray()
    for chunk in chunks:
        received += chunk
        hurry.wait(len(chunk) / SIP_BYTES_PER_SECOND)
    return received


@contextmanager
def echo_connection(cli, sandbox):
    ports.start_site(sandbox)
    with ports.forwarding(cli, sandbox, ECHO) as (_, local), ports.dial(local[ECHO]) as connection:
        connection.sendall(b"a")
        assert connection.recv(1) == b"a"
        yield connection


@pytest.mark.parametrize(
    "seconds",
    [0, pytest.param(65, marks=pytest.mark.slow, id="past the limit on a guest's silence")],
)
def test_open_streams_lose_nothing_to_a_checkpoint_a_fork_or_a_pause(cli, fresh_sandbox, seconds):
    sandbox = fresh_sandbox
    hurry = Event()
    with ThreadPoolExecutor() as pool, ExitStack() as opened:
        connection = opened.enter_context(echo_connection(cli, sandbox))
        counting = opened.enter_context(sandbox.stream(["sh", "-c", COUNT_UNTIL_TOLD]))
        cat = opened.enter_context(Session.create(sandbox, ["cat"], stdin=True).socket())
        cat.until("process_started")
        downloaded = pool.submit(sip, opened.enter_context(download(sandbox)), hurry)
        opened.callback(hurry.set)
        finish_upload = opened.enter_context(upload(sandbox, "/tmp/uploaded"))

        connection.sendall(b"b")
        sandbox.checkpoint()
        connection.sendall(b"c")
        sandbox.fork(1)[0].delete()
        sandbox.act("pause")
        connection.sendall(b"d")
        cat.write(b"typed in the pause")
        assert not downloaded.done()
        hurry.set()
        uploaded = pool.submit(finish_upload)
        time.sleep(seconds)
        sandbox.act("resume")

        assert connection.makefile("rb").read(3) == b"bcd"
        cat.until_output(b"typed in the pause")
        assert downloaded.result(deadline()) == CONTENT
        expect(uploaded.result(deadline()))
        assert sandbox.api.get(f"{sandbox.path}/files?path=/tmp/uploaded").content == PIECE * 2
        sandbox.sh("touch ~/enough")
        assert_counts_without_a_gap(Result.collect(counting).stdout)


@pytest.mark.slow
def test_checkpoints_amid_heavy_output_and_connection_churn(cli, fresh_sandbox):
    sandbox = ports.start_site(fresh_sandbox)
    is_busy = True

    def churn(address):
        rounds = 0
        while is_busy:
            assert ports.converse(address, PIECE) == PIECE + b"bye"
            rounds += 1
        return rounds

    def drink(events):
        return output_of(takewhile(lambda _: is_busy, events))

    with (
        ports.forwarding(cli, sandbox, ECHO) as (_, local),
        sandbox.stream(["seq", "999999999"]) as events,
        ThreadPoolExecutor() as pool,
    ):
        rounds, output = pool.submit(churn, local[ECHO]), pool.submit(drink, events)
        try:
            for turn in range(5):
                sandbox.checkpoint()
                assert sandbox.sh(f"echo {turn}") == str(turn)
        finally:
            is_busy = False
    assert rounds.result() > 0
    *whole, _cut = output.result().split(b"\n")
    assert whole
    assert all(int(line) == number for number, line in enumerate(whole, 1))


def ending_of(events):
    """The reason that the stream's last frames give."""
    error, closed = events[-2:]
    assert (error.type, error.json["code"]) == ("error", "backend_stream_error")
    assert (closed.type, closed.json["reason"]) == ("closed", "error")
    return reason_of(error.json)


def test_each_suspend_ends_the_stream_and_the_next_goes_on_with_no_leak(make_server):
    server = make_server()
    sandbox = server.create()
    session = Session.create(sandbox, ["sh", "-c", COUNT_UNTIL_TOLD])
    seen = []

    def cursor():
        return next((event.id for event in reversed(seen) if event.id), None)

    def descriptors():
        """The server's and the agent's."""
        own = host.count_descriptors(server.pid)
        return own, int(sandbox.sh("sleep 0.1; ls /proc/1/fd | wc -l", user="root"))

    session.start()
    before = descriptors()
    for _ in range(3):
        with session.events(cursor()) as events:
            seen.append(next_output(events))
            sandbox.act("suspend")
            seen += events
        assert ending_of(seen) == "sandbox_suspended"
        refusal = expect(server.api.get(session.events_path, headers=session.authorization), 409)
        assert reason_of(refusal["error"]) == "sandbox_not_running"
        sandbox.act("wake")
    wait_until(
        lambda: all(now <= then for now, then in zip(descriptors(), before, strict=True)),
        "descriptors to be closed",
    )

    sandbox.sh("touch ~/enough")
    assert_counts_without_a_gap(
        output_of(seen) + Result.collect(session.all_events(cursor())).stdout
    )


def test_a_suspend_ends_transfers_and_connections_and_leaves_no_part(cli, fresh_sandbox):
    sandbox = fresh_sandbox
    with (
        echo_connection(cli, sandbox) as connection,
        download(sandbox) as chunks,
        upload(sandbox, "/tmp/partial") as finish_upload,
    ):
        sandbox.act("suspend")
        assert reason_of(expect(finish_upload(), 503)) == "sandbox_suspended"
        with pytest.raises(httpx.TransportError):
            b"".join(chunks)
        with pytest.raises(ConnectionResetError):
            connection.recv(1)
    sandbox.act("wake")
    wait_until(lambda: not files_being_written(sandbox), "the upload to be abandoned")
    assert sandbox.sh("ls -A /tmp") == ""


def test_a_stop_ends_streams_for_good(cli, fresh_sandbox):
    with (
        cli.start("exec", fresh_sandbox.id, "sh", "-c", "echo up; sleep 999") as client,
        fresh_sandbox.stream(["sh", "-c", COUNT_UNTIL_TOLD]) as events,
    ):
        next_output(events)
        assert client.stdout.readline() == b"up\n"
        fresh_sandbox.act("stop")
        assert ending_of(list(events)) == "sandbox_stopped"
        assert client.wait(deadline()) == 125
        assert client.stderr.read() == b"airlock: the sandbox was stopped\n"


def test_after_a_rollback_a_cursor_into_the_lost_future_is_not_honoured(fresh_sandbox):
    sandbox = fresh_sandbox
    session = Session.create(sandbox, ["cat"], stdin=True)
    with session.socket() as cat:
        cat.write(b"past ")
        cat.until_output(b"past ")
        checkpoint = sandbox.checkpoint()
        later = Session.create(sandbox, ["sleep", "999"]).start()
        cat.write(b"lost ")
        cat.until_output(b"lost ")
        sandbox.act("rollback", snapshot_name=checkpoint, auto_restart=True)
        assert reason_of(cat.rest()[-2]) == "sandbox_rolled_back"

    # The cursor lies within the checkpoint's output, but the server cannot know that.
    with session.socket({**session.authorization, "Last-Event-ID": "1"}) as cat:
        assert [cat.receive()["type"] for _ in range(3)][-1] == "resync_required"
        cat.write(b"new")
        cat.until_output(b"new")
        assert cat.stdout == b"past new"
    session.wait_detached()

    expect(sandbox.api.post(f"{session.process_path}:kill"))
    assert Result.collect(session.all_events(after=1)).stdout == b"new"
    assert "has no process" in later.all_events()[-2].json["message"]


@pytest.mark.parametrize("way", ["fork", "rollback"])
def test_inherited_processes_run_on_unread_and_can_be_listed_and_killed(fresh_sandbox, way):
    parent = fresh_sandbox
    # Nobody reads it, so it blocks. It has more to print than any buffer or journal holds.
    flood = "echo up; head -c 16000000 /dev/zero; touch ~/flooded; sleep 999"
    session = Session.create(parent, ["sh", "-c", flood])

    with session.events() as events, ExitStack() as made:
        next_output(events)
        if way == "fork":
            heir = made.enter_context(parent.fork(1)[0])
        else:
            heir = parent
            parent.act("rollback", snapshot_name=parent.checkpoint(), auto_restart=True)

        wait_until(lambda: "flooded" in heir.sh("ls"), "the output to be drained")
        listed = heir.api.pages(f"{heir.path}/processes")
        assert [process["process_id"] for process in listed] == [session.id]
        path = f"{heir.path}/processes/{session.id}"
        expect(heir.api.post(f"{path}:kill"))
        wait_until(lambda: expect(heir.api.get(path)).get("signal") == signal.SIGKILL, "its end")

        if way == "fork":
            assert "flooded" not in parent.sh("ls")
            assert "state" not in expect(parent.api.get(session.process_path))


def test_a_parents_sessions_and_open_ports_do_not_lead_to_its_child(server, fresh_sandbox):
    parent = ports.start_site(fresh_sandbox)
    port = ports.port_session(parent)
    way = ports.Way.by_session(server, port)
    ports.expose(parent, visibility="public")
    command = Session.create(parent, ["sleep", "999"]).start()

    with parent.fork(1)[0] as child:
        assert child.api.pages(f"{child.path}/sessions") == []
        assert expect(child.api.get(f"{child.path}/ports"))["exposures"] == []
        expect(child.api.post(f"{child.path}/sessions/{command.id}:renew"), 404)
        assert ports.Way.by_headers(server, parent.id).get().status_code == 200
        assert ports.Way.by_headers(server, child.id).get().status_code != 200

        assert way.get().status_code == 200
        parent.delete()
        assert way.get().status_code == 404
        expect(server.api.get(command.events_path, headers=command.authorization), 404)
        assert ports.Way.by_session(server, ports.port_session(child)).get().status_code == 200


def test_exec_waits_out_a_suspend(cli, fresh_sandbox):
    with cli.start("exec", "-i", fresh_sandbox.id, "cat", stdin=PIPE, bufsize=0) as client:
        client.stdin.write(b"before\n")
        assert client.stdout.readline() == b"before\n"
        fresh_sandbox.act("suspend")
        assert b"waiting for it to wake" in client.stderr.readline()
        fresh_sandbox.act("wake")
        assert client.communicate(b"after\n", deadline()) == (b"after\n", b"")
        assert client.returncode == 0
