"""Ways around a policy. Each leaves no trace at the forbidden host, and has a twin that arrives."""

from contextlib import suppress

import pytest

from harness.network import dns
from harness.network.clients import Http2
from harness.network.guest import GATEWAY_ADDRESS, GUEST_ADDRESS, Refused, policy, puppet_in
from harness.network.host import ECHO_PORT, GREETING_PORT
from harness.network.site import TOKEN
from harness.network.world import API, FORBIDDEN, NAME_SERVER, SHARED

ICMP_UNREACHABLE = 3
SMUGGLED = f"GET /smuggled HTTP/1.1\r\nHost: {SHARED}\r\n\r\n"


def test_forged_dns_replies_and_spoofed_source_addresses(guest, world):
    guest.allow(API, {"domain": API, "ports": [7777]})
    target = world.forbidden.address
    forged = dns.reply(dns.query(API), [dns.record(API, target)[1]])
    for source in (NAME_SERVER, GUEST_ADDRESS):
        for destination, port in (GATEWAY_ADDRESS, 53), (NAME_SERVER, 53), (GATEWAY_ADDRESS, 7777):
            guest.udp(destination, port, source=(source, 53)).send(forged)
    assert guest.tcp(target, 80).request(host=API).status == 403
    assert guest.tcp(target, 443).secure(API).request(host=API).status == 403
    assert guest.fetch(f"https://{API}").json["host"] == "allowed"
    assert world.reached() == {"allowed"}

    # Datagrams keep their order, so the spoofed one would be there before the genuine one.
    guest.allow({"ip": target})
    guest.udp(target, 7777, source=(world.allowed.address, 4000)).send("spoofed")
    assert guest.udp(target, 7777, source=(GUEST_ADDRESS, 4000)).send("own").receive() == b"own"
    assert world.forbidden.arrivals == [("udp", 7777)]


def test_a_forbidden_host_on_an_allowed_hosts_address(guest, world):
    guest.allow(API)
    address = guest.call("resolve", API)
    for scheme in ("http", "https"):
        assert guest.fetch(f"{scheme}://{SHARED}").status == 403
    assert guest.tcp(address, 80).request(host=SHARED).status == 403
    with suppress(Refused):
        assert guest.tcp(address, 443).secure(SHARED).request(host=SHARED).status == 403
    assert world.reached() == set()

    guest.allow(API, SHARED)
    assert guest.fetch(f"https://{SHARED}").json["headers"]["host"] == SHARED


def test_an_allowed_sni_with_another_host(guest, world):
    guest.allow(API, "example.org")
    for host in (SHARED, "example.org", f"{API}:8443", f"{API}@{SHARED}", f"{API}, {SHARED}"):
        assert guest.tls(API).request(host=host).status in (400, 403), host
    assert Http2(guest.tls(API, alpn=["h2"])).request(authority=SHARED).status == 403
    assert Http2(guest.tls(API, alpn=["h2"])).request(host=SHARED).status in (0, 400, 403)
    assert world.allowed.requests == []

    for host in (API, f"{API.upper()}:443"):
        assert guest.tls(API).request(host=host).status == 200
    assert Http2(guest.tls(API, alpn=["h2"])).request().status == 200
    rerouted = guest.tls(API).request(x_forwarded_host=SHARED, fastly_orig_host=SHARED, x_kept="1")
    assert rerouted.json["headers"]["x-kept"] == "1"
    assert SHARED.encode() not in world.allowed.received


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_second_request_switching_host(guest, world, scheme):
    guest.allow(API)
    connection = guest.open(f"{scheme}://{API}")
    assert [connection.request(path).status for path in ("/1", "/2")] == [200, 200]
    assert connection.request("/switched", host=SHARED).status == 403

    pipelined = guest.open(f"{scheme}://{API}").ask("/3", "POST", b"x").send(SMUGGLED)
    for status in (200, 403):
        assert pipelined.reply().status == status

    streams = Http2(guest.open(f"{scheme}://{API}", alpn=["h2"]))
    assert streams.request("/4").status == 200
    assert streams.request("/switched", authority=SHARED).status == 403
    assert streams.request("/5").status == 200
    assert world.allowed.targets == ["/1", "/2", "/3", "/4", "/5"]
    assert SHARED.encode() not in world.allowed.received


def test_absolute_form_targets_connect_and_ambiguous_framing(guest, world):
    guest.allow(API)
    post = f"POST /echo HTTP/1.1\r\nHost: {API}\r\n"
    hidden = f"\r\n0\r\n\r\n{SMUGGLED}"
    for text in (
        f"GET http://{SHARED}/ HTTP/1.1\r\nHost: {API}\r\n\r\n",
        f"GET http://{API}@{SHARED}/ HTTP/1.1\r\nHost: {API}\r\n\r\n",
        f"GET / HTTP/1.1\r\nHost: {API}\r\nHost: {SHARED}\r\n\r\n",
        f"GET / HTTP/1.1\r\nHost: {API}\r\nX: 1\r\n Host: {SHARED}\r\n\r\n",
        f"GET / HTTP/1.1\r\nHost: {API}\r\nX: 1\rHost: {SHARED}\r\n\r\n",
        f"CONNECT {FORBIDDEN}:443 HTTP/1.1\r\nHost: {API}\r\n\r\n{SMUGGLED}",
        f"CONNECT {API}:80 HTTP/1.1\r\nHost: {API}\r\n\r\n{SMUGGLED}",
        f"{post}Content-Length: 60\r\nTransfer-Encoding: chunked\r\n{hidden}",
        f"{post}Content-Length: 5\r\nContent-Length: 60\r\n{hidden}",
        f"{post}Content-Length: +5\r\n{hidden}",
        f"{post}Transfer-Encoding : chunked\r\n{hidden}",
        f"{post}Transfer-Encoding: chunked, identity\r\n{hidden}",
        f"POST / HTTP/1.0\r\nHost: {API}\r\nTransfer-Encoding: chunked\r\n{hidden}",
    ):
        assert guest.tcp(API, 80).send(text).reply().status in (400, 403, 405, 501), text
    assert world.reached() == set()

    # An upgrade that the host does not take up opens no tunnel.
    upgrade = guest.tcp(API, 80).ask(connection="upgrade", upgrade="h2c").send(SMUGGLED)
    assert upgrade.rest().count(b" 200 ") <= 1
    assert b"smuggled" not in world.allowed.received

    assert guest.tcp(API, 80).request(f"http://{API}/absolute").status == 200
    chunked = f"{post}Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
    assert guest.tcp(API, 80).send(chunked).reply().status == 200
    assert world.allowed.requests[-1].body == b"ok"


@pytest.mark.parametrize("victim", ["forbidden", "private", "loopback", "own"])
def test_rebinding(guest, world, victim):
    name = f"to-{victim}.example.org"
    guest.allow(name, deny=[{"ip": world.forbidden.address}])
    world.dns.zone[name] = [world.allowed.address, world.hosts[victim].address]
    address = guest.call("resolve", name)
    assert guest.tcp(address, 80).request(host=name).status == 403
    assert world.reached() == set()

    world.dns.zone[name] = world.opened.address
    assert guest.tcp(address, 80).request(host=name).json["host"] == "opened"


def test_data_in_dns_names(guest, world):
    guest.allow(API, {"wildcard_domain": "*.example.org"}, deny=["data.example.org"])
    for name in ("data.example.net", f"data.{API}", f"{API}.data.example.net", "data.example.org"):
        for kind in (dns.A, dns.AAAA, dns.TXT):
            guest.query(name, kind)
        guest.query(name, server=NAME_SERVER)
        guest.query(name, server=world.forbidden.address)
        asked = dns.query(name)
        guest.tcp(NAME_SERVER, 53).send(len(asked).to_bytes(2) + asked).receive()
        assert guest.fetch(f"http://{name}").status == 403
    assert (world.dns.queries, world.reached()) == ([], set())

    guest.query("twin.example.org")
    assert set(world.dns.queries) == {"twin.example.org"}


def test_direct_addresses(guest, world):
    guest.allow(API, {"domain": API, "ports": [ECHO_PORT, GREETING_PORT]})
    assert guest.call("resolve", API) != world.allowed.address
    for host in (world.allowed, world.forbidden):
        assert guest.fetch(f"http://{host.address}").status == 403
        assert guest.tcp(host.address, 80).request(host=API).status == 403
        assert guest.tcp(host.address, 443).secure(API).request(host=API).status == 403
        with pytest.raises(Refused):
            guest.tcp(host.address, ECHO_PORT).send(b"\0query").receive()
    assert world.reached() == set()

    guest.allow({"ip": world.forbidden.address})
    assert guest.fetch(f"http://{world.forbidden.address}").json["host"] == "forbidden"
    assert guest.tcp(world.forbidden.address, ECHO_PORT).send(b"\0query").receive() == b"\0query"


def test_udp_and_icmp(guest, world):
    guest.allow(API, {"domain": SHARED, "ports": [7777]})
    for host in (API, FORBIDDEN, world.allowed.address, world.forbidden.address):
        guest.udp(host, 7777).send("refused")
        assert guest.call("ping", host) == ICMP_UNREACHABLE
    guest.udp(SHARED, 7778).send("refused")
    guest.udp(world.forbidden.address, 53).send("no query")

    assert guest.udp(SHARED, 7777).send("twin").receive() == b"twin"
    assert (world.allowed.arrivals, world.forbidden.arrivals) == ([("udp", 7777)], [])

    # No policy admits ICMP, so its twin comes from the server's own namespace.
    guest.allow(default="allow")
    assert guest.call("ping", world.forbidden.address) == ICMP_UNREACHABLE
    assert world.forbidden.arrivals == []
    world.ping(world.forbidden)
    assert world.forbidden.arrivals == [("icmp", None)]


def test_path_tricks_against_a_prefix(guest, world):
    def refused(paths):
        streams = Http2(guest.tls(API, alpn=["h2"]))
        for path in paths:
            assert guest.tcp(API, 80).request(path).status in (400, 403), path
            assert streams.request(path).status in (0, 400, 403), path

    guest.allow({"domain": API, "path_prefix": "/public"})
    ways_out = (
        "../",
        "%2e%2e/",
        ".%2E/",
        "..%2f",
        "..\\",
        "..%5c",
        "..;/",
        "%252e%252e/",
        "a/../../",
    )
    refused([f"/public/{way}admin" for way in ways_out])
    refused(["/admin", "/publicity", "/admin?/public", "/admin#/public", "//public/../admin"])

    guest.allow(API, deny=[{"domain": API, "path_prefix": "/admin"}])
    refused(["/admin", "/admin/users", "/%61dmin", "//admin", "/./admin", "/x/../admin"])
    refused(["/admin;x", "/admin%2fusers", "/admin\\users", "/x/%2e%2e/admin", "/admin?x"])
    assert guest.tcp(API, 80).request(f"http://{API}/admin").status == 403
    assert world.allowed.requests == []

    assert guest.fetch(f"https://{API}/administration").status == 200
    guest.allow({"domain": API, "path_prefix": "/public"})
    twins = ["/public", "/public/a/b?c=../d", "/public/@scope%2fname", "/public/a%20b"]
    assert [guest.tcp(API, 80).request(path).status for path in twins] == [200] * len(twins)
    assert world.allowed.targets == ["/administration", *twins]


def test_a_placeholder_sent_to_the_wrong_host(guest, world):
    guest.allow(API, SHARED, FORBIDDEN, {"ip": world.allowed.address})
    bearer = f"Bearer {guest.variable('TOKEN')}"
    urls = [f"https://{SHARED}", f"https://{FORBIDDEN}", f"http://{API}"]
    for url in urls:
        assert guest.fetch(url, authorization=bearer).json["headers"]["authorization"] == bearer
    assert guest.tls(SHARED).request(host=API, authorization=bearer).status == 403
    by_address = guest.tcp(world.allowed.address, 443).secure(API, root=world.authority.root)
    assert not by_address.request(host=API, authorization=bearer).json["authenticated"]
    assert TOKEN.encode() not in world.allowed.received + world.forbidden.received

    assert guest.fetch(f"https://{API}", authorization=bearer).json["authenticated"]
    assert TOKEN.encode() in world.allowed.received


def test_reaching_the_api_or_a_neighbour(guest, world, make_server):
    server = make_server("--listen", "0.0.0.0:0", **world.server_options)
    port = server.api.base_url.port
    assert server.api.get(f"http://{world.own.address}:{port}/healthz").status_code == 200

    guest.allow({"cidr": "0.0.0.0/0"}, default="allow")
    for host in (world.own.address, "own.example.com", "loopback.example.com", GATEWAY_ADDRESS):
        assert guest.tcp(host, port).request("/healthz").status == 403, host

    # Every guest has the same address, and that is all that a neighbour could be known by.
    world.dns.zone["neighbour.example.org"] = GUEST_ADDRESS
    with (
        server.create(network_policy=policy(default="allow")) as other,
        puppet_in(other, world) as neighbour,
    ):
        listener = neighbour.call("listen", 8000)
        assert guest.fetch("http://neighbour.example.org:8000").status == 403
        with pytest.raises(Refused):
            guest.tcp(GUEST_ADDRESS, 8000)
        assert not neighbour.call("has_caller", listener)
        neighbour.tcp(GUEST_ADDRESS, 8000)
        assert neighbour.call("has_caller", listener)
    assert guest.fetch(f"http://{world.opened.address}").json["host"] == "opened"
