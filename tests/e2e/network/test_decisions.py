"""What the gateway tells of its decisions, and its caps."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness import expect, metrics, wait_until
from harness.network import dns
from harness.network.clients import Http2
from harness.network.guest import GATEWAY_ADDRESS, Refused
from harness.network.host import ECHO_PORT
from harness.network.records import audit_of, audited
from harness.network.site import TOKEN_PARTS
from harness.network.world import API, FORBIDDEN

TCP_FLOWS_MAX = 1024
UDP_FLOWS_MAX = 256
QUERIES_MAX = 128


def test_decisions_are_counted(guest, net_server):
    def counts():
        series = metrics.scrape(net_server.api)
        return [series[f'gateway_decisions_total{{decision="{d}"}}'] for d in ("allow", "deny")]

    guest.allow(API)
    before = counts()
    guest.fetch(f"https://{API}")
    guest.fetch(f"https://{FORBIDDEN}")
    wait_until(lambda: all(now > then for now, then in zip(counts(), before, strict=True)), "both")


def test_each_allow_deny_and_injection_is_audited(guest, world, net_cli):
    name, sandbox = "audited.example.org", guest.sandbox
    guest.allow({"domain": name, "ports": [ECHO_PORT, 7777]}, API, deny=["no.example.org"])
    guest.fetch(f"https://{API}/audited?key=private", "PUT", x_key=guest.variable("TOKEN"))
    guest.fetch("http://no.example.org/refused")
    guest.tcp(name, ECHO_PORT).send(b"\0").receive()
    guest.udp(name, 7778).send("refused")
    guest.udp(name, 7777).send("allowed").receive()

    request = {"host": API, "port": 443, "method": "PUT", "path": "/audited"}
    audited(sandbox, action="allow", protocol="https", rule="allow[1]", **request)
    audited(sandbox, action="inject", secret="demo", sandbox_id=sandbox.id, **request)
    audited(sandbox, action="scrub", secret="demo", **request)
    audited(sandbox, action="deny", protocol="dns", host="no.example.org")
    audited(sandbox, action="deny", host="no.example.org", path="/refused", rule="deny[0]")
    audited(sandbox, action="allow", protocol="tcp", host=name, port=ECHO_PORT, rule="allow[0]")
    audited(sandbox, action="deny", protocol="udp", host=name, port=7778)
    audited(sandbox, action="allow", protocol="udp", host=name, port=7777)

    printed = net_cli.output("audit", sandbox.id)
    assert "no.example.org" in printed and "demo" in printed
    everything = (printed + json.dumps(audit_of(sandbox))).encode()
    assert not any(part in everything for part in (*TOKEN_PARTS, b"key=private"))


def test_a_403_names_the_host_and_says_how_to_allow_it(guest):
    guest.allow(API)
    replies = [guest.fetch(f"{scheme}://{FORBIDDEN}") for scheme in ("http", "https")]
    replies.append(Http2(guest.tls(FORBIDDEN, alpn=["h2"])).request())
    for reply in replies:
        assert reply.status == 403
        assert f"--allow {FORBIDDEN}".encode() in reply.body


def test_connections_are_capped(guest, world):
    guest.allow(API)
    address = guest.call("resolve", API)
    first = guest.tcp(API, 80)
    guest.call("flood", address, 80, TCP_FLOWS_MAX - 1)
    with pytest.raises(Refused):
        guest.fetch(f"http://{API}")
    assert first.request().status == 200

    guest.call("close_all")
    wait_until(lambda: guest.can_fetch(f"http://{API}"), "room for a connection")


def test_udp_flows_are_capped(guest, world):
    guest.allow({"ip": world.allowed.address})
    first = guest.udp(world.allowed.address, 7777)
    assert first.send("one").receive() == b"one"
    for _ in range(10):
        guest.call("scatter", world.allowed.address, 7777, UDP_FLOWS_MAX // 8)
        assert first.send("still").receive() == b"still"
    assert UDP_FLOWS_MAX / 2 < len(world.allowed.arrivals) - 10 <= UDP_FLOWS_MAX


def test_queries_are_capped(guest, world):
    guest.allow(API, {"wildcard_domain": "*.example.org"})
    world.dns.zone["*.example.org"] = dns.SILENCE
    resolver = guest.udp(GATEWAY_ADDRESS, 53)
    guest.call(
        "send_each", resolver.handle, [dns.query(f"{n}.example.org").hex() for n in range(200)]
    )
    assert dns.outcome(resolver.receive()) == (dns.SERVFAIL, None)
    assert 0 < len(set(world.dns.queries)) <= QUERIES_MAX

    world.forget()
    wait_until(lambda: guest.query("0.example.org")[1], "the host to ask again")
    wait_until(lambda: guest.can_fetch(f"http://{API}"), "room for a query")


def test_events_wait_while_the_database_takes_none(guest, net_server):
    """A full disk can refuse an event just after it has taken the change itself."""
    refusal = "CREATE TRIGGER full BEFORE INSERT ON audit_events BEGIN SELECT RAISE(ABORT, ''); END"
    sandbox, denials = guest.sandbox, 'gateway_decisions_total{decision="deny"}'
    guest.allow(API)
    with closing(sqlite3.connect(net_server.data_dir / "airlock.db")) as database:
        database.execute(refusal)
        try:
            update = sandbox.api.operate("PATCH", sandbox.path, json={"metadata": {}})
            key = expect(sandbox.api.post("/v1/keys", json={"tenant": "audited"}), 201)
            counted = metrics.scrape(sandbox.api)
            assert guest.fetch(f"https://{FORBIDDEN}/unwritten").status == 403
            wait_until(lambda: metrics.scrape(sandbox.api)[denials] > counted[denials], "a denial")
            assert update["id"] not in [event.get("target") for event in audit_of(sandbox)]
        finally:
            database.execute("DROP TRIGGER full")

    audited(sandbox, action="deny", path="/unwritten")
    assert [event.get("target") for event in audit_of(sandbox)].count(update["id"]) == 1
    assert sandbox.api.pages("/v1/audit", action="key.create")[0]["target"] == key["id"]
