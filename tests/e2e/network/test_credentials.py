"""Secrets go to their hosts, and never come back."""

import base64
import itertools
from datetime import UTC, datetime, timedelta

import pytest

from harness import deadline, expect, wait_until
from harness.network import site
from harness.network.clients import Http2, WebSocket
from harness.network.guest import policy
from harness.network.records import audited, store_secret
from harness.network.site import TOKEN
from harness.network.world import API, FORBIDDEN, SHARED

serials = itertools.count()


def rule_for(secret, **destination):
    binding = {"header_name": "x-api-key", "credential_reference_id": secret["id"]}
    return {
        "rule_id": "billing",
        "destination": {"exact_host": API, **destination},
        "supported_http_methods": ["GET", "POST", "PUT", "PATCH", "DELETE"],
        "credential_header_bindings": [binding],
    }


@pytest.fixture
def bearer(guest):
    guest.allow(API, SHARED, FORBIDDEN)
    return f"Bearer {guest.variable('TOKEN')}"


@pytest.fixture
def bind(guest):
    """Stores a secret, which a rule then puts in X-Api-Key below /v1 of API."""

    def make(value, **fields):
        secret = store_secret(guest.sandbox.api, f"key-{next(serials)}", value, API, **fields)
        rules = [rule_for(secret, path_prefix="/v1")]
        guest.allow(API, SHARED, network_credential_rules=rules)
        return f"/v1/secrets/{secret['id']}"

    return make


def keys_seen(world):
    return [request.headers.get("x-api-key") for request in world.allowed.requests]


def assert_is_masked(name, shown):
    """Of the characters that the secret alone decides, at most those at either end are left."""
    encode = site.ENCODINGS[name]
    plain, other = (encode(f"Bearer {value}") for value in (TOKEN, "!" * len(TOKEN)))
    assert len(shown) == len(plain), name
    left = [a for a, b, c in zip(shown, plain, other, strict=False) if a == b != c]
    assert len(left) <= 4, f"{name}: {shown}"
    assert shown[:6] == plain[:6], name


def assert_is_scrubbed(reply):
    assert reply.status == 200, reply
    lines = dict(line.split(" ", 1) for line in reply.body.decode().splitlines())
    for name in site.ENCODINGS:
        assert_is_masked(name, lines[name])
        assert_is_masked(name, reply.headers[f"x-{name}"])


def test_a_placeholder_is_replaced_in_any_header(guest, world, bearer):
    placeholder = bearer.split()[1]
    basic = f"Basic {base64.b64encode(f'me:{placeholder}'.encode()).decode()}"
    guest.fetch(f"https://{API}/?{placeholder}", "PUT", placeholder.encode(), x_key=placeholder)
    Http2(guest.tls(API, alpn=["h2"])).request(authorization=basic)
    WebSocket(guest.tls(API), authorization=bearer)

    by_http1, by_http2, upgrade = world.allowed.requests
    assert by_http1.headers["x-key"] == TOKEN
    assert (by_http1.target, by_http1.body.decode()) == (f"/?{placeholder}", placeholder)
    assert base64.b64decode(by_http2.headers["authorization"].split()[1]) == f"me:{TOKEN}".encode()
    assert upgrade.headers["authorization"] == f"Bearer {TOKEN}"


def test_a_rule_sets_its_header_on_any_method_and_nowhere_else(guest, world, bind):
    bind("by-rule-0123456789")
    connection = guest.tls(API)
    for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
        assert connection.request("/v1/x", method, x_api_key="the guest's").status == 200
    assert Http2(guest.tls(API, alpn=["h2"])).request("/v1").status == 200
    assert keys_seen(world) == ["by-rule-0123456789"] * 6

    world.forget()
    elsewhere = [f"https://{API}/v10", f"https://{API}/v1/../x", f"https://{API}:8443/v1"]
    for url in (*elsewhere, f"https://{SHARED}/v1", f"http://{API}/v1"):
        guest.fetch(url)
    guest.fetch(f"https://{API}/v1", "OPTIONS")
    assert set(keys_seen(world)) == {None}


def test_nothing_is_injected_unless_the_host_proves_its_name(guest, world, bearer):
    world.dns.zone[API] = world.impostor.address
    assert guest.fetch(f"https://{API}", authorization=bearer).status == 502
    assert (world.reached(), world.impostor.received) == ({"impostor"}, b"")


def test_a_redirect_carries_nothing_along(guest, world, bearer):
    url = f"https://{API}/redirect?to=https://{FORBIDDEN}/landed"
    guest.sandbox.output(["curl", "-fsSk", "--location-trusted", "-H", f"X-Key: {bearer}", url])
    assert world.allowed.requests[0].headers["x-key"] == f"Bearer {TOKEN}"
    assert world.forbidden.requests[0].headers["x-key"] == bearer


def test_a_placeholder_is_no_use_without_the_grant(net_server, world, bearer):
    with net_server.create(network_policy=policy(API)) as other:
        other.output(["curl", "-fsSk", "-H", f"Authorization: {bearer}", f"https://{API}"])
    assert world.allowed.requests[0].headers["authorization"] == bearer


def test_rotation_and_deletion_reach_an_open_connection(guest, world, bind):
    path = bind("first-0123456789")
    connection = guest.tls(API)
    assert connection.request("/v1").status == 200
    expect(guest.sandbox.api.post(f"{path}:rotate", json={"value": "second-0123456789"}))
    assert connection.request("/v1").status == 200
    assert keys_seen(world) == ["first-0123456789", "second-0123456789"]
    assert b"0123456789" not in connection.request("/v1", x_stored="first-0123456789").body

    expect(guest.sandbox.api.delete(path), 204)
    assert connection.request("/v1").status == 403
    assert len(world.allowed.requests) == 3


def test_an_expired_secret_is_refused_until_it_is_rotated(guest, world, bind):
    path = bind("lasting-0123456789")
    connection = guest.tls(API)
    end = datetime.now(UTC) + timedelta(seconds=deadline(2))
    fields = {"value": "brief-0123456789", "expires_at": end.isoformat()}
    expect(guest.sandbox.api.post(f"{path}:rotate", json=fields))
    wait_until(lambda: datetime.now(UTC) > end)
    reply = connection.request("/v1")
    assert (reply.status, b"expired" in reply.body, world.allowed.requests) == (403, True, [])

    fields["expires_at"] = (end + timedelta(hours=1)).isoformat()
    expect(guest.sandbox.api.post(f"{path}:rotate", json=fields))
    assert guest.fetch(f"https://{API}/v1").status == 200
    assert keys_seen(world) == ["brief-0123456789"]


def test_a_rate_limit_spans_connections_and_updates(guest, world, bind):
    path = bind("limited-0123456789", rate_limit_per_minute=1)
    assert guest.fetch(f"https://{API}/v1").status == 200
    rules = [rule_for(expect(guest.sandbox.api.get(path)), path_prefix="/v1")]
    guest.allow(API, network_credential_rules=rules)
    reply = guest.fetch(f"https://{API}/v1/again")
    assert reply.status == 429 and int(reply.headers["retry-after"]) > 0
    assert guest.fetch(f"https://{API}/free").status == 200
    assert world.allowed.targets == ["/v1", "/free"]
    audited(guest.sandbox, action="deny", path="/v1/again")


@pytest.mark.parametrize("coding", ["identity", "gzip", "deflate", "br", "zstd"])
def test_an_echo_is_scrubbed_however_it_is_encoded_and_cut(guest, world, bearer, coding):
    connection, streams = guest.tls(API), Http2(guest.tls(API, alpn=["h2"]))
    for target in (f"/reflect?coding={coding}", f"/reflect?coding={coding}&step=7"):
        for client in (connection, streams):
            reply = client.request(target, authorization=bearer, accept_encoding=coding)
            assert_is_scrubbed(reply)
    assert_is_masked("plain", reply.headers["x-trailer"])
    assert not any(part in connection.received for part in site.TOKEN_PARTS)
    for request in world.allowed.requests:
        assert request.headers["authorization"] == f"Bearer {TOKEN}"
        assert request.headers["accept-encoding"] == "identity"


def test_the_same_echo_from_an_unbound_host_is_left_alone(guest, bearer):
    reply = guest.fetch(f"https://{SHARED}/reflect", authorization=f"Bearer {TOKEN}")
    assert TOKEN.encode() in reply.body
    with pytest.raises(AssertionError):
        assert_is_scrubbed(reply)


def test_a_body_that_cannot_be_read_is_refused(guest, bearer):
    target = "/reflect?coding=unheard-of"
    for client in (guest.tls(API), Http2(guest.tls(API, alpn=["h2"]))):
        reply = client.request(target, authorization=bearer)
        assert reply.status == 502
        assert TOKEN[::-1].encode() not in reply.body


def test_a_secret_is_scrubbed_across_a_pause_in_a_stream(guest, world, bearer):
    connection = guest.tls(API).ask("/events")
    world.allowed.feed.put(f"data: before {TOKEN[:20]}".encode())
    connection.receive_until(b"before ")
    for piece in (f"{TOKEN[20:]} after\n\n".encode(), None):
        world.allowed.feed.put(piece)
    assert connection.reply().body == f"data: before {'*' * len(TOKEN)} after\n\n".encode()


def test_a_secret_is_scrubbed_across_websocket_frames(guest, bearer):
    socket = WebSocket(guest.tls(API), authorization=bearer)
    assert socket.exchange(b"reflect") == b"Bearer " + b"*" * len(TOKEN)
