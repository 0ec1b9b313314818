"""What the SDKs cannot say or do not show: Connect's framing, tags, and bad requests."""

import base64
import json
import struct
from contextlib import ExitStack, contextmanager

import pytest

from harness import Sandbox, sdk

SERVICE = "/process.Process"
STREAM_TYPE = {"Content-Type": "application/connect+json"}
END_OF_STREAM = 2
ATTACHED_STREAMS_MAX = 240
MESSAGE_MAX = 16 << 20
SLEEP = {"cmd": "sleep", "args": ["300"]}


def envelope(message, flags=0):
    text = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def frames(response):
    """Each event, and last what the end of the stream holds."""
    pending = b""
    for piece in response.iter_bytes():
        pending += piece
        while len(pending) >= 5 and len(pending) >= (end := 5 + int.from_bytes(pending[1:5])):
            message = json.loads(pending[5:end])
            yield message if pending[0] == END_OF_STREAM else message["event"]
            pending = pending[end:]
    assert not pending


@contextmanager
def stream(envd, method, request, headers=None):
    body = request if isinstance(request, bytes) else envelope(request)
    fields = STREAM_TYPE | (headers or {})
    with envd.stream("POST", f"{SERVICE}/{method}", content=body, headers=fields) as response:
        assert response.status_code == 200
        assert response.headers["Content-Type"] == STREAM_TYPE["Content-Type"]
        yield frames(response)


def call(envd, method, **request):
    response = envd.post(f"{SERVICE}/{method}", json=request)
    return response.status_code, response.json()


def test_a_tag_names_a_process(api, sbx, envd):
    tagged = {"tag": "my job"}
    with stream(envd, "Start", {"process": {"cmd": "cat"}, **tagged}) as events:
        pid = next(events)["start"]["pid"]
    config = {"cmd": "cat", "args": [], "envs": {}}
    assert {"pid": pid, "config": config, **tagged} in call(envd, "List")[1]["processes"]
    native = api.pages(Sandbox(api, sdk.native_id(sbx.sandbox_id)).path + "/processes")
    assert (pid, "my job") in [(process["pid"], process["tag"]) for process in native]

    with stream(envd, "Connect", {"process": tagged}) as events:
        assert next(events) == {"start": {"pid": pid}}
        data = base64.b64encode(b"\xe2").decode()
        assert call(envd, "SendInput", process=tagged, input={"stdin": data}) == (200, {})
        assert next(events) == {"data": {"stdout": data}}
        assert call(envd, "SendSignal", process=tagged, signal="SIGNAL_SIGTERM") == (200, {})
        words = "signal: terminated"
        end = {"exitCode": -1, "exited": False, "status": words, "error": words}
        assert list(events) == [{"end": end}, {}]
    status, failure = call(envd, "SendSignal", process=tagged, signal=9)
    assert (status, failure["code"]) == (404, "not_found")


def test_a_silent_stream_is_kept_alive_until_its_deadline(envd):
    headers = {"Keepalive-Ping-Interval": "1", "Connect-Timeout-Ms": "1"}
    with stream(envd, "Start", {"process": SLEEP}, headers) as events:
        assert list(events)[-1]["error"]["code"] == "deadline_exceeded"

    del headers["Connect-Timeout-Ms"]
    with stream(envd, "Start", {"process": {"cmd": "cat"}}, headers) as events:
        process = next(events)["start"]
        assert next(events) == {"keepalive": {}}
        call(envd, "CloseStdin", process=process)
        end = {"exitCode": 0, "exited": True, "status": "exit status 0"}
        assert list(events)[-2:] == [{"end": end}, {}]


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"", {}, "too short"),
        (envelope({}, flags=1), {}, "compressed"),
        (envelope({}, flags=END_OF_STREAM), {}, "does not start"),
        (envelope({})[:-1], {}, "too short"),
        (envelope({}) * 2, {}, "one message"),
        ([], {}, "JSON object"),
        ({}, {}, "`process.cmd` is required"),
        ({"process": {"cmd": "true", "args": [1]}}, {}, "`process.args`"),
        ({"process": {"cmd": "true", "args": ["a\0b"]}}, {}, "NUL"),
        ({"process": {"cmd": "true", "envs": {"a=b": ""}}}, {}, "`process.envs`"),
        ({"process": {"cmd": "true", "args": ["x" * 600_000]}}, {}, "exceed"),
        ({"process": SLEEP, "pty": {"size": {"cols": 65536}}}, {}, "`pty.size.cols`"),
        ({"process": SLEEP, "tag": "t" * 257}, {}, "`tag`"),
        ({"process": SLEEP}, {"Connect-Timeout-Ms": "-1"}, "Connect-Timeout-Ms"),
        ({"process": SLEEP}, {"Keepalive-Ping-Interval": "0"}, "Keepalive-Ping-Interval"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_start_is_refused_in_the_last_frame(envd, body, headers, cause):
    with stream(envd, "Start", body, headers) as events:
        [last] = events
    assert last["error"]["code"] == "invalid_argument"
    assert cause in last["error"]["message"]


def test_bad_unary_calls(envd):
    pid = {"pid": 1}
    for method, request, status, code in [
        ("SendSignal", {"process": pid, "signal": "SIGNAL_SIGKILL"}, 404, "not_found"),
        ("SendSignal", {"process": pid, "signal": "SIGNAL_UNSPECIFIED"}, 400, "invalid_argument"),
        ("SendInput", {"process": pid, "input": {"stdin": "!"}}, 400, "invalid_argument"),
        ("SendInput", {"process": pid}, 400, "invalid_argument"),
        ("CloseStdin", {"process": {"pid": 1, "tag": "t"}}, 400, "invalid_argument"),
        ("Update", {"process": pid}, 400, "invalid_argument"),
        ("Reboot", {}, 501, "unimplemented"),
    ]:
        answered, failure = call(envd, method, **request)
        assert (answered, failure["code"]) == (status, code), request

    with stream(envd, "Follow", {}) as events:
        assert next(events)["error"]["code"] == "unimplemented"
    binary = envd.post(f"{SERVICE}/List", headers={"Content-Type": "application/proto"})
    assert binary.status_code == 415
    assert "JSON" in binary.json()["message"]


def test_a_bad_stream_of_input_is_refused_in_the_last_frame(sbx, envd):
    cat = sbx.commands.run("cat", background=True, stdin=True)
    start = envelope({"start": {"process": {"pid": cat.pid}}})
    stdin, pty = (envelope({"data": {"input": {kind: ""}}}) for kind in ("stdin", "pty"))
    for body, cause in [
        (b"", "without a `start`"),
        (stdin, "before any `data`"),
        (start * 2, "one `start`"),
        (start + envelope({}), "exactly one of"),
        (start + stdin + pty, "cannot mix"),
        (start + stdin[:-1], "in the middle"),
        (start + struct.pack(">BI", 0, MESSAGE_MAX + 1), "larger than"),
    ]:
        with stream(envd, "StreamInput", body) as events:
            [last] = events
        assert last["error"]["code"] == "invalid_argument"
        assert cause in last["error"]["message"]

    text = envelope({"data": {"input": {"stdin": base64.b64encode(b"whole").decode()}}})
    good = start + envelope({"keepalive": {}}) + text
    pieces = (bytes([byte]) for byte in good)
    reply = envd.post(f"{SERVICE}/StreamInput", content=pieces, headers=STREAM_TYPE)
    assert reply.content == envelope({}) + envelope({}, END_OF_STREAM)
    cat.close_stdin()
    assert cat.wait().stdout == "whole"


def test_only_health_needs_no_token(envd):
    wrong = {"X-Access-Token": "0" * 64}
    assert envd.get("/health", headers=wrong).status_code == 204
    assert envd.get("/envs", headers=wrong).status_code == 401
    assert envd.post(f"{SERVICE}/List", json={}, headers=wrong).status_code == 401
    for refusal in (envd.get("/metrics"), envd.post("/init", json={})):
        assert refusal.status_code == 501
        assert "not supported" in refusal.json()["message"]


def test_streams_cannot_crowd_out_a_kill(server, make_sbx):
    with ExitStack() as held:
        envd = held.enter_context(sdk.envd_client(server, make_sbx()))
        with stream(envd, "Start", {"process": SLEEP}) as events:
            request = {"process": next(events)["start"]}
            followers = []
            # One client's pool holds only 100 connections.
            for count in range(ATTACHED_STREAMS_MAX - 1):
                if count % 100 == 0:
                    client = held.enter_context(sdk.plain_client(server, envd.headers))
                followers.append(held.enter_context(stream(client, "Connect", request)))
            with stream(envd, "Connect", request) as refused:
                assert next(refused)["error"]["code"] == "resource_exhausted"
            assert call(envd, "SendSignal", **request, signal="SIGNAL_SIGKILL") == (200, {})
        assert {list(events)[1]["end"]["status"] for events in followers} == {"signal: killed"}


@pytest.mark.guest_only
def test_long_commands_take_a_bounded_share_of_the_guest(server, make_sbx):
    long_sleep = {"process": {**SLEEP, "envs": dict.fromkeys("ABCD", "x" * 125_000)}}

    def start():
        with stream(envd, "Start", long_sleep) as events:
            return next(events)

    with sdk.envd_client(server, make_sbx()) as envd:
        started = [start()["start"] for _ in range(16)]
        assert start()["error"]["code"] == "resource_exhausted"
        call(envd, "SendSignal", process=started[0], signal="SIGNAL_SIGKILL")
        started.append(start()["start"])
        listed = call(envd, "List")[1]["processes"]
    assert listed == [{**process, "config": long_sleep["process"]} for process in started[1:]]
