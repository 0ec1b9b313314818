"""What a policy admits, and what happens when it changes."""

import pytest

from harness import wait_until
from harness.network.clients import Http2, WebSocket
from harness.network.guest import Refused, policy
from harness.network.host import ECHO_PORT, GREETING, GREETING_PORT
from harness.network.records import egress_of
from harness.network.world import API, FORBIDDEN, SHARED


def statuses(guest, *hosts):
    return [guest.fetch(f"http://{host}").status for host in hosts]


def test_no_policy_means_no_network_until_one_is_set(net_server, world):
    with net_server.create(secrets={"TOKEN": "demo"}) as sandbox:
        for url in (API, world.allowed.address):
            assert sandbox.run(["curl", "-sS", "--max-time", "1", url]).exit_code != 0
        assert (world.reached(), world.dns.queries) == (set(), [])

        sandbox.set_policy(policy(API))
        assert '"host": "allowed"' in sandbox.output(["curl", "-sS", API])

        sandbox.set_policy(None)
        assert egress_of(net_server, sandbox) == (None, None)
        assert sandbox.run(["curl", "-sS", "--max-time", "1", API]).exit_code != 0
        assert len(world.allowed.arrivals) == 1


def test_domains_and_wildcards(guest, world):
    guest.allow(API, {"wildcard_domain": "*.example.org"}, deny=["b.example.org"])
    world.dns.zone["deep.a.example.org"] = world.allowed.address
    refused = ("example.org", "b.example.org", "notexample.org", f"sub.{API}", FORBIDDEN)
    assert set(statuses(guest, *refused)) == {403}
    assert world.reached() == set()
    assert set(statuses(guest, API, f"{API}.", "a.example.org", "deep.a.example.org")) == {200}


def test_addresses_and_ranges_admit_no_name(guest, world):
    guest.allow({"cidr": "203.0.113.0/24"}, deny=[{"ip": world.impostor.address}])
    assert set(statuses(guest, world.impostor.address, world.forbidden.address, API)) == {403}
    assert world.reached() == set()
    assert statuses(guest, world.allowed.address) == [200]
    assert guest.udp(world.allowed.address, 7777).send("datagram").receive() == b"datagram"


def test_denies_under_a_default_of_allow(guest, world):
    guest.allow(default="allow", deny=[SHARED, {"cidr": "198.51.100.0/24"}])
    assert set(statuses(guest, SHARED, FORBIDDEN, world.forbidden.address)) == {403}
    assert guest.tls(API).request(host=SHARED).status == 403
    assert world.allowed.requests == world.forbidden.arrivals == []
    assert statuses(guest, API, world.allowed.address) == [200, 200]


def test_ports_and_methods_narrow_a_rule(guest, world):
    address = world.allowed.address
    guest.allow(
        {"domain": API, "ports": [8443], "methods": ["GET"]}, {"ip": address, "methods": ["PUT"]}
    )
    assert guest.fetch(f"https://{API}").status == 403
    assert guest.fetch(f"http://{address}").status == 403
    assert world.reached() == set()
    assert guest.fetch(f"https://{API}:8443", "POST", b"x").status == 403
    assert guest.fetch(f"https://{API}:8443", x_http_method_override="DELETE").status == 403
    assert guest.fetch(f"https://{API}:8443").status == 200
    assert guest.fetch(f"http://{address}", "PUT", b"x").status == 200
    assert [request.method for request in world.allowed.requests] == ["GET", "PUT"]


def test_guarded_addresses_are_refused_under_allow_all(guest, world):
    guest.allow({"cidr": "0.0.0.0/0"}, {"cidr": "10.0.0.0/8"}, default="allow")
    world.dns.zone |= {
        "alias.example.org": "private.example.com",
        "mapped.example.org": f"::ffff:{world.private.address}",
        "mapped-own.example.org": f"::ffff:{world.own.address}",
        "zero.example.org": "0.0.0.0",
    }
    names = [f"{name}.example.com" for name in ("private", "loopback", "own", "own-six")]
    names += [f"{name}.example.org" for name in ("alias", "mapped", "mapped-own", "zero")]
    for host in (*names, world.private.address, world.own.address):
        assert statuses(guest, host) == [403], host
        guest.udp(host, 7777).send("refused")

    # In an address that the gateway has not given out, the guest's Host names the destination.
    number = int.from_bytes(bytes(map(int, world.private.address.split("."))))
    for spelling in (
        number,
        hex(number),
        "012.77.0.40",
        "10.77.40",
        "[::ffff:a4d:28]",
        "localhost",
    ):
        assert guest.tcp("198.19.255.1", 80).request(host=spelling).status in (400, 403, 502)

    assert guest.udp("opened.example.com", 7777).send("twin").receive() == b"twin"
    assert statuses(guest, "opened.example.com", world.opened.address) == [200, 200]
    assert world.reached() == {"opened"}


def test_opening_a_private_address_does_not_allow_it(guest, world):
    guest.allow(API)
    assert statuses(guest, "opened.example.com", world.opened.address) == [403, 403]
    assert world.reached() == set()


def test_an_update_closes_the_flows_that_it_forbids_and_no_other(guest, world):
    ports = {"domain": FORBIDDEN, "ports": [ECHO_PORT, GREETING_PORT, 7777]}
    guest.allow(API, FORBIDDEN, ports, {"ip": world.forbidden.address})
    kept = guest.tls(API)
    datagrams = guest.udp(FORBIDDEN, 7777)
    idle, streaming, upgraded = (guest.tls(FORBIDDEN) for _ in range(3))
    streams = guest.tls(FORBIDDEN, alpn=["h2"])
    named, direct = (guest.tcp(to, GREETING_PORT) for to in (FORBIDDEN, world.forbidden.address))
    assert kept.request().status == idle.request().status == Http2(streams).request().status == 200
    world.forbidden.feed.put(b"data: first\n\n")
    streaming.ask("/events").receive_until(b"first")
    assert WebSocket(upgraded).exchange(b"open") == b"open"
    assert named.receive() == direct.receive() == GREETING
    assert datagrams.send("open").receive() == b"open"

    guest.allow(API, {"domain": API, "ports": [7777]})
    world.forbidden.arrivals.clear()
    world.forbidden.feed.put(b"data: second\n\n")
    world.forbidden.feed.put(None)
    datagrams.send("closed")
    for connection in (idle, streaming, upgraded, streams, named, direct):
        assert b"second" not in connection.rest()
    wait_until(lambda: not world.forbidden.open_connections, "the host to see its connections end")
    assert kept.request().status == 200
    assert guest.udp(API, 7777).send("later").receive() == b"later"
    assert world.forbidden.arrivals == []


def test_an_update_judges_requests_under_way_and_resolved_addresses(guest, world):
    guest.allow(API, FORBIDDEN)
    streaming, resolved = guest.tls(API), guest.tls(FORBIDDEN)
    world.allowed.feed.put(b"data: first\n\n")
    streaming.ask("/events").receive_until(b"first")
    assert resolved.request().status == 200

    narrowed = {"domain": API, "path_prefix": "/echo"}
    guest.allow(narrowed, FORBIDDEN, deny=[{"ip": world.forbidden.address}])
    assert not streaming.rest().endswith(b"0\r\n\r\n")
    resolved.rest()
    assert guest.fetch(f"https://{API}/echo").status == 200


def test_an_update_closes_opaque_tls_that_it_would_inspect(guest, world):
    guest.allow(API, tls_interception="off")
    opaque = guest.tls(API, root=world.authority.root)
    assert opaque.request().status == 200
    guest.allow(API)
    with pytest.raises(Refused):
        opaque.request()
    assert len(world.allowed.requests) == 1
