"""DNS, and how a name is held to in TLS and in other protocols."""

import ipaddress

import pytest

from harness import wait_until
from harness.network import dns
from harness.network.guest import Refused
from harness.network.host import ECHO_PORT, GREETING, GREETING_PORT
from harness.network.world import API, FORBIDDEN, SHARED

SYNTHETIC = ipaddress.ip_network("198.18.0.0/15")


def test_answers_are_synthetic_and_failures_are_true(guest, world):
    guest.allow(API, SHARED, "missing.example.com", "broken.example.com")
    addresses = [guest.query(name)[1] for name in (API, SHARED, FORBIDDEN)]
    assert len(set(addresses)) == 3
    assert all(ipaddress.ip_address(address) in SYNTHETIC for address in addresses)
    assert guest.query(API.upper(), server=world.forbidden.address) == (0, addresses[0])
    assert guest.query(API, dns.TXT) == (0, None)
    assert guest.query("missing.example.com") == (dns.NXDOMAIN, None)
    assert guest.query("broken.example.com") == (dns.SERVFAIL, None)
    assert world.reached() == set()


def test_the_hosts_file_and_aliases_are_followed(guest, world):
    guest.allow("listed.example.com", "alias.example.com")
    assert guest.fetch("https://listed.example.com").json["host"] == "allowed"
    assert world.dns.queries == []

    world.dns.zone["alias.example.com"] = SHARED
    assert guest.fetch("https://alias.example.com").json["host"] == "allowed"
    assert guest.fetch(f"https://{SHARED}").status == 403


def test_ipv6_is_dialled_and_policed_but_absent_from_the_guest(guest, world):
    guest.allow("six.example.com", deny=[{"cidr": "2001:db8::/32"}])
    assert guest.fetch("https://six.example.com").status == 403

    guest.allow(default="allow")
    assert guest.query("six.example.com", dns.AAAA) == (0, None)
    mac = guest.sandbox.sh("ip neighbour show dev eth0").split()[2]
    attempt = f"""
        switch=/proc/sys/net/ipv6/conf/eth0/disable_ipv6
        trap 'echo 1 >$switch' EXIT
        echo 0 >$switch
        ip address add 2001:db8::99/64 dev eth0 nodad
        ip neighbour add {world.six.address} lladdr {mac} dev eth0
        curl -sS --max-time 1 'http://[{world.six.address}]/' || echo failed"""
    assert guest.sandbox.sh(attempt, user="root") == "failed"
    assert world.reached() == set()

    assert guest.fetch("https://six.example.com").json["host"] == "six"


def test_tls_is_terminated_by_default(guest, world):
    for options in ({"default": "deny"}, {"default": "allow"}):
        guest.allow(API, **options)
        assert guest.fetch(f"https://{API}").status == 200
        with pytest.raises(Refused, match="CERTIFICATE_VERIFY_FAILED"):
            guest.tls(API, root=world.authority.root)


def test_upstream_certificates_are_verified(guest, world):
    names = ("impostor.example.com", "uncertified.example.net")
    guest.allow(*names)
    for name in names:
        reply = guest.fetch(f"https://{name}")
        assert reply.status == 502
        assert name.encode() in reply.body and b"TLS handshake failed" in reply.body
    assert world.reached() == {"impostor", "allowed"}
    assert world.impostor.received == world.allowed.received == b""


def test_an_unreachable_host_is_a_502(guest):
    guest.allow({"domain": API, "ports": [81]})
    assert guest.fetch(f"http://{API}:81").status == 502


@pytest.mark.parametrize(
    "weakening", [{"tls_interception": "off"}, {"tls_interception_exemptions": [{"domain": API}]}]
)
def test_exemptions_and_off_pass_tls_unread(guest, world, weakening):
    root = world.authority.root
    guest.allow({"domain": API, "path_prefix": "/echo"}, **weakening)
    with pytest.raises(Refused):
        guest.tls(API, root=root)

    guest.allow(API, **weakening)
    for name in (SHARED, None):
        with pytest.raises(Refused):
            guest.tcp(API, 443).secure(name, root=root)
    assert world.reached() == set()

    bearer = f"Bearer {guest.variable('TOKEN')}"
    told = guest.fetch(f"https://{API}", root=root, authorization=bearer).json
    assert told["headers"]["authorization"] == bearer


def test_an_exemption_grants_nothing_and_covers_no_other_host(guest, world):
    guest.allow(SHARED, tls_interception_exemptions=[{"domain": API}])
    with pytest.raises(Refused):
        guest.tls(API, root=world.authority.root)
    assert world.reached() == set()
    assert guest.fetch(f"https://{SHARED}").status == 200


def test_other_protocols_need_a_listed_port(guest, world):
    guest.allow(API, {"domain": SHARED, "ports": [80, 443]})
    for host, port in (API, ECHO_PORT), (API, 80), (SHARED, 80), (SHARED, 443), (SHARED, ECHO_PORT):
        with pytest.raises(Refused):
            guest.tcp(host, port).send(b"\0\0\0\x08query").receive()
    assert world.reached() == set()

    guest.allow({"domain": API, "ports": [ECHO_PORT, GREETING_PORT]})
    client_first = guest.tcp(API, ECHO_PORT).send(b"\0\0\0\x08query")
    guest.call("finish", client_first.handle)
    assert client_first.rest() == b"\0\0\0\x08query"
    server_first = guest.tcp(API, GREETING_PORT)
    assert server_first.receive() == GREETING
    assert server_first.send("SSH-2.0-guest\r\n").receive() == b"SSH-2.0-guest\r\n"


def test_late_or_dribbled_bytes_are_inspected_all_the_same(guest, world):
    guest.allow({"domain": API, "ports": [8080, 8443]})
    late_http, late_tls = guest.tcp(API, 8080), guest.tcp(API, 8443)
    wait_until(lambda: len(world.allowed.open_connections) == 2, "the gateway to stop waiting")
    late_http.send("GET /", pause=0.1).send(f" HTTP/1.1\r\nHost: {SHARED}:8080\r\n\r\n")
    assert late_http.reply().status == 403
    assert late_tls.secure(API).request(host=f"{SHARED}:8443").status == 403
    assert world.allowed.received == b""
    assert guest.fetch(f"http://{API}:8080").status == 200


def test_quic_is_refused_at_once(guest, world):
    guest.allow({"domain": API, "ports": [443]}, default="allow")
    for host in (API, world.allowed.address):
        with pytest.raises(Refused, match="ConnectionRefusedError"):
            guest.udp(host, 443).send("initial").receive()
    assert world.reached() == set()
    assert guest.udp(API, 7777).send("twin").receive() == b"twin"
