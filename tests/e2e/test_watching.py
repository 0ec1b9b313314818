"""The routes that a dashboard needs: the caller, usage, pools, lineage and the live audit log."""

import uuid
from contextlib import ExitStack, contextmanager
from itertools import islice

import pytest

from harness import RUNTIME, contract, expect, sse, wait_until
from harness.network.records import store_secret

FOLLOWERS_MAX = 32
NO_SANDBOX = "sbx_00000000-0000-0000-0000-000000000000"


@contextmanager
def following(client, after=None, **filters):
    headers = {} if after is None else {"Last-Event-ID": after}
    with client.stream("GET", "/v1/audit/events", params=filters, headers=headers) as response:
        assert response.status_code == 200
        yield sse.parse(response.iter_lines())


def note(client, name):
    """Causes an audit event."""
    store_secret(client, name, "value", "api.example.com")


def test_a_key_learns_what_it_is(api, tenant):
    admin, other = (expect(client.get("/v1/whoami")) for client in (api, tenant))
    assert (admin["key"]["tenant"], admin["key"]["admin"]) == ("default", True)
    assert other["key"] in api.pages("/v1/keys") and not other["key"]["admin"]
    assert tenant.key.startswith(other["key"]["hint"])
    assert admin["server"]["runtime"] == RUNTIME


def test_usage_is_sampled_once_it_is_asked_for(api, tenant, sandbox):
    def samples():
        return expect(api.get(f"{sandbox.path}/usage", params={"last": 1}))["samples"]

    (sample,) = wait_until(samples, "a sample")
    assert 0 < sample["memory_used_bytes"] < sample["memory_total_bytes"] <= 1 << 30

    both = {"sandbox_ids": f"{NO_SANDBOX},sbx_{sandbox.id.removeprefix('sbx_').upper()}"}
    (listed,) = expect(api.get("/v1/usage", params=both))["data"]
    assert listed["sandbox_id"] == sandbox.id and sample in listed["samples"]
    assert expect(tenant.get("/v1/usage", params=both))["data"] == []
    expect(tenant.get(f"{sandbox.path}/usage"), 404)


@pytest.mark.parametrize(
    ("target", "culprit"),
    [
        ("/v1/usage", "sandbox_ids"),
        (f"/v1/usage?sandbox_ids={NO_SANDBOX},", "sandbox_ids"),
        (f"/v1/usage?sandbox_ids={','.join([NO_SANDBOX] * 101)}", "sandbox_ids"),
        (f"/v1/usage?sandbox_ids={NO_SANDBOX}&last=61", "last"),
        (f"/v1/usage?sandbox_ids={NO_SANDBOX}&last=0", "last"),
        ("/v1/audit?source=guest", "source"),
        ("/v1/audit/events?sandbox_id=box", "sandbox_id"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_query_is_named(api, target, culprit):
    assert culprit in expect(api.get(target), 400)["message"]


def test_pools_are_listed_and_a_fork_keeps_its_parent_across_a_restart(make_server):
    server = make_server("--pool", "acme/web:live=3", "--pool", "seed=5", pool=1)
    wait_until(lambda: server.api.pages("/v1/pools")[-1]["state"] == "full", "a full pool")
    unbuilt, base = server.api.pages("/v1/pools")
    assert {"tenant": "acme", "template": "web:live", "ready": 0}.items() <= unbuilt.items()
    assert (unbuilt["state"], unbuilt["size"]) == ("no_release", 3)
    assert {"tenant": None, "template": "base", "size": 1, "ready": 1}.items() <= base.items()
    expect(server.tenant("acme").get("/v1/pools"), 403)

    parent = server.create()
    (child,) = parent.fork(1)
    server.restart()
    assert (parent.get()["forked_from"], child.get()["forked_from"]) == (None, parent.id)


def test_the_audit_log_is_followed_from_now_or_from_an_event(server, tenant):
    note(tenant, "earlier")
    with following(tenant) as everything, following(tenant, action="secret.delete") as deletions:
        note(server.tenant("watching-neighbour"), f"not-ours-{uuid.uuid4()}")
        note(tenant, "first")
        expect(tenant.delete("/v1/secrets/first"), 204)
        created, deleted = islice(everything, 2)
        assert next(deletions) == deleted
    contract.check_value(created.json, {"$ref": "#/components/schemas/AuditEvent"}, "an event")
    assert [deleted.json, created.json] == tenant.pages("/v1/audit", source="api")[:2]
    assert [deleted.json] == tenant.pages("/v1/audit", action="secret.delete")
    assert tenant.pages("/v1/audit", source="gateway") == []

    with following(tenant, created.id) as resumed, following(tenant, "0") as from_the_start:
        assert next(resumed) == deleted
        assert next(from_the_start).json["secret"] == "earlier"
    expect(tenant.get("/v1/audit/events", headers={"Last-Event-ID": "soon"}), 400)


def test_a_follower_catches_up_on_many_events_and_ends_with_its_key(server, api, tenant):
    name = expect(tenant.get("/v1/whoami"))["key"]["tenant"]
    created = expect(api.post("/v1/keys", json={"tenant": name, "admin": True}), 201)
    admin = server.client(created["key"])
    for number in range(300):
        expect(admin.put(f"/v1/tenants/{name}/quota", json={"sandboxes": number + 1}))
    with following(admin, "0") as events:
        listed = tenant.pages("/v1/audit", limit=1000)
        assert [event.json for event in islice(events, 300)] == listed[::-1]
        expect(api.delete(f"/v1/keys/{created['id']}"), 204)
        note(tenant, "unseen")
        assert list(events) == []


def test_a_tenant_has_only_so_many_followers(api, tenant):
    with ExitStack() as streams:
        for _ in range(FOLLOWERS_MAX):
            streams.enter_context(following(tenant))
        expect(tenant.get("/v1/audit/events"), 429)
        streams.enter_context(following(api))
    wait_until(lambda: tenant.head("/v1/audit/events").status_code == 200, "room for a follower")
