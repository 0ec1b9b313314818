"""Short uses of a running sandbox. One that is broken off starts again, with a new word."""

import base64
import signal
from contextlib import contextmanager

from websockets.exceptions import WebSocketException

from harness import Sandbox, deadline, ports, sse
from harness.session import Session

from .client import Setback, as_setbacks, granted

LIFETIME = "10m"  # of a process whose errand was broken off


def ask(sandbox, method, below, **options):
    return granted(sandbox.client.api.request(method, f"{sandbox.path}/{below}", **options))


def open_session(sandbox, route, **fields):
    reply = ask(sandbox, "POST", route, json=fields).json()
    return Session(Sandbox(sandbox.client.api, sandbox.id), reply)


@contextmanager
def socket_of(session):
    with as_setbacks(WebSocketException, OSError), session.socket() as socket:
        yield socket


def until(socket, kind):
    while (frame := socket.receive())["type"] != kind:
        if frame["type"] in ("error", "closed"):
            raise Setback(frame)
    return frame


def change_files(sandbox, word):
    def call(verb, **body):
        return ask(sandbox, "POST", f"files:{verb}", json=body)

    here, data = f"/dev/shm/{word}", base64.b64encode(word.encode()).decode()
    call("mkdir", path=here)
    call("write", path=f"{here}/a", data_base64=data)
    call("write_batch", entries=[{"path": f"{here}/a", "data_base64": data, "append": True}])
    call("rename", old_path=f"{here}/a", new_path=f"{here}/b")
    call("symlink", path=f"{here}/c", target="b")
    assert call("stat", path=f"{here}/c").json()["entry"]["symlink_target"] == "b"
    call("set_times", entries=[{"path": f"{here}/b", "modified_at": "2001-02-03T04:05:06Z"}])
    assert call("stat", path=f"{here}/b").json()["entry"]["modified_at"].startswith("2001-02-03")
    assert call("read", path=f"{here}/c", length=100).text == word * 2
    assert [one["name"] for one in call("list", path=here).json()["entries"]] == ["b", "c"]
    call("remove", path=here, recursive=True)


def use_terminal(sandbox, word):
    command = ["sh", "-c", 'read line; echo "$line $(stty size)"']
    session = open_session(sandbox, "terminal-sessions", command=command, timeout=LIFETIME)
    with socket_of(session) as socket:
        until(socket, "process_started")
        socket.send("resize", cols=100, rows=30)
        socket.write(f"{word}\n".encode())
        assert until(socket, "process_exited")["exit_code"] == 0
    assert f"{word} 30 100".encode() in socket.stdout, socket.stdout


def signal_process(sandbox, _):
    api = sandbox.client.api
    session = open_session(sandbox, "process-sessions", command=["sleep", "inf"], timeout=LIFETIME)
    session.token = granted(api.post(f"{session.path}:renew")).json()["attach"]["token"]
    with api.stream("GET", session.events_path, headers=session.authorization) as response:
        events = sse.events(granted(response))

        def next_of(kind):
            if found := next((event for event in events if event.type == kind), None):
                return found.json
            raise Setback(f"{session.id} has ended before its {kind}")

        next_of("process_started")
        assert session.id in ask(sandbox, "GET", "processes").text
        assert granted(api.get(session.path)).json()["id"] == session.id
        granted(api.post(f"{session.process_path}:signal", json={"signal": signal.SIGTERM}))
        assert next_of("process_exited")["exit_code"] == 128 + signal.SIGTERM
    assert granted(api.get(session.process_path)).json()["exit_code"] == 128 + signal.SIGTERM
    assert ask(sandbox, "GET", "sessions").json()["data"][0]["id"] == session.id
    granted(api.delete(session.path))


def look_around(sandbox, _):
    api = sandbox.client.api
    assert ask(sandbox, "GET", "stats").json()["memory_current"] > 0
    ask(sandbox, "GET", "usage")
    granted(api.get("/v1/usage", params={"sandbox_ids": sandbox.id}))

    policy = granted(api.get(f"{sandbox.path}/network-policy"), 404)
    allowed = [one["domain"] for one in policy.json().get("egress", {}).get("allow", [])]
    assert allowed == ([sandbox.allowed_host] if sandbox.allowed_host else []), policy.text


def use_port_sessions(server, sandbox):
    """For a sandbox whose site runs."""
    web = open_session(sandbox, "port-sessions", port=ports.HTTP, protocol="http")
    assert granted(ports.Way.by_session(server, web).get("/")).json()["target"] == "/"

    echo = open_session(sandbox, "port-sessions", port=ports.PORTS["echo"], protocol="tcp")
    with socket_of(echo) as socket:
        until(socket, "attached")
        socket.connection.send(b"!")
        if (answer := socket.connection.recv(deadline())) != b"!":
            raise Setback(answer)


ALL = {one.__name__: one for one in (change_files, use_terminal, signal_process, look_around)}
