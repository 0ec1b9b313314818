"""The dialer alone, among the test hosts. No VM runs."""

import json
import os
import socket
from contextlib import closing

import pytest

from harness import host, wait_until
from harness.network import dns
from harness.network.dialer import Dialer
from harness.network.host import ECHO_PORT
from harness.network.listeners import Listeners
from harness.network.world import ADDRESSES, API, FORBIDDEN, NAME_SERVER
from testnet import new_namespace

ALLOWED = ADDRESSES["allowed"]
UDP_PORT = 7777
CLOSED_PORT = 9
TRUNCATED = 0x0200
REQUESTS_MAX, LOOKUPS_MAX, UDP_FLOWS_MAX = 512, 128, 256


@pytest.fixture
def dialer(world, tmp_path_factory):
    with Dialer(world.inside, tmp_path_factory.mktemp("dialer") / "socket") as made:
        yield made
        if made.process.returncode is None:
            made.peer.close()
            assert made.ending() == (0, "")


@pytest.fixture
def rewrite(world):
    """Replaces the text of resolv.conf or hosts in the dialer's namespace."""
    before = {name: (world.directory / name).read_text() for name in ("resolv.conf", "hosts")}
    yield lambda name, text: (world.directory / name).write_text(text)
    for name, text in before.items():
        (world.directory / name).write_text(text)


@pytest.fixture
def silent(world):
    """An address on the test's link whose packets nobody takes."""
    world.inside.ip("neighbour add 203.0.113.99 lladdr 02:00:00:00:00:99 dev wire")
    yield "203.0.113.99"
    world.inside.ip("neighbour delete 203.0.113.99 dev wire")


def echoes(answer):
    answer.socket.send(b"hello")
    return answer.socket.recv(16) == b"hello"


def test_nothing_is_allowed_without_a_usable_configuration(dialer, world):
    assert dialer.dial(API, ECHO_PORT).outcome == "denied"
    for text, problem in {
        "{": "not JSON",
        '{"policy": {}}': "policy: egress: is required",
        '{"policy": {"egress": {"default_action": "allow"}}, "allow_private": ["x"]}': "[0]",
    }.items():
        dialer.configure("allow")
        assert problem in dialer.send_configuration(text)
        assert dialer.dial(API, ECHO_PORT).outcome == "denied"
    assert (world.dns.queries, world.reached()) == ([], set())


def test_it_keeps_to_the_ceiling_itself(dialer, world):
    denied = [{"domain": FORBIDDEN}, {"ip": ADDRESSES["six"]}]
    ceiling = {"egress": {"default_action": "allow", "deny": denied}}
    policy = {"egress": {"default_action": "allow", "precedence": "allow", "allow": denied}}
    assert dialer.send_configuration(json.dumps({"policy": policy, "ceiling": ceiling})) == ""

    for beyond in (FORBIDDEN, ADDRESSES["six"], "six.example.com"):
        answer = dialer.dial(beyond, ECHO_PORT)
        assert (answer.outcome, "ceiling" in answer.reason) == ("denied", True)
    assert echoes(dialer.dial(API, ECHO_PORT))
    assert world.reached() == {"allowed"}

    assert "ceiling" in dialer.send_configuration(json.dumps({"policy": policy, "ceiling": {}}))
    assert dialer.dial(API, ECHO_PORT).outcome == "denied"


def test_it_judges_name_and_port_itself(dialer, world):
    dialer.configure(allow=[{"domain": API, "ports": [ECHO_PORT]}])

    for refused in [(FORBIDDEN,), (FORBIDDEN, ECHO_PORT), (API, 80), (ALLOWED, ECHO_PORT)]:
        assert dialer.dial(*refused).outcome == "denied"
    assert (world.dns.queries, world.reached()) == ([], set())
    assert dialer.dial(API).outcome == "done"
    assert not world.reached()

    answer = dialer.dial("API.example.com.", ECHO_PORT)
    assert answer.socket.getpeername() == (answer.address, ECHO_PORT) == (ALLOWED, ECHO_PORT)
    assert echoes(answer)


def test_each_failure_has_its_outcome(dialer):
    dialer.configure("allow")

    assert dialer.dial("missing.example.com").outcome == "no such name"
    assert dialer.dial("broken.example.com").outcome == "failed"
    refused = dialer.dial(API, CLOSED_PORT)
    assert (refused.outcome, refused.reason) == ("failed", "cannot connect: Connection refused")
    assert "unreachable" in dialer.dial("192.0.2.1", ECHO_PORT).reason


@pytest.mark.parametrize("name", ["private", "loopback", "own", "own_six"])
def test_a_guarded_host_is_refused_until_it_is_opened(dialer, world, name):
    address = ADDRESSES[name]
    world.dns.zone["alias.example.com"] = f"{name.replace('_', '-')}.example.com"
    wrapped = f"[{address}]" if ":" in address else f"::ffff:{address}"
    spellings = [address, wrapped, "alias.example.com"]
    dialer.configure("allow", allow=[{"ip": address}], opened=[ADDRESSES["opened"]])

    for spelling in spellings:
        for request in [(), (ECHO_PORT,), (UDP_PORT, True)]:
            answer = dialer.dial(spelling, *request)
            assert (answer.outcome, answer.address) == ("blocked", address)
            assert address not in answer.reason
    assert not world.reached()

    dialer.configure("allow", opened=[address])
    assert all(echoes(dialer.dial(spelling, ECHO_PORT)) for spelling in spellings)


def test_a_number_is_not_resolved_as_a_name(dialer, world):
    dialer.configure("allow")

    for spelling in ["2130706434", "0x7f000002", "0177.0.0.2", "127.2", "127.0.0.2.", ""]:
        assert dialer.dial(spelling, ECHO_PORT).outcome == "denied"
    assert (world.dns.queries, world.reached()) == ([], set())


def test_an_address_that_the_host_gains_later_is_refused(dialer, world):
    dialer.configure("allow")
    assert dialer.dial("198.51.100.77").outcome == "done"

    world.inside.ip("address add 198.51.100.77/32 dev lo")
    try:
        assert "own addresses" in dialer.dial("198.51.100.77", ECHO_PORT).reason
    finally:
        world.inside.ip("address delete 198.51.100.77/32 dev lo")


def test_each_answer_of_a_rebinding_name_is_judged(dialer, world):
    world.dns.zone[API] = [ALLOWED, ADDRESSES["loopback"], ADDRESSES["forbidden"]]
    dialer.configure(allow=[{"domain": API}], deny=[{"ip": ADDRESSES["forbidden"]}])

    assert dialer.dial(API).outcome == "done"
    assert [dialer.dial(API, ECHO_PORT).outcome for _ in range(2)] == ["blocked", "denied"]
    assert not world.reached()


def test_permitted_addresses_are_tried_in_turn(dialer, world, rewrite, silent):
    unusable = [ADDRESSES["private"], ADDRESSES["forbidden"], silent, NAME_SERVER, "192.0.2.1"]
    dialer.configure("allow", deny=[{"ip": ADDRESSES["forbidden"]}])

    for last in ("allowed", "six"):
        rewrite("hosts", "".join(f"{each} {last}.test\n" for each in [*unusable, ADDRESSES[last]]))
        answer = dialer.dial(f"{last}.test", ECHO_PORT)
        assert (answer.address, echoes(answer)) == (ADDRESSES[last], True)
    assert (world.dns.queries, world.reached()) == ([], {"allowed", "six"})


def test_no_search_domain_applies(dialer, world, rewrite):
    rewrite("resolv.conf", f"nameserver {NAME_SERVER}\nsearch example.org\noptions ndots:5\n")
    dialer.configure("allow")

    assert dialer.dial("intranet").outcome == "no such name"
    assert dialer.dial("missing.example.com").outcome == "no such name"
    assert set(world.dns.queries) == {"intranet", "missing.example.com"}
    assert dialer.dial("intranet.example.org").outcome == "done"


def test_an_answer_is_remembered_but_judged_each_time(dialer, world, rewrite):
    def with_a_lifetime(asked):
        return world.dns.answer(asked).replace(b"\0\1\0\1\0\0\0\0", b"\0\1\0\1\0\0\1\0")

    rewrite("resolv.conf", "nameserver 127.0.0.53\n")
    dialer.configure("allow", deny=[{"ip": ALLOWED, "ports": [ECHO_PORT]}])
    with closing(Listeners(world.inside, "127.0.0.53")) as name_server:
        name_server.udp(53, with_a_lifetime)
        assert dialer.dial(API).outcome == "done"
        assert dialer.dial(API, ECHO_PORT).outcome == "denied"
    assert world.dns.queries == [API, API]  # one for each family


def test_a_truncated_answer_is_fetched_over_tcp(dialer, world, rewrite):
    def serve(connection):
        with connection.makefile("rb") as stream:
            while size := int.from_bytes(stream.read(2)):
                answer = world.dns.answer(stream.read(size))
                connection.sendall(len(answer).to_bytes(2) + answer)

    rewrite("resolv.conf", "nameserver 127.0.0.54\n")
    dialer.configure("allow")
    with closing(Listeners(world.inside, "127.0.0.54")) as name_server:
        name_server.udp(53, lambda asked: dns.reply(asked, code=TRUNCATED))
        name_server.tcp(53, serve)
        assert dialer.dial(API).address == ALLOWED


def test_it_ends_once_a_replaced_resolv_conf_has_failed(world, tmp_path):
    old, new = tmp_path / "resolv.conf", tmp_path / "new"
    old.write_text("nameserver 127.0.0.53\n")
    new.write_text("nameserver 127.0.0.54\n")
    with new_namespace() as alone:
        alone.cover("/etc/resolv.conf", old)
        with Dialer(alone, tmp_path / "socket") as dialer:
            dialer.configure("allow")
            assert dialer.dial("before.example.com").outcome == "failed"

            new.replace(old)
            with closing(Listeners(alone, "127.0.0.53")) as name_server:
                name_server.udp(53, world.dns.answer)
                assert dialer.dial("missing.example.com").outcome == "no such name"
            dialer.ask("after.example.com", ECHO_PORT)
            assert dialer.ending() == (1, "the host's resolv.conf has been replaced\n")


def test_udp_is_relayed_until_a_policy_forbids_it(dialer, world):
    rules = [{"domain": API, "ports": [UDP_PORT]}, {"ip": ADDRESSES["six"]}]
    dialer.configure(allow=rules)
    named, direct = (dialer.dial(to, UDP_PORT, udp=True) for to in (API, ADDRESSES["six"]))

    assert (named.socket.family, named.socket.type) == (socket.AF_UNIX, socket.SOCK_SEQPACKET)
    named.socket.send(large := os.urandom(65507))
    assert named.socket.recv(65536) == large

    dialer.configure(allow=rules, deny=[{"ip": ALLOWED}])
    assert named.socket.recv(16) == b""
    assert echoes(direct)


def test_a_udp_flow_outlives_an_icmp_error(dialer, world):
    dialer.configure("allow")
    flow = dialer.dial(API, CLOSED_PORT, udp=True)
    flow.socket.send(b"")
    wait_until(lambda: ("udp", CLOSED_PORT) in world.allowed.arrivals, "the empty datagram")
    dialer.dial(API)

    with closing(Listeners(world.outside, ALLOWED)) as late:
        late.udp(CLOSED_PORT, lambda datagram: datagram)
        assert echoes(flow)


def test_udp_flows_are_capped(dialer):
    dialer.configure("allow")
    flows = [dialer.dial(ALLOWED, UDP_PORT, udp=True) for _ in range(UDP_FLOWS_MAX + 1)]

    assert [flow.outcome for flow in flows] == ["done"] * UDP_FLOWS_MAX + ["busy"]
    flows[0].socket.close()
    wait_until(lambda: dialer.dial(ALLOWED, UDP_PORT, udp=True).socket, "room for a flow")


@pytest.mark.parametrize("limit", [REQUESTS_MAX, LOOKUPS_MAX], ids=["dials", "lookups"])
def test_waiting_requests_are_capped_and_end_with_their_rule(dialer, rewrite, silent, limit):
    rewrite("resolv.conf", f"nameserver {silent}\n")
    dialer.configure("allow")
    hosts = [silent if limit == REQUESTS_MAX else f"h{n}.example.org" for n in range(limit + 1)]
    serials = [dialer.ask(each, ECHO_PORT) for each in hosts]

    assert dialer.answer()[:2] == (serials.pop(), "busy")
    dialer.configure("deny")
    assert sorted(dialer.answer()[:2] for _ in serials) == [(each, "denied") for each in serials]


def test_withdrawing_a_range_that_was_in_use_ends_it(dialer):
    dialer.configure("allow", opened=[ADDRESSES["opened"], ADDRESSES["loopback"], ALLOWED])
    assert echoes(dialer.dial(ADDRESSES["opened"], ECHO_PORT))
    assert echoes(dialer.dial(ALLOWED, ECHO_PORT))
    dialer.connect()
    dialer.configure("allow", opened=["10.77.0.0/24"])

    assert dialer.send_configuration('{"policy": null}') is None
    assert dialer.ending() == (1, "a range that was in use has left --allow-private\n")


def test_it_is_filtered_and_ends_on_a_message_that_is_no_request(dialer):
    ours, its = (host.status(pid)["Seccomp_filters"] for pid in (os.getpid(), dialer.process.pid))
    assert int(its) == int(ours) + 1

    dialer.peer.send(b"\x10\x01\0\0\0")
    assert dialer.ending() == (1, "the gateway sent something that is no request\n")
