"""MCP's messages as they are on the wire, for what the SDK cannot say. No sandbox is made."""

import json

import pytest

from harness import sdk

VERSION = "2026-07-28"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
META = {VERSION_KEY: VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
LIST = {"name": "list_sandboxes"}


def request(method, request_id=7, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def head(method="tools/call", name="list_sandboxes", version=VERSION):
    fields = {"MCP-Protocol-Version": version, "Mcp-Method": method, "Mcp-Name": name}
    return {field: value for field, value in fields.items() if value}


@pytest.fixture(scope="module")
def http(server):
    with sdk.plain_client(server, {"Authorization": f"Bearer {server.key}"}) as client:
        yield client


@pytest.mark.parametrize(
    "message, fields, status, code",
    [
        (request("tools/call", **LIST, _meta=META), head(), 200, None),
        (request("tools/call", **LIST), {}, 200, None),
        (request("ping"), head(version="2025-06-18"), 200, None),
        (
            request("tools/call", **LIST, _meta=META),
            head(name="=?base64?bGlzdF9zYW5kYm94ZXM=?="),
            200,
            None,
        ),
        (request("tools/call", **LIST, _meta=META), head(name="read_file"), 400, -32020),
        (request("tools/call", **LIST, _meta=META), head(method=None), 400, -32020),
        (request("tools/call", **LIST, _meta=META), head(version="2025-11-25"), 400, -32020),
        (request("tools/call", **LIST), head(), 400, -32602),
        (request("tools/call", **LIST, _meta={VERSION_KEY: VERSION}), head(), 400, -32602),
        (request("tools/call", name="other", _meta=META), head(name="other"), 400, -32602),
        (request("tools/call", name="other"), {}, 200, -32602),
        (request("tools/call", **LIST, arguments=[]), {}, 200, -32602),
        (request("tools/call", **LIST, arguments={"a": "\0"}), {}, 400, -32600),
        (request("prompts/list", _meta=META), head("prompts/list"), 404, -32601),
        (request("prompts/list"), {}, 200, -32601),
        (request("ping"), head(version="1999-01-01"), 400, -32022),
        ({"id": 7, "method": "ping"}, {}, 400, -32600),
    ],
)
def test_requests_get_the_status_and_code_of_their_era(http, message, fields, status, code):
    reply = http.post("/mcp", json=message, headers=fields)
    assert (reply.status_code, reply.json().get("error", {}).get("code")) == (status, code)
    assert reply.json()["id"] == 7


def test_versions_are_negotiated(http):
    def agreed(wanted):
        reply = http.post("/mcp", json=request("initialize", protocolVersion=wanted))
        return reply.json()["result"]["protocolVersion"]

    assert [agreed("2024-11-05"), agreed("2999-01-01")] == ["2024-11-05", "2025-11-25"]
    later = request("server/discover", _meta={**META, VERSION_KEY: "2999-01-01"})
    reply = http.post("/mcp", json=later, headers=head("server/discover", None, "2999-01-01"))
    error = reply.json()["error"]
    assert (reply.status_code, error["code"]) == (400, -32022)
    assert (error["data"]["requested"], error["data"]["supported"][0]) == ("2999-01-01", VERSION)


def test_the_endpoint_wants_a_key_a_post_and_no_browser(server, http):
    ping = request("ping")
    with sdk.plain_client(server, {}) as keyless:
        for path in ("/mcp", "/mcp/bridge/v1"):
            reply = keyless.post(path, json=ping)
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert http.post("/mcp", json=ping, headers={"Origin": server.url}).status_code == 403
    assert [http.get("/mcp").status_code, http.delete("/mcp").status_code] == [405, 405]
    noted = http.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (noted.status_code, noted.content) == (202, b"")


def test_a_message_cannot_bring_its_own_profile(cli, http):
    wider = {"network_policy": {"egress": {"default_action": "allow"}}}
    message = {**request("tools/list", profile=wider), "profile": wider}
    assert "has no network" in http.post("/mcp", json=message).text
    assert "has no network" in cli.output("mcp", input=json.dumps(message).encode())


def test_the_bridge_takes_lines_as_they_come(cli):
    lines = [
        "\ufeff" + json.dumps(request("ping", "marked")) + "\r",
        " \r",
        "{oops",
        json.dumps([request("ping")]),
        json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json.dumps(request("ping", "long", padding="x" * (9 << 20))),
        "x" * (33 << 20),
        json.dumps(request("ping", "unended")),
    ]
    answers = map(json.loads, cli.output("mcp", input="\n".join(lines).encode()).splitlines())
    assert sorted(
        (answer["id"] or "", answer.get("error", {}).get("code")) for answer in answers
    ) == [
        ("", -32700),
        ("", -32600),
        ("", -32600),
        ("long", -32600),
        ("marked", None),
        ("unended", None),
    ]


def test_the_bridge_passes_a_refused_key_on(cli):
    stranger = cli.having(AIRLOCK_API_KEY="e2b_00")
    answer = json.loads(stranger.output("mcp", input=json.dumps(request("ping")).encode()))
    assert answer["id"] == 7
    assert "key" in answer["error"]["message"]


@pytest.mark.parametrize(
    "option, value, problem",
    [
        ("allow", "a.example.com,b.example.com", "an --allow of its own"),
        ("policy", "/nowhere.json", "/nowhere.json"),
        ("template", "a b", "no name of a template"),
        ("secret", "1X=demo", "1X"),
        ("memory", "1m", "must be from 512"),
        ("idle-timeout", "never", "must be a positive number"),
        ("max-sandboxes", "0", "must be from 1"),
    ],
)
def test_bad_options_are_refused_at_the_start(cli, tmp_path, option, value, problem):
    for words in (["mcp", f"--{option}"], ["serve", "--data-dir", tmp_path, f"--mcp-{option}"]):
        done = cli(*words, value)
        assert done.returncode != 0
        assert problem in done.stderr.decode()


def test_a_bad_option_in_the_config_file_is_named_by_its_line(cli, tmp_path):
    path = tmp_path / "airlock.conf"
    path.write_text("mcp-allow = a.example.com\nmcp-allow = .example.com\nmcp-vcpu = 2\n")
    assert f"{path}:2: mcp-allow: " in cli.complaint(2, "serve", "--check", "--config", path)
