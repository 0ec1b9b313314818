"""Sandboxes and their operations, idempotency and paging."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harness import RUNTIME, Result, Sandbox, deadline, expect, host, sse, wait_until

BASE = {"template": "base"}
WAIT = {"Prefer": "wait=120"}


def ids(client, **query):
    return [listed["id"] for listed in client.pages("/v1/sandboxes", **query)]


def test_a_sandbox_from_create_to_delete(tenant):
    metadata = {"text": 'é "<b>\n', "number": -(2**63), "flag": False}
    request = {
        **BASE,
        "name": "'; DROP TABLE sandboxes; --",
        "env": {"TOKEN": "never echoed"},
        "metadata": metadata,
        "resources": {"vcpu": 1, "disk_mib": None},
        "auto_lifecycle": {},
        "a_field_from_the_future": [1],
    }
    accepted = expect(tenant.post("/v1/sandboxes", json=request, headers=WAIT), 202)
    sandbox, created = Sandbox(tenant, accepted["sandbox_id"]), accepted["operation"]
    assert created == expect(tenant.get(f"/v1/operations/{accepted['operation_id']}"))
    assert (created["kind"], created["state"]) == ("create_sandbox", "succeeded")
    assert (created["target_id"], created["result"]["state"]) == (sandbox.id, "running")
    assert created["created_at"] <= created["started_at"] <= created["completed_at"]

    shown = sandbox.get()
    assert tenant.pages("/v1/sandboxes") == [shown]
    assert expect(tenant.get(f"/v1/sandboxes/sbx_{sandbox.id[4:].upper()}")) == shown
    assert (shown["state"], shown["runtime"], shown["template"]) == ("running", RUNTIME, "base")
    assert (shown["name"], shown["metadata"]) == (request["name"], metadata)
    assert shown["resources"] == {"vcpu": 1, "memory_mib": None, "disk_mib": None}
    assert shown["effective_resources"] == {"vcpu": 1, "memory_mib": 1024, "disk_mib": 8192}
    assert [each["status"] for each in shown["conditions"]] == ["true", "true"]
    assert "never echoed" not in json.dumps(shown)
    assert sandbox.sh("echo $TOKEN") == "never echoed"

    deleted = sandbox.delete()
    assert (deleted["result"]["action"], deleted["result"]["state"]) == ("delete", "deleted")
    expect(tenant.get(sandbox.path), 404)
    expect(tenant.delete(sandbox.path), 404)
    assert ids(tenant) == []
    assert expect(tenant.get(f"/v1/operations/{created['id']}")) == created


def test_an_update_changes_only_what_it_names(tenant):
    sandbox = Sandbox.create(tenant, metadata={"a": 1, "b": 2})
    before = sandbox.get()

    tenant.operate("PATCH", sandbox.path, json={"metadata": {"c": "3"}})
    tenant.operate("PATCH", sandbox.path, json={"resources": {"memory_mib": 2048}})
    expect(tenant.patch(sandbox.path, json={"metadata": {}, "resources": {"disk_mib": 100}}), 400)

    after = sandbox.get()
    assert after == {
        **before,
        "metadata": {"c": "3"},
        "resources": {"vcpu": None, "memory_mib": 2048, "disk_mib": None},
        "updated_at": after["updated_at"],
    }


@pytest.mark.parametrize(
    ("fields", "status", "field"),
    [
        ({"template": None}, 422, "template"),
        ({"template": 1}, 422, "template"),
        ({"template": "../base"}, 422, "template"),
        ({"template": "base@sha256:abc"}, 422, "template"),
        ({"runtime": "docker"}, 422, "runtime"),
        ({"runtime": "gvisor"}, 400, "runtime"),
        ({"name": "é" * 129}, 400, "name"),
        ({"name": "a\0b"}, 400, "name"),
        ({"env": ["A=1"]}, 422, "env"),
        ({"env": {"A": 1}}, 422, "env"),
        ({"env": {"A=B": ""}}, 400, "env"),
        ({"env": {"A": "\0"}}, 400, "env"),
        ({"env": {"A" * 129: ""}}, 400, "env"),
        ({"env": {"A": "x" * 8193}}, 400, "env"),
        ({"env": {f"A{n}": "" for n in range(257)}}, 400, "env"),
        ({"env": {f"A{n}": "x" * 8192 for n in range(8)}}, 400, "env"),
        ({"metadata": {"a": 1.5}}, 422, "metadata"),
        ({"metadata": {"a": "x" * 1025}}, 400, "metadata"),
        ({"metadata": {str(n): n for n in range(65)}}, 400, "metadata"),
        ({"metadata": {str(n): "x" * 1024 for n in range(16)}}, 400, "metadata"),
        ({"resources": 2}, 422, "resources.vcpu"),
        ({"resources": {"vcpu": "2"}}, 422, "resources.vcpu"),
        ({"resources": {"vcpu": 0}}, 400, "resources.vcpu"),
        ({"resources": {"vcpu": 2**32 + 1}}, 400, "resources.vcpu"),
        ({"resources": {"memory_mib": 511}}, 400, "resources.memory_mib"),
        ({"resources": {"disk_mib": 131073}}, 400, "resources.disk_mib"),
        ({"network_policy": {"egress": {"default_action": "open"}}}, 422, "network_policy"),
        ({"secrets": {"TOKEN": "github"}}, 400, "secrets"),
        ({"idle_timeout": "1.5s"}, 422, "idle_timeout"),
        ({"idle_action": "delete"}, 400, "idle_action"),
        ({"auto_lifecycle": {"wake": {"on": ["noise"]}}}, 422, "auto_lifecycle"),
    ],
)
def test_a_bad_create_names_its_field_and_makes_nothing(api, fields, status, field):
    before = ids(api)
    error = expect(api.post("/v1/sandboxes", json={**BASE, **fields}), status)
    assert error["details"] == [{"key": "field", "value": field}]
    assert field in error["message"]
    assert ids(api) == before


@pytest.mark.parametrize(
    ("template", "code"),
    [
        ("nothing", "not_found"),
        ("base:nothing", "failed_precondition"),
        ("base@sha256:" + "0" * 64, "failed_precondition"),
    ],
)
def test_an_unknown_template_fails_the_operation(tenant, template, code):
    accepted = expect(tenant.post("/v1/sandboxes", json={"template": template}, headers=WAIT), 202)
    operation = accepted["operation"]
    assert (operation["state"], operation["terminal_error_code"]) == ("failed", code)
    assert template[:4] in operation["terminal_error"]["message"]
    assert operation["result"] is None
    assert ids(tenant) == []


def test_a_delete_may_follow_its_create_at_once(tenant):
    accepted = expect(tenant.post("/v1/sandboxes", json=BASE), 202)
    Sandbox(tenant, accepted["sandbox_id"]).delete()
    assert tenant.finished(accepted["operation_id"])["state"] in ("succeeded", "canceled")
    assert ids(tenant) == []


def no_vm_can_start(server):
    (launcher,) = host.children(server.pid)
    return host.stopped(launcher)


def test_a_wait_that_ends_early_loses_nothing(make_server):
    server = make_server()
    api = server.api
    with no_vm_can_start(server):
        accepted = expect(api.post("/v1/sandboxes", json=BASE, headers={"Prefer": "wait=1"}), 202)
        assert "operation" not in accepted
        path = f"/v1/operations/{accepted['operation_id']}"
        with pytest.raises(httpx.ReadTimeout):
            api.get(path, headers=WAIT, timeout=httpx.Timeout(None, read=0.2))
        assert expect(api.get(path))["state"] == "running"
        assert Sandbox(api, accepted["sandbox_id"]).get()["conditions"][0]["status"] == "false"
    assert expect(api.get(path, headers=WAIT))["state"] == "succeeded"

    with ThreadPoolExecutor(1) as thread, no_vm_can_start(server):
        waiting = thread.submit(api.post, "/v1/sandboxes", json=BASE, headers=WAIT)
        wait_until(lambda: len(ids(api)) == 2)
        server.process.terminate()
        accepted = expect(waiting.result(), 202)
    server.process.wait(deadline())
    assert server.restart().api.finished(accepted["operation_id"])["kind"] == "create_sandbox"


def test_a_repeated_request_gets_the_first_result(server, tenant):
    key = {"Idempotency-Key": "one key, for every route", **WAIT}
    first = expect(tenant.post("/v1/sandboxes", json={**BASE, "name": "a"}, headers=key), 202)
    path = f"/v1/sandboxes/{first['sandbox_id']}"

    respelt = b'{ "name": "\\u0061",\n "env": null, "template": "base" }'
    headers = {**key, "Content-Type": "application/json"}
    assert expect(tenant.post("/api/v1/sandboxes", content=respelt, headers=headers), 202) == first
    clash = expect(tenant.post("/v1/sandboxes", json={**BASE, "name": "b"}, headers=key), 409)
    assert clash["code"] == "idempotency_conflict"
    assert ids(tenant) == [first["sandbox_id"]]

    neighbour = server.tenant("idempotent-neighbour")
    theirs = neighbour.post("/v1/sandboxes", json={"template": "nothing"}, headers=key)
    assert expect(theirs, 202)["operation_id"] != first["operation_id"]

    updated = expect(tenant.patch(path, json={"metadata": {"n": 1}}, headers=key), 202)
    tenant.operate("PATCH", path, json={"metadata": {"n": 2}})
    assert expect(tenant.patch(path, json={"metadata": {"n": 1}}, headers=key), 202) == updated
    assert expect(tenant.get(path))["metadata"] == {"n": 2}

    deleted = expect(tenant.delete(path, headers=key), 202)
    expect(tenant.get(path), 404)
    assert expect(tenant.delete(path, headers=key), 202) == deleted
    expect(tenant.delete(f"/v1/sandboxes/sbx_{uuid.uuid4()}", headers=key), 409)


def test_concurrent_duplicates_make_one_sandbox(tenant):
    def create(_):
        headers = {"Idempotency-Key": "x" * 1024, **WAIT}
        return expect(tenant.post("/v1/sandboxes", json=BASE, headers=headers), 202)

    with ThreadPoolExecutor(8) as threads:
        first, *others = threads.map(create, range(8))
    assert first["operation"]["state"] == "succeeded"
    assert others == [first] * 7
    assert ids(tenant) == [first["sandbox_id"]]


@pytest.mark.parametrize("key", [b"", b"x" * 1025, "é".encode()], ids=["empty", "long", "UTF-8"])
def test_a_malformed_idempotency_key_is_refused(api, key):
    error = expect(api.post("/v1/sandboxes", json=BASE, headers={"Idempotency-Key": key}), 400)
    assert "Idempotency-Key" in error["message"]


def test_pages_survive_changes_between_them(tenant):
    oldest, middle, newest = (Sandbox.create(tenant) for _ in range(3))
    for limit in (0, 1, 2, 3, 65535):
        assert ids(tenant, limit=limit) == [newest.id, middle.id, oldest.id]
    assert expect(tenant.get("/v1/sandboxes?limit=3"))["next_cursor"] is None

    cursor = expect(tenant.get("/v1/sandboxes?limit=1"))["next_cursor"]
    newest.delete()
    Sandbox.create(tenant)
    assert ids(tenant, cursor=cursor) == [middle.id, oldest.id]
    expect(tenant.get("/v1/templates", params={"cursor": cursor}), 400)


def test_the_steps_of_spaces_first_example(server, tenant):
    def key():
        return {"Idempotency-Key": f"first-sandbox-{uuid.uuid4().hex}"}

    request = {"template": "seed:latest", "runtime": "fc"}
    created = tenant.succeeded(tenant.post("/v1/sandboxes", json=request, headers=key()))
    path = f"/v1/sandboxes/{created['target_id']}"
    wait_until(lambda: expect(tenant.get(path))["state"] == "running")
    assert expect(tenant.get(f"{path}/processes?limit=1"))["data"] == []

    request = {"command": ["sh", "-c", 'printf "Hello\\n"'], "timeout": "30s"}
    command = expect(tenant.post(f"{path}/commands", json=request, headers=key()), 201)
    events_url = command["attach"]["events_url"]
    assert events_url == f"/v1/sessions/{command['session_id']}/events"
    data_plane = server.client(command["attach"]["token"])
    with data_plane.stream("GET", events_url, headers={"Accept": "text/event-stream"}) as reply:
        assert Result.collect(sse.events(reply)) == Result(b"Hello\n", b"", 0, "exited")
    expect(data_plane.get(path), 401)

    assert ids(tenant, limit=10) == [created["target_id"]]
    tenant.succeeded(tenant.delete(path, headers=key()))
