"""Keys, the walls between tenants, and quotas."""

import re
import stat
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sandbox, contract, expect

BASE = {"template": "base"}
NO_LIMITS = dict.fromkeys(("sandboxes", "vcpu", "memory_mib", "disk_mib"))
# Every route of a sandbox accepts it, since each ignores the fields of the others.
ANY_BODY = {
    **dict.fromkeys(("path", "old_path", "new_path", "target"), "a"),
    "command": ["true"],
    "signal": 9,
    "length": 1,
    "data_base64": "",
    "entries": [{"path": "a", "data_base64": ""}],
}


@pytest.fixture(scope="module")
def private(make_module_server):
    return make_module_server("--quota-sandboxes", "1", "--quota-vcpu", "4")


def create_key(api, tenant, **fields):
    return expect(api.post("/v1/keys", json={"tenant": tenant, **fields}), 201)


def status_with(server, key):
    return server.client(key).get("/v1/sandboxes").status_code


def test_the_first_key_is_private_and_an_admins(private):
    path = private.data_dir / "admin.key"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert re.fullmatch("e2b_[0-9a-f]{48}\n", path.read_text())
    (first,) = private.api.pages("/v1/keys", tenant="default")
    assert first["admin"]
    assert private.key.startswith(first["hint"])
    expect(private.api.delete(f"/v1/keys/{first['id']}"), 409)
    assert status_with(private, private.key) == 200


def test_a_key_is_shown_once_and_stored_nowhere(private):
    created = create_key(private.api, "hashed", name="ci")
    key = created.pop("key")
    assert status_with(private, key) == 200
    assert private.api.pages("/v1/keys", tenant="hashed") == [created]

    files = [private.log_path, *(path for path in private.data_dir.iterdir() if path.is_file())]
    stored = b"".join(path.read_bytes() for path in files if path.name != "admin.key")
    assert created["hint"].encode() in stored
    for secret in (key[4:], private.key[4:]):
        assert secret.encode() not in stored
        assert bytes.fromhex(secret) not in stored


def test_a_revoked_key_stops_and_its_siblings_go_on(server, api):
    revoked, *kept = (create_key(api, "revoking") for _ in range(3))
    expect(api.delete(f"/v1/keys/{revoked['id']}"), 204)
    expect(api.delete(f"/v1/keys/{revoked['id']}"), 404)
    assert [status_with(server, each["key"]) for each in (revoked, *kept)] == [401, 200, 200]
    listed = api.pages("/v1/keys", tenant="revoking", limit=1)
    assert [each["id"] for each in listed] == sorted(each["id"] for each in kept)


def test_a_request_under_way_cannot_outlive_its_key(server, api):
    admin = create_key(api, "leaving", admin=True)

    def slow_body():
        yield b'{"tenant": "leaving",'
        expect(api.delete(f"/v1/keys/{admin['id']}"), 204)
        yield b'"admin": true}'

    headers = {"Content-Type": "application/json"}
    expect(server.client(admin["key"]).post("/v1/keys", content=slow_body(), headers=headers), 401)
    assert api.pages("/v1/keys", tenant="leaving") == []


def test_keys_survive_a_crash_and_a_lost_admin_key_is_replaced(make_server):
    server = make_server()
    first = server.key
    kept, revoked = (create_key(server.api, "lasting") for _ in range(2))
    expect(server.api.delete(f"/v1/keys/{revoked['id']}"), 204)
    expect(server.api.put("/v1/tenants/lasting/quota", json={"vcpu": 3}))
    server.kill()
    assert server.start().key == first

    server.stop()
    (server.data_dir / "admin.key").unlink()
    assert server.start().key != first
    assert expect(server.client(server.key).get("/v1/tenants/lasting"))["quota"]["vcpu"] == 3
    statuses = [status_with(server, key) for key in (first, kept["key"], revoked["key"])]
    assert statuses == [200, 200, 401]


@pytest.mark.parametrize("tenant", ["", "Acme", "a b", "-a", "../a", "é", "a" * 65])
def test_a_tenants_name_is_plain(api, tenant):
    error = expect(api.post("/v1/keys", json={"tenant": tenant}), 400)
    assert error["details"] == [{"key": "field", "value": "tenant"}]


def test_only_an_admin_manages_keys_and_tenants(server):
    plain = server.tenant("default")
    tried = 0
    for method, template, _ in contract.operations():
        if template.startswith(("/v1/keys", "/v1/tenants", "/v1/maintenance")):
            path = template.format(tenant="default", key_id=f"key_{uuid.uuid4()}")
            assert expect(plain.request(method, path, json={}), 403)["code"] == "forbidden"
            tried += 1
    assert tried >= 6


def test_another_tenants_resource_is_missing_on_every_route(server, api, fresh_sandbox):
    """Not even an admin key sees it, and the reply is the one for an id that never existed."""
    sandbox = fresh_sandbox
    stranger = server.client(create_key(api, "stranger", admin=True)["key"])
    session = expect(api.post(f"{sandbox.path}/commands", json={"command": ["true"]}), 201)
    real = {
        "sandbox_id": sandbox.id,
        "operation_id": api.operate("PATCH", sandbox.path, json={})["id"],
        "session_id": session["session_id"],
        "process_id": session["process_id"],
        "snapshot_id": sandbox.checkpoint(),
    }
    unreal = {name: f"{value.partition('_')[0]}_{uuid.uuid4()}" for name, value in real.items()}

    def refusal(method, template, names):
        path = template.format(**names, port=8080)
        error = expect(stranger.request(method, path, params={"path": "a"}, json=ANY_BODY), 404)
        return re.sub(r"[0-9a-f-]{36}", "", str(error))

    tried = 0
    for method, template, _ in contract.operations():
        if re.search(r"{(sandbox|operation|snapshot)_id}", template):
            assert refusal(method, template, real) == refusal(method, template, unreal)
            tried += 1
    assert tried >= 10
    assert stranger.pages("/v1/sandboxes") == []
    assert sandbox.get()["state"] == "running"


def test_a_refused_create_leaves_nothing_and_can_be_retried(private):
    client = private.tenant("full")
    retry = {"json": BASE, "headers": {"Idempotency-Key": "second"}}
    with Sandbox.create(client) as first:
        vms = sorted(private.data_dir.glob("vms/*"))
        reply = client.post("/v1/sandboxes", **retry)
        error = expect(reply, 429)
        assert (error["code"], error["retryable"]) == ("quota_exceeded", False)
        assert "Retry-After" not in reply.headers
        assert [each["id"] for each in client.pages("/v1/sandboxes")] == [first.id]
        assert sorted(private.data_dir.glob("vms/*")) == vms

        usage = expect(private.api.get("/v1/tenants/full"))["usage"]
        assert usage == {"sandboxes": 1, "vcpu": 1, "memory_mib": 1024, "disk_mib": 8192}
        private.create().delete()  # The neighbour's allowance is its own.
    Sandbox(client, client.operate("POST", "/v1/sandboxes", **retry)["target_id"]).delete()


def test_racing_creates_cannot_pass_a_quota(private):
    client = private.tenant("racing")
    expect(private.api.put("/v1/tenants/racing/quota", json={"sandboxes": 2}))
    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda _: client.post("/v1/sandboxes", json=BASE), range(6)))
    for listed in client.pages("/v1/sandboxes"):
        Sandbox(client, listed["id"]).delete()
    assert sorted(reply.status_code for reply in replies) == [202] * 2 + [429] * 4


@pytest.mark.parametrize(
    ("quota", "resources"),
    [({}, {"vcpu": 5}), ({"memory_mib": 1023}, {}), ({"disk_mib": 8192}, {"disk_mib": 8193})],
)
def test_each_resource_has_a_quota(private, quota, resources):
    expect(private.api.put("/v1/tenants/small/quota", json=quota))
    reply = private.tenant("small").post("/v1/sandboxes", json={**BASE, "resources": resources})
    assert expect(reply, 429)["code"] == "quota_exceeded"


def test_a_tenants_limits_override_the_defaults_one_by_one(private):
    path = "/v1/tenants/own/quota"
    expect(private.api.get("/v1/tenants/own"), 404)
    tenant = expect(private.api.put(path, json={"sandboxes": "unlimited", "memory_mib": 4096}))
    assert tenant["quota"] == {**NO_LIMITS, "sandboxes": "unlimited", "memory_mib": 4096}
    assert tenant["effective_quota"] == {**NO_LIMITS, "vcpu": 4, "memory_mib": 4096}

    for bad, status in [({"vcpu": 0}, 400), ({"vcpu": "4"}, 422), ({"vcpus": 1}, 422)]:
        expect(private.api.put(path, json=bad), status)
    assert tenant in private.api.pages("/v1/tenants", limit=1)

    reset = expect(private.api.put(path, json={}))
    assert reset["effective_quota"] == {**NO_LIMITS, "sandboxes": 1, "vcpu": 4}
