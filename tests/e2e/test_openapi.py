"""The OpenAPI document. tests/unit/test_api_routes.c holds its routes against the server's."""

import re

import httpx
import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

from harness import contract, expect

NIL_UUID = "00000000-0000-0000-0000-000000000000"


@pytest.fixture(scope="module")
def served(server):
    return expect(server.client().get("/openapi.json"))


def test_the_document_is_valid(served):
    OpenAPIV31SpecValidator(served).validate()


def test_the_served_document_is_the_one_that_replies_are_held_against(served):
    source = contract.document()
    assert served == {**source, "info": {**source["info"], "version": served["info"]["version"]}}


def test_every_discovery_path_serves_it(server, served):
    for prefix in ("", "/api"):
        assert expect(server.client().get(f"{prefix}/openapi-m1.json")) == served
        assert expect(server.api.get(f"{prefix}/openapi-full.json")) == served


def test_a_route_without_credentials_answers_only_if_the_document_says_so(server):
    stranger = server.client()
    for method, template, operation in contract.operations():
        path = re.sub(r"{\w+}", f"proc_{NIL_UUID}", template)
        status = stranger.request(method, path).status_code
        if operation.get("security") == []:
            assert status == 200, template
        elif "security" not in operation:
            assert status == 401, template
        else:  # a session's token, whose routes may object to something else first
            assert status in (400, 401), template


def test_a_route_lists_the_refusals_that_its_inputs_bring():
    for _, template, operation in contract.operations():
        if "application/json" in operation.get("requestBody", {}).get("content", {}):
            assert "422" in operation["responses"], template
        if {"$ref": "#/components/parameters/IdempotencyKey"} in operation.get("parameters", []):
            assert "409" in operation["responses"], template


def test_a_stream_is_described_by_its_events():
    for _, template, operation in contract.operations():
        for response in operation["responses"].values():
            if stream := response.get("content", {}).get("text/event-stream"):
                assert (
                    "contentSchema" in contract.resolve(stream["schema"])["properties"]["data"]
                ), template


def creating(**fields):
    return "POST", "/v1/sandboxes", {"template": "base", **fields}


def allowing(selector):
    return creating(network_policy={"egress": {"default_action": "deny", "allow": [selector]}})


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        creating(template=""),
        creating(template=".."),
        creating(secrets={"not a name": "demo"}),
        creating(auto_lifecycle={"condition_sets": {"other": {}}}),
        allowing({}),
        allowing({"domain": "example"}),
        allowing({"wildcard_domain": "example.com"}),
        allowing({"domain": "example.com", "ip": "203.0.113.9"}),
        allowing({"domain": "example.com", "port": 443}),
        allowing({"domain": "example.com", "methods": ["*"]}),
        allowing({"domain": "example.com", "path_prefix": "v1"}),
        ("PATCH", "{}", {"network_policy": {"mode": "set"}}),
        ("PATCH", "{}", {"auto_lifecycle": {"mode": "inherit_template_default", "policy": {}}}),
        ("POST", "{}/commands", {"command": ["true"], "env": {"1": ""}}),
        ("POST", "{}/commands", {"command": ["true"], "timeout": "0s"}),
        ("POST", "{}:fork", {"count": "1"}),
        ("POST", "/v1/builds", {"name": "sourceless"}),
    ],
)
def test_the_document_refuses_what_the_server_calls_a_misfit(api, sandbox, method, path, body):
    path = path.format(sandbox.path)
    expect(api.request(method, path, json=body), 422)
    assert not contract.admits(contract.find_operation(method, path), body)


@pytest.mark.parametrize(
    ("path", "status", "body"),
    [
        ("/healthz", 200, {}),
        ("/healthz", 200, {"status": 1}),
        ("/healthz", 200, {"status": "ok", "undescribed": 1}),
        ("/healthz", 201, {"status": "ok"}),
        ("/healthz", 500, {"code": "internal"}),
        ("/undescribed", 200, {"status": "ok"}),
    ],
)
def test_a_reply_that_strays_is_caught(path, status, body):
    request = httpx.Request("GET", f"http://example.com{path}")
    reply = httpx.Response(status, json=body, headers={"X-Request-Id": "1"}, request=request)
    with pytest.raises(AssertionError, match="OpenAPI document"):
        contract.check_reply(reply)
