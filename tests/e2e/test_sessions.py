"""Sessions, their tokens and their event streams."""

import sqlite3
import uuid
from contextlib import ExitStack, closing

import pytest

from harness import Result, expect, sse
from harness.session import Session

ATTACHMENTS_PER_SANDBOX_MAX = 80
THOUSAND_LINES = "".join(f"{number}\n" for number in range(1, 1001)).encode()


def counter(gate):
    """Counts to 1,000, and waits halfway until the file `gate` exists."""
    wait = f"until [ -e {gate} ]; do sleep 0.05; done"
    return ["sh", "-c", f"echo once >> {gate}.starts; seq 500; {wait}; seq 501 1000; exit 7"]


def read_first_half(events):
    """The output up to 500, and the id of its last event."""
    output = b""
    for event in events:
        if event.type == "stdout":
            output += event.payload
            if output.endswith(b"\n500\n"):
                return output, event.id
    raise AssertionError(f"the stream ended after {output}")


def attach_error(session, status, **options):
    options.setdefault("headers", session.authorization)
    return expect(session.api.get(session.events_path, **options), status)["error"]


def test_the_events_of_a_command(sandbox):
    with sandbox.stream(["sh", "-c", "echo a; sleep 0.1; echo b >&2"]) as stream:
        events = list(stream)
    assert [(event.type, event.id) for event in events] == [
        ("command", None),
        ("attached", None),
        ("process_started", None),
        ("stdout", "1"),
        ("stderr", "2"),
        ("process_exited", None),
        ("closed", None),
    ]
    assert all(event.json["type"] == event.type for event in events)
    assert events[4].json == {"type": "stderr", "seq": 2, "data_base64": "Ygo="}
    assert events[-1].json["reason"] == "backend_closed"


def test_only_the_first_attach_starts_the_command(sandbox):
    session = Session.create(sandbox, ["sh", "-c", "echo x >> /tmp/once; cat /tmp/once"])
    assert session.reply["state"] == "pending"
    assert session.reply["attach"]["events_url"] == session.events_path
    sandbox.sh("! test -e /tmp/once")

    for _ in range(3):
        assert Result.collect(session.all_events()).stdout == b"x\n"
    assert sandbox.sh("cat /tmp/once") == "x"
    assert (session.get()["state"], session.get()["reconnect_count"]) == ("closed", 2)


def test_a_client_that_leaves_at_once_still_starts_it_once(sandbox):
    session = Session.create(sandbox, ["sh", "-c", "echo x >> /tmp/hasty; cat /tmp/hasty"])
    for _ in range(5):
        with session.events():
            session.renew()
    assert Result.collect(session.all_events()).stdout == b"x\n"
    assert sandbox.sh("cat /tmp/hasty") == "x"


@pytest.mark.parametrize("moment", ["running", "exited"])
def test_reconnecting_loses_and_repeats_nothing(sandbox, moment):
    gate = f"/tmp/gate-{moment}"
    session = Session.create(sandbox, counter(gate))
    with session.events() as events:
        first_half, cursor = read_first_half(events)
    session.wait_detached()
    assert session.get()["state"] == "reconnecting"

    if moment == "exited":
        sandbox.sh(f"touch {gate}")
        session.wait_exited()
    with session.events(after=cursor) as events:
        sandbox.sh(f"touch {gate}")
        result = Result.collect(events)
    assert (first_half + result.stdout, result.exit_code) == (THOUSAND_LINES, 7)


@pytest.mark.parametrize("started", [True, False])
@pytest.mark.parametrize(
    ("cursor", "reason"),
    [(99, "cursor_out_of_window"), (2**63 - 1, "cursor_replay_unavailable")],
)
def test_a_cursor_from_elsewhere_gets_a_replay(sandbox, cursor, reason, started):
    session = Session.create(sandbox, ["echo", "all"])
    if started:
        session.all_events()
    _, _, resync, output, ending, _ = session.all_events(after=cursor)
    assert (resync.json["reason"], resync.id) == (reason, "0")
    assert output.payload == b"all\n"
    assert ending.json["output_truncated"] is False


def test_evicted_output_is_reported(sandbox):
    script = "until [ -e /tmp/flood ]; do sleep 0.05; done; head -c 5M /dev/zero; echo end"
    session = Session.create(sandbox, ["sh", "-c", script]).start()
    sandbox.sh("touch /tmp/flood")
    session.wait_exited()

    _, _, resync, *output, ending, _ = session.all_events(after=1)
    assert resync.json["reason"] == "cursor_out_of_window"
    assert int(output[0].id) == int(resync.id) + 1 > 2
    assert output[-1].payload.endswith(b"end\n")
    assert ending.json["output_truncated"] is True


def test_bad_attaches_are_refused_and_start_nothing(server, sandbox):
    session = Session.create(sandbox, ["true"])
    other = Session.create(sandbox, ["true"])
    wrong = {"Authorization": "Bearer dpt_" + "0" * 64}

    assert expect(server.client().get(session.events_path), 401)["error"]["code"] == "unauthorized"
    attach_error(session, 401, headers=wrong)
    attach_error(session, 403, headers=other.authorization)
    attach_error(session, 400, headers={"Authorization": f"Bearer {server.key}"})
    for name in ("token", "access_token", "data_plane_token"):
        attach_error(session, 400, params={name: session.token})
    for cursor in ("-1", "x", str(2**63)):
        attach_error(session, 400, headers=session.authorization | {"Last-Event-ID": cursor})
    expect(sandbox.api.get(f"/v1/sessions/proc_{uuid.uuid4()}/events", headers=wrong), 404)
    expect(sandbox.api.get("/v1/sessions/nonsense/events", headers=wrong), 400)
    expect(sandbox.api.get(sandbox.path, headers=session.authorization), 401)
    assert session.get()["state"] == "pending"


def test_the_token_may_come_as_a_subprotocol(server, sandbox):
    session = Session.create(sandbox, ["echo", "hi"])
    headers = {"Sec-WebSocket-Protocol": session.token}
    with server.client().stream("GET", session.events_path, headers=headers) as response:
        assert response.headers["Cache-Control"] == "no-cache"
        assert Result.collect(sse.events(response)).stdout == b"hi\n"


def test_terminals_do_not_start_on_an_event_stream(sandbox):
    attach_error(Session.create(sandbox, ["true"], pty={"cols": 80, "rows": 24}), 400)
    attach_error(Session.create(sandbox, route="terminal-sessions"), 400)


def test_a_second_client_needs_a_newer_token(sandbox):
    session = Session.create(sandbox, ["sleep", "300"])
    old_token = session.authorization
    with session.events() as first:
        assert attach_error(session, 409)["retryable"] is True
        session.renew()
        attach_error(session, 401, headers=old_token)
        with session.events() as second:
            assert list(first)[-1].json == {"type": "closed", "reason": "token_expired"}
            assert [next(second).type, next(second).type] == ["attached", "process_started"]
            expect(sandbox.api.post(f"{session.process_path}:kill"))
            assert Result.collect(second).status == "signaled"


def test_revoking_ends_the_stream_and_the_token_but_not_the_process(sandbox):
    key = {"Idempotency-Key": "revoked"}
    session = Session.create(sandbox, ["sleep", "300"], headers=key).start()
    with session.events() as events:
        revoked = expect(sandbox.api.delete(session.path))
        assert list(events)[-1].json == {"type": "closed", "reason": "revoked"}
    assert (revoked["state"], revoked["attach"]) == ("revoked", None)
    attach_error(session, 401)

    replay = sandbox.api.post(
        f"{sandbox.path}/commands", json={"command": ["sleep", "300"]}, headers=key
    )
    for refusal in (replay, sandbox.api.post(f"{session.path}:renew")):
        assert expect(refusal, 409)["details"] == [{"key": "reason", "value": "session_ended"}]
    assert "state" not in expect(sandbox.api.get(session.process_path))
    expect(sandbox.api.post(f"{session.process_path}:kill"))


def test_a_repeated_request_gets_the_same_session_and_a_new_token(sandbox):
    key = {"Idempotency-Key": "repeated"}
    first = Session.create(sandbox, ["echo", "hi"], headers=key)
    second = Session.create(sandbox, ["echo", "hi"], headers=key)
    assert second.id == first.id
    attach_error(first, 401)
    assert Result.collect(second.all_events()).stdout == b"hi\n"

    different = sandbox.api.post(f"{sandbox.path}/commands", json={"command": ["id"]}, headers=key)
    assert expect(different, 409)["code"] == "idempotency_conflict"


def test_sessions_are_listed_and_end_with_their_sandbox(sandbox, fresh_sandbox):
    routes = ["commands", "terminal-sessions", "process-sessions"]
    sessions = [Session.create(fresh_sandbox, ["sleep", "300"], route) for route in routes]
    path = f"{fresh_sandbox.path}/sessions"

    listed = sandbox.api.pages(path, limit=2)
    assert [item["id"] for item in listed] == [session.id for session in reversed(sessions)]
    assert listed[0] == sessions[2].reply | {"attach": None} == sessions[2].get()
    (terminal,) = sandbox.api.pages(path, kind="terminal")
    assert (terminal["id"], terminal["scopes"]) == (sessions[1].id, ["terminal:connect"])
    expect(sandbox.api.get(path, params={"kind": "nonsense"}), 400)
    expect(sandbox.api.get(f"{sandbox.path}/sessions/{sessions[0].id}"), 404)

    with sessions[0].start().events() as events:
        fresh_sandbox.delete()
        *_, error, closed = events
    assert (error.json["code"], closed.type) == ("backend_stream_error", "closed")
    assert (error.json["message"], error.json["retryable"]) == ("the sandbox was deleted", False)
    attach_error(sessions[0], 404)


def test_another_tenant_finds_nothing(server, sandbox):
    session = Session.create(sandbox, ["true"])
    stranger = server.tenant("session-stranger")
    for method, path in [
        ("POST", f"{sandbox.path}/commands"),
        ("POST", f"{sandbox.path}/terminal-sessions"),
        ("GET", f"{sandbox.path}/sessions"),
        ("GET", session.path),
        ("DELETE", session.path),
        ("POST", f"{session.path}:renew"),
        ("GET", f"{sandbox.path}/processes"),
        ("POST", f"{session.process_path}:kill"),
        ("GET", f"{sandbox.path}/stats"),
        ("GET", f"{sandbox.path}/files?path=/etc/passwd"),
        ("PUT", f"{sandbox.path}/files?path=/tmp/stranger"),
        ("POST", f"{sandbox.path}/files:mkdir"),
    ]:
        body = {"command": ["true"], "path": "/tmp/stranger"} if method == "POST" else None
        assert sandbox.id in expect(stranger.request(method, path, json=body), 404)["message"]


def test_a_sandbox_takes_only_so_many_clients(fresh_sandbox):
    with ExitStack() as attached:
        for _ in range(ATTACHMENTS_PER_SANDBOX_MAX):
            attached.enter_context(Session.create(fresh_sandbox, ["sleep", "300"]).events())
        extra = Session.create(fresh_sandbox, ["echo", "at last"])
        assert attach_error(extra, 429)["retryable"] is True
        assert extra.get()["state"] == "pending"


def test_sessions_outlive_the_server(make_server):
    server = make_server()
    sandbox = server.create()
    running = Session.create(sandbox, counter("/tmp/gate"))
    waiting = Session.create(sandbox, ["printenv", "WORD"], env={"WORD": "kept"})
    stale = Session.create(sandbox, ["true"])
    shell = Session.create(sandbox, ["cat"], stdin=True)

    with running.events() as events:
        first_half, cursor = read_first_half(events)
        server.kill()
    (path,) = server.data_dir.glob("*.db")
    with closing(sqlite3.connect(path)) as database, database:
        assert running.token.removeprefix("dpt_") not in "".join(database.iterdump())
        database.execute("UPDATE sessions SET token_expires_at = 1 WHERE id = ?", [stale.id])
    server.start()

    assert expect(sandbox.api.get(running.process_path))["command"] == counter("/tmp/gate")
    with running.events(after=cursor) as events:
        assert sandbox.sh("touch /tmp/gate; cat /tmp/gate.starts") == "once"
        result = Result.collect(events)
    assert (first_half + result.stdout, result.exit_code) == (THOUSAND_LINES, 7)
    assert Result.collect(waiting.all_events()).stdout == b"kept\n"
    attach_error(stale, 401)
    stale.renew()
    assert Result.collect(stale.all_events()).exit_code == 0

    with shell.socket() as socket:
        socket.write(b"before ")
        socket.until_output(b"before ")
        server.restart()
        socket.rest()
        assert socket.connection.close_code == 1012
    with shell.socket() as socket:
        socket.write(b"after")
        socket.send("close_stdin")
        assert socket.result().stdout == b"before after"
