"""The network of a sandbox that was woken, forked or made from a checkpoint."""

import pytest

from harness import Sandbox, expect
from harness.network.guest import policy
from harness.network.records import audited, egress_of, store_secret
from harness.network.site import TOKEN
from harness.network.world import API, SHARED


def status_of(sandbox, host):
    """000 if there was no reply."""
    script = f"curl -so /dev/null -w '%{{http_code}}' -H \"X-Key: $TOKEN\" https://{host}/echo"
    return sandbox.run(["sh", "-c", script]).stdout.decode()


def keys_seen(world):
    return [request.headers.get("x-key") for request in world.allowed.requests]


@pytest.fixture
def sandbox(net_server, world):
    with net_server.create(network_policy=policy(API), secrets={"TOKEN": "demo"}) as made:
        yield made


def test_a_wake_brings_the_policy_and_the_secrets_of_that_moment(net_server, world):
    secret = store_secret(net_server.api, "while-asleep", "first-0123456789", API)
    fields = {"network_policy": policy(API, SHARED), "secrets": {"TOKEN": "while-asleep"}}
    with net_server.create(**fields) as sandbox:
        assert [status_of(sandbox, host) for host in (API, SHARED)] == ["200", "200"]
        assert keys_seen(world)[0] == "first-0123456789"
        sandbox.act("suspend")
        assert egress_of(net_server, sandbox) == (None, None)

        world.forget()
        sandbox.set_policy(policy(API))
        rotation = {"value": "second-0123456789"}
        expect(net_server.api.post(f"/v1/secrets/{secret['id']}:rotate", json=rotation))
        sandbox.act("wake")
        assert status_of(sandbox, API) == "200"
        assert status_of(sandbox, SHARED) != "200"
        assert keys_seen(world) == ["second-0123456789"]


def test_a_rollback_brings_no_older_policy_back(sandbox, world):
    checkpoint = sandbox.checkpoint()
    sandbox.set_policy(policy(SHARED))
    sandbox.act("rollback", snapshot_name=checkpoint, auto_restart=True)
    assert status_of(sandbox, API) != "200"
    assert status_of(sandbox, SHARED) == "200"
    assert len(world.allowed.requests) == 1


def test_a_child_inherits_the_policy_and_the_grants_and_then_has_its_own(sandbox, world):
    with sandbox.fork(1)[0] as child:
        sandbox.set_policy(policy())
        assert status_of(sandbox, API) != "200"
        sandbox.delete()
        assert status_of(child, API) == "200"
        assert status_of(child, SHARED) != "200"
        assert keys_seen(world) == [TOKEN]
        audited(child, host=API)


def test_a_sandbox_from_a_checkpoint_has_only_what_its_create_gives(sandbox, world):
    placeholder = sandbox.sh("echo $TOKEN")
    with Sandbox.create(sandbox.api, template=sandbox.checkpoint()) as made:
        assert status_of(made, API) == "000"
        made.set_policy(policy(API))
        assert made.sh("echo $TOKEN") == placeholder
        assert status_of(made, API) != "000"
    assert TOKEN not in keys_seen(world)


def test_a_connection_outlives_a_checkpoint_and_a_pause(guest):
    guest.allow(API)
    connection = guest.tls(API)
    assert connection.request().status == 200
    checkpoint = guest.sandbox.checkpoint()
    expect(guest.sandbox.api.delete(f"/v1/snapshots/{checkpoint}"), 204)
    guest.sandbox.act("pause")
    guest.sandbox.act("resume")
    assert connection.request().status == 200
