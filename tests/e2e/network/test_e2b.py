"""E2B's network rules and secrets, set through its SDK and met by root in the guest."""

import pytest

from harness import expect
from harness.network import search
from harness.network.clients import Http2
from harness.network.guest import puppet_in
from harness.network.records import audited, egress_of, store_secret
from harness.network.sdk_process import SdkError, sdk_beside
from harness.network.site import TOKEN
from harness.network.world import API, FORBIDDEN, SHARED
from harness.sandbox import Sandbox
from harness.sdk import native_id

ALL = ["0.0.0.0/0"]


def setting(**headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return [{"transform": {"headers": named}}]


def fill(name):
    return f"${{e2b.secrets.{name}}}"


@pytest.fixture(scope="module")
def sdk(net_server):
    with sdk_beside(net_server) as evaluate:
        yield evaluate


@pytest.fixture(scope="module")
def made(sdk, net_server, shared_world):
    """The guest of `sbx`, which the SDK made without a word about its network."""
    e2b_id = sdk("(sbx := Sandbox.create(timeout=3600)).sandbox_id")
    with (
        Sandbox(net_server.api, native_id(e2b_id)) as sandbox,
        puppet_in(sandbox, shared_world) as guest,
    ):
        guest.first_policy = expect(sandbox.api.get(f"{sandbox.path}/network-policy"))
        yield guest


@pytest.fixture
def update(sdk, made, world, net_server):
    yield lambda **network: sdk("sbx.update_network(network)", network=network)
    made.call("close_all")
    net_server.check_logs()


def last_headers(world):
    return world.allowed.requests[-1].headers


def test_the_public_internet_is_open_unless_told_otherwise(made, update, world, net_server):
    update(deny_out=ALL)
    assert not made.can_fetch(f"https://{API}")
    assert not made.can_fetch(f"http://{world.allowed.address}")
    assert (world.reached(), world.dns.queries) == (set(), [])

    update()
    assert expect(net_server.api.get(f"{made.sandbox.path}/network-policy")) == made.first_policy
    assert made.can_fetch(f"https://{API}")
    assert made.can_fetch(f"http://{world.allowed.address}")
    assert not made.can_fetch("https://private.example.com")
    assert world.reached() == {"allowed"}

    update(allow_internet_access=False)
    assert not made.can_fetch(f"http://{world.forbidden.address}")
    assert egress_of(net_server, made.sandbox) == (None, None)
    assert world.reached() == {"allowed"}


def test_allow_beats_deny(made, update, world, sdk):
    update(deny_out=["203.0.113.0/24", world.forbidden.address], allow_out=[world.allowed.address])
    for host in (API, world.allowed.address, "six.example.com"):
        assert made.can_fetch(f"http://{host}"), host
    for host in (FORBIDDEN, world.forbidden.address, world.impostor.address):
        assert not made.can_fetch(f"http://{host}"), host
    assert world.reached() == {"allowed", "six"}

    listed = {"deny_out": ALL, "allow_out": [API, "*.example.org"]}
    update(**listed, rules={FORBIDDEN: setting(x_note="a rule allows nothing")})
    world.forget()
    for host in (FORBIDDEN, SHARED, "six.example.com", world.allowed.address):
        assert not made.can_fetch(f"http://{host}"), host
    assert world.reached() == set()
    assert made.can_fetch(f"https://{API}")
    assert made.can_fetch("https://a.example.org")
    assert listed.items() <= sdk("sbx.get_info().network").items()


def test_a_secret_is_filled_in_over_tls_and_never_comes_back(made, update, world, sdk):
    sdk("Secret.create('Billing', 'first-0123456789')")
    update(rules={API: setting(authorization=f"Bearer {fill('Billing')}", x_note="not a secret")})

    echoed = made.fetch(f"https://{API}", authorization="mine").json["headers"]
    assert last_headers(world)["authorization"] == "Bearer first-0123456789"
    assert (echoed["authorization"], echoed["x-note"]) == (f"Bearer {'*' * 16}", "not a secret")
    assert audited(made.sandbox, action="inject", secret="billing")["host"] == API

    made.fetch(f"http://{API}", authorization="mine")
    assert last_headers(world)["authorization"] == "mine"
    assert last_headers(world)["x-note"] == "not a secret"
    for url, method in (f"https://{SHARED}", "GET"), (f"https://{API}", "TRACE"):
        made.fetch(url, method, x_ask=fill("billing"))
        assert last_headers(world)["x-ask"] == fill("billing")
        assert {"authorization", "x-note"}.isdisjoint(last_headers(world))

    connection = Http2(made.tls(API, alpn=["h2"]))
    sdk("Secret.update('billing', 'second-0123456789')")
    assert connection.request().status == 200
    assert last_headers(world)["authorization"] == "Bearer second-0123456789"
    sdk("Secret.destroy('billing')")
    world.forget()
    assert connection.request().status == 403
    assert world.allowed.requests == []


def test_a_literal_value_is_neither_stored_nor_shown(sdk, world, net_server):
    key, name = "sk-literal-5e0c7a41d9", "stored-beside-it"
    sdk("Secret.create(name, 'beside-0123456789')", name=name)
    rules = {API: setting(X_Api_Key=key, Authorization=f"Bearer {fill(name)}")}
    network = {"allow_out": [API], "deny_out": ALL, "rules": rules}
    e2b_id = sdk("(own := Sandbox.create(network=network)).sandbox_id", network=network)

    with Sandbox(net_server.api, native_id(e2b_id)) as sandbox, puppet_in(sandbox, world) as guest:
        shown = sdk("own.get_info().network")["rules"]
        headers = shown[API][0]["transform"]["headers"]
        assert headers["Authorization"] == f"Bearer {fill(name)}"
        assert key not in f"{shown}{sandbox.api.get(f'{sandbox.path}/network-policy').text}"

        # What is shown can be sent back, but only for its own host.
        with pytest.raises(SdkError, match="sealed for another host"):
            sdk("own.update_network({'rules': rules})", rules={SHARED: shown[API]})
        sdk("own.update_network({'rules': rules})", rules=shown)
        assert guest.fetch(f"https://{API}").json["headers"]["x-api-key"] == "*" * len(key)
        assert last_headers(world)["x-api-key"] == key
        guest.fetch(f"http://{API}")
        assert "x-api-key" not in last_headers(world)

        needles = key.encode(), name.encode()
        database = net_server.data_dir.glob("airlock.db*")
        assert search.in_files([*database, net_server.log_path], *needles) == {name.encode()}
        gateway, dialer = egress_of(net_server, sandbox)
        assert search.in_memory(gateway, key.encode()) == {key.encode()}
        assert search.in_memory(dialer, key.encode()) == set()


@pytest.mark.slow
def test_rules_and_secrets_follow_a_pause_and_a_fork(sdk, world, net_server):
    sdk("Secret.create('carried', 'before-0123456789')")
    rules = {API: setting(x_api_key="literal-0123456789", x_token=fill("carried"))}
    network = {"allow_out": [API], "deny_out": ALL, "rules": rules}
    e2b_id = sdk("(own := Sandbox.create(network=network)).sandbox_id", network=network)

    def sent_by(sandbox):
        with puppet_in(sandbox, world) as guest:
            assert not guest.can_fetch(f"https://{FORBIDDEN}")
            assert guest.can_fetch(f"https://{API}")
        return last_headers(world)["x-api-key"], last_headers(world)["x-token"]

    with Sandbox(net_server.api, native_id(e2b_id)) as parent:
        sdk("own.pause()")
        sdk("Secret.update('carried', 'after-0123456789')")
        child_id = sdk("own.connect().fork()[0].sandbox_id")
        with Sandbox(net_server.api, native_id(child_id)) as child:
            assert sent_by(parent) == ("literal-0123456789", "after-0123456789")
            sdk("own.update_network({'allow_internet_access': False})")
            assert sent_by(child) == ("literal-0123456789", "after-0123456789")


def test_a_native_secret_stays_bound(made, update, world, sdk, net_server):
    store_secret(net_server.api, "Native.Key", TOKEN, API, rate_limit_per_minute=100)
    rule = setting(x_token=fill("Native.Key"))
    sdk("Secret.update('Native.Key', 'rotated-0123456789')")
    stored = expect(net_server.api.get("/v1/secrets/Native.Key"))
    assert (stored["hosts"], stored["rate_limit_per_minute"], stored["version"]) == ([API], 100, 2)

    for host in (SHARED, "*.example.com"):
        with pytest.raises(SdkError, match=r"400.*is not bound to"):
            update(rules={API: rule, host: rule})
    update(rules={API: rule})
    made.fetch(f"https://{API}")
    assert last_headers(world)["x-token"] == "rotated-0123456789"


def test_a_refusal_says_why_and_changes_nothing(made, update, sdk, net_server):
    update(deny_out=ALL, allow_out=[API])
    before = len(net_server.api.pages("/v1/sandboxes"))
    for network, cause in [
        ({"egress_proxy": {"address": f"{API}:1080"}}, "does not support `egressProxy`"),
        ({"rules": {API: setting(a="${e2b.identity.tokens.aws}")}}, "workload identity"),
        ({"rules": {API: setting(a=fill("unheard-of"))}}, "no secret has that name"),
        ({"allow_out": [API]}, "must hold 0.0.0.0/0"),
    ]:
        for call in ("sbx.update_network(network)", "Sandbox.create(network=network)"):
            with pytest.raises(SdkError, match=f"400.*{cause}"):
                sdk(call, network=network)
    assert len(net_server.api.pages("/v1/sandboxes")) == before
    assert made.can_fetch(f"https://{API}")
    assert not made.can_fetch(f"https://{FORBIDDEN}")
