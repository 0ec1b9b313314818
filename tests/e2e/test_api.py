"""The conventions that every route of the native API shares."""

import json
import re
import socket
from contextlib import ExitStack

import pytest

from harness import deadline, expect, wait_until

NIL_UUID = "00000000-0000-0000-0000-000000000000"
MISSING = f"/v1/sandboxes/sbx_{NIL_UUID}"
JSON = {"Content-Type": "application/json"}
BODY_LIMIT = 2 << 20
TENANT_BODIES_LIMIT = 256 << 20


def test_the_key_is_checked_before_the_route(server):
    for client in (server.client(), server.client("e2b_" + "0" * 48)):
        for method, path in [("GET", "/v1/sandboxes"), ("GET", "/nowhere"), ("PUT", MISSING)]:
            reply = client.request(method, path)
            assert expect(reply, 401)["code"] == "unauthorized"
            assert reply.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ([("X-API-KEY", "{}")], 200),
        ([("authorization", "bearer   {}")], 200),
        ([("Authorization", "Basic cHJveHk6cHc="), ("X-API-Key", "{}")], 200),
        ([("Authorization", "{}")], 401),
        ([("Authorization", "Bearer")], 401),
        ([("Authorization", "Bearer {}0")], 401),
        ([("Authorization", "Bearer {}"), ("Authorization", "Bearer other")], 401),
    ],
)
def test_ways_to_send_the_key(server, headers, status):
    headers = [(name, value.format(server.key)) for name, value in headers]
    expect(server.client().get("/v1/templates", headers=headers), status)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"X-Request-Id": "a.B_c:1-2", "X-Correlation-Id": "other"}, r"a\.B_c:1-2"),
        ({"X-Request-Id": "", "X-Correlation-Id": "x" * 128}, "x{128}"),
        ({"X-Request-Id": "x" * 129}, "req_.{36}"),
        ({"X-Request-Id": 'a "b"'}, "req_.{36}"),
        ({}, "req_.{36}"),
    ],
)
def test_a_request_id_is_echoed_or_made(api, headers, expected):
    assert re.fullmatch(expected, api.get("/v1/templates", headers=headers).headers["X-Request-Id"])
    refusal = api.get(MISSING, headers=headers)
    assert re.fullmatch(expected, refusal.headers["X-Request-Id"])
    assert refusal.json()["request_id"] == refusal.headers["X-Request-Id"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/", 404),
        ("GET", "/v1/sandboxes/", 404),
        ("GET", "/apiv1/sandboxes", 404),
        ("GET", MISSING, 404),
        ("DELETE", MISSING, 404),
        ("GET", f"/v1/operations/op_{NIL_UUID}", 404),
        ("GET", "/v1/templates/%ff%0a%22", 404),
        ("GET", "/v1/sandboxes/sbx_1", 400),
        ("GET", "/v1/sandboxes/%ff%2f..", 400),
        ("GET", f"/v1/operations/sbx_{NIL_UUID}", 400),
        ("POST", MISSING, 400),
        ("POST", f"{MISSING}:delete", 400),
        ("POST", f"{MISSING}:frobnicate", 400),
        ("GET", "/v1/sandboxes?limit=65536", 400),
        ("GET", "/v1/sandboxes?limit=-1", 400),
        ("GET", "/v1/sandboxes?cursor=pc1_a.b", 400),
    ],
)
def test_requests_that_lead_nowhere(api, method, path, status):
    error = expect(api.request(method, path), status)
    assert error["code"] == {400: "invalid_request", 404: "not_found"}[status]
    assert not error["retryable"]


def test_a_wrong_method_is_told_the_right_ones(api):
    reply = api.put(MISSING)
    assert expect(reply, 405)["code"] == "invalid_request"
    assert set(reply.headers["Allow"].split(", ")) == {"GET", "HEAD", "PATCH", "DELETE"}


def test_head_and_the_api_prefix_mirror_get(api):
    plain, head = api.get("/v1/templates"), api.head("/v1/templates")
    assert (head.status_code, head.content) == (200, b"")
    assert head.headers["Content-Length"] == str(len(plain.content))
    assert expect(api.get("/api/v1/templates")) == plain.json()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "empty"),
        (b'{\n"template": }', 400, "line 2"),
        (b'{"template":"base"} {}', 400, "not valid JSON"),
        (b'{"template":"a","template":"b"}', 400, "duplicate"),
        (b'{"template":"\xff"}', 400, "not valid JSON"),
        (b'{"template":"base\\u0000"}', 400, "NUL"),
        (b'{"metadata":{"a":9223372036854775808}}', 400, "too big"),
        pytest.param(b'{"a":' + b"[" * 500_000 + b"]" * 500_000 + b"}", 400, "nested", id="deep"),
        pytest.param(b'{"a":[' + b"{}," * 600_000 + b"0]}", 400, "values", id="wide"),
        pytest.param(b"{}".ljust(BODY_LIMIT), 422, "required", id="at the limit"),
        pytest.param(b"{}".ljust(BODY_LIMIT + 1), 413, "larger", id="past the limit"),
        (b'["base"]', 422, "object"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(api, body, status, cause):
    error = expect(api.post("/v1/sandboxes", content=body, headers=JSON), status)
    assert error["code"] == "invalid_request"
    assert cause in error["message"]


def test_a_chunked_body_has_the_same_limit(api):
    chunks = iter([b"{}", b" " * BODY_LIMIT])
    expect(api.post("/v1/sandboxes", content=chunks, headers=JSON), 413)


def test_one_tenants_unfinished_bodies_are_bounded_and_hold_up_nobody_else(server, api):
    greedy = server.tenant("greedy")
    head = (
        f"POST /v1/sandboxes HTTP/1.1\r\nHost: airlock\r\nX-API-Key: {greedy.key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {BODY_LIMIT}\r\n"
        "Expect: 100-continue\r\n\r\n"
    )
    with ExitStack() as connections:
        for _ in range(TENANT_BODIES_LIMIT // BODY_LIMIT):
            address = (api.base_url.host, api.base_url.port)
            connection = connections.enter_context(socket.create_connection(address, deadline()))
            connection.sendall(head.encode())
            assert connection.recv(100).startswith(b"HTTP/1.1 100 ")

        reply = greedy.post("/v1/sandboxes", json={})
        error = expect(reply, 429)
        assert (error["code"], error["retryable"]) == ("rate_limited", True)
        assert int(reply.headers["Retry-After"]) >= 1
        expect(api.post("/v1/sandboxes", json={}), 422)
    wait_until(lambda: greedy.post("/v1/sandboxes", json={}).status_code == 422)


@pytest.mark.parametrize(
    "headers",
    [{}, {"Content-Type": "application/x-www-form-urlencoded"}, {**JSON, "Content-Encoding": "br"}],
)
def test_a_body_must_say_that_it_is_json(api, headers):
    expect(api.post("/v1/sandboxes", content=b"{}", headers=headers), 415)


def test_json_as_a_windows_editor_saves_it(api, sandbox):
    text = json.dumps({"metadata": {"saved": "é"}}, indent="\t", ensure_ascii=False)
    api.operate(
        "PATCH",
        sandbox.path,
        content=text.replace("\n", "\r\n").encode("utf-8-sig"),
        headers={"content-type": "Application/JSON; charset=UTF-8"},
    )
    assert sandbox.get()["metadata"] == {"saved": "é"}
    api.operate("PATCH", sandbox.path, json={"metadata": {}})


def test_templates_are_listed_and_found_by_alias(api, sandbox):
    base = expect(api.get("/v1/templates/base"))
    assert base in api.pages("/v1/templates", limit=1)
    assert expect(api.get("/v1/templates/seed")) == base

    (variant,) = base["variants"]
    assert variant["content_hash"] == sandbox.get()["template_digest"]
    assert variant["has_base_snapshot"]
    assert (1, 1024) in [(each["vcpu"], each["memory_mib"]) for each in variant["snapshots"]]
