"""The gateway alone, with no VM: its limits, how flows end, and a server that comes and goes."""

import os
import random
import resource
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.network.dns import query
from harness.network.guest import GATEWAY_ADDRESS
from harness.network.rig import BLOCKED_ADDRESS, NO_SUCH_NAME, Rig, wire_up
from testnet import Authority, new_namespace

NAME = "api.example.com"
BY_NAME = {"domain": NAME}
ON_PORT = {"domain": NAME, "ports": [7000]}
ADDRESS = "203.0.113.9"
UNKNOWN = "198.19.0.1"
REQUEST = f"GET / HTTP/1.1\r\nHost: {NAME}\r\n\r\n".encode()
UDP = socket.SOCK_DGRAM

# As in src/gateway/gateway.h.
TCP_FLOWS_MAX, UDP_FLOWS_MAX, HANDSHAKES_MAX, QUERIES_MAX = 1024, 256, 256, 128


@pytest.fixture(scope="module")
def namespaces():
    if os.geteuid() != 0:
        pytest.skip("only root can make the gateway's network")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with new_namespace() as guest, new_namespace() as gateway:
        wire_up(guest, gateway)
        yield guest, gateway


@pytest.fixture
def rig(namespaces):
    with Rig(*namespaces) as made:
        yield made


def read_to_end(stream):
    return b"".join(iter(lambda: stream.recv(1 << 20), b""))


def assert_reset(stream):
    with pytest.raises(ConnectionResetError):
        read_to_end(stream)


def hello(name, extension=b""):
    def vector(width, content):
        return len(content).to_bytes(width, "big") + content

    server_name = b"\0\0" + vector(2, vector(2, b"\0" + vector(2, name.encode())))
    body = b"\3\3" + bytes(33) + b"\0\2\x13\1\1\0" + vector(2, server_name + extension)
    return b"\x16\3\1" + vector(2, b"\1" + vector(3, body))


def test_a_tunnel_carries_bulk_both_ways_and_each_end_apart(rig):
    rig.configure(ON_PORT)
    guest, upstream = rig.connect(rig.resolve(NAME), 7000), rig.accept()
    upstream.sendall(b"220 the server speaks first\r\n")
    assert guest.recv(100) == b"220 the server speaks first\r\n"

    data = b"\0" + random.Random(1).randbytes(16 << 20)
    with ThreadPoolExecutor() as threads:
        for sender, receiver in ((guest, upstream), (upstream, guest)):
            received = threads.submit(read_to_end, receiver)
            sender.sendall(data)
            sender.shutdown(socket.SHUT_WR)
            assert received.result() == data
    rig.await_connections(0)
    assert rig.counters == (0, 1, 0, 0, 2 * len(data) + 29)


def test_a_reset_is_passed_on_after_the_bytes_before_it(rig):
    rig.configure({"ip": ADDRESS})
    guest, upstream = rig.connect(ADDRESS, 7000), rig.accept()
    guest.sendall(b"\0")
    assert upstream.recv(1) == b"\0"
    upstream.sendall(b"goodbye")
    upstream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    upstream.close()
    assert guest.recv(100) == b"goodbye"
    assert_reset(guest)


@pytest.mark.parametrize("rest", [b" / HTTP/1.1\r\nHost: other.example.com\r\n\r\n", b" now\r\n"])
def test_a_word_passes_at_once_but_cannot_grow_into_a_request(rig, rest):
    rig.configure(ON_PORT)
    guest, upstream = rig.connect(rig.resolve(NAME), 7000), rig.accept()
    guest.sendall(b"ping")
    assert upstream.recv(100) == b"ping"
    guest.sendall(rest)
    if b"HTTP" in rest:
        with pytest.raises(ConnectionResetError):
            upstream.recv(100)
        assert rig.await_event("after other bytes").decision == "deny"
    else:
        assert upstream.recv(100) == rest


def test_http2_in_the_clear_is_inspected_although_its_server_spoke_first(rig):
    settings = b"\0\0\0\4\0\0\0\0\0"
    rig.configure(ON_PORT)
    guest, upstream = rig.connect(rig.resolve(NAME), 7000), rig.accept()
    upstream.sendall(settings)
    while not rig.counters or rig.counters[4] < len(settings):
        rig.hear()

    get = b"\x82\x86\x84\x01\x0b" + b"example.org"
    headers = len(get).to_bytes(3, "big") + b"\1\5\0\0\0\1" + get
    guest.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + headers)
    while not (denials := [event for event in rig.events if event.decision == "deny"]):
        rig.hear()
    assert denials[0].method == "GET"


def test_the_guest_names_the_host_of_an_address_that_a_former_gateway_gave(rig):
    rig.configure(BY_NAME, interception="off")
    for port, opening in ((80, REQUEST), (443, hello(NAME))):
        rig.connect(UNKNOWN, port).sendall(opening)
        assert rig.accept().recv(1000) == opening

    forbidden = rig.connect(UNKNOWN, 80)
    forbidden.sendall(REQUEST.replace(b"api", b"www"))
    assert b"--allow www.example.com" in read_to_end(forbidden)
    nameless = rig.connect(UNKNOWN, 7000)
    nameless.sendall(b"\0")
    assert_reset(nameless)
    assert not rig.was_asked()


def test_unread_tls_needs_a_plain_and_agreeing_name(rig):
    rig.configure(BY_NAME, interception="off")
    address = rig.resolve(NAME)
    for opening, reason in (
        (hello("www.example.com"), f"the address of {NAME}"),
        (hello(NAME, b"\xfe\x0d\0\1\0"), "encrypted ClientHello"),
        (hello(NAME, b"\0"), "malformed"),
    ):
        rig.connect(address, 443).sendall(opening)
        assert rig.await_event(reason).decision == "deny"
    assert not rig.was_asked()
    rig.connect(address, 443).sendall(hello(NAME))
    assert rig.accept().recv(1000) == hello(NAME)


def test_a_strict_client_accepts_the_leaves_of_each_new_intermediate(rig):
    long_name = f"{'a' * 63}.{'b' * 63}.example.com"
    for issuer in ("first", "second"):
        authority = Authority(rig.directory, issuer)
        rig.configure(certificate=authority.root.read_text(), key=authority.key.read_text())
        context = ssl.create_default_context(cafile=authority.root)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        for host, address in ((NAME, UNKNOWN), (long_name, UNKNOWN), (ADDRESS, ADDRESS)):
            with context.wrap_socket(rig.connect(address, 443), server_hostname=host) as guest:
                guest.sendall(REQUEST.replace(NAME.encode(), host.encode()))
                assert f"--allow {host}".encode() in read_to_end(guest)
    assert not rig.was_asked()


def test_queries_over_tcp_are_answered_in_order(rig):
    rig.configure({"wildcard_domain": "*.example.com"})
    guest = rig.connect(ADDRESS, 53)
    for name in ("missing.example.com", "example.org", "private.example.com"):
        guest.sendall(struct.pack(">H", len(query(name))) + query(name))
    guest.shutdown(socket.SHUT_WR)
    rig.answer(rig.take_request(), NO_SUCH_NAME)
    rig.answer(rig.take_request(), BLOCKED_ADDRESS)

    with guest.makefile("rb") as stream:
        replies = [stream.read(int.from_bytes(stream.read(2), "big")) for _ in range(3)]
        assert stream.read() == b""
    assert [(reply[3] & 15, reply[7]) for reply in replies] == [(3, 0), (0, 1), (0, 1)]


def test_a_new_policy_closes_flows_before_it_is_confirmed(rig):
    rig.configure(ON_PORT)
    address = rig.resolve(NAME)
    rig.connect(address, 7000).sendall(b"\0")
    stream = rig.accept()
    rig.connect(address, 7000, UDP).send(b"ping")
    datagrams = rig.accept_datagrams()
    assert (stream.recv(1), datagrams.recv(100)) == (b"\0", b"ping")
    late = rig.connect(address, 7000)
    late.sendall(b"\0")
    assert rig.dialer.recv(1, socket.MSG_PEEK)

    rig.configure(ON_PORT, deny=[{"ip": ADDRESS}])
    stream.setblocking(False)
    datagrams.setblocking(False)
    assert_reset(stream)
    assert datagrams.recv(100) == b""
    # The dialer had judged this one by the old policy.
    assert read_to_end(rig.accept()) == b""
    assert_reset(late)


def test_an_unusable_configuration_leaves_nothing_allowed(rig):
    rig.configure(default="allow")
    guest, upstream = rig.connect(ADDRESS, 7000), rig.accept()
    upstream.sendall(b"hello")
    assert guest.recv(5) == b"hello"
    assert "JSON" in rig.configure_with('{"policy": ')
    assert_reset(guest)
    with pytest.raises(ConnectionResetError):
        rig.connect(ADDRESS, 7000).recv(1)
    assert not rig.was_asked()


def test_a_replaced_key_is_wiped(rig):
    key = "x" * 100 + "the signing key"
    rig.configure(certificate="one", key=key)
    if not rig.heap_holds(b"the signing key"):
        pytest.skip("this build's allocator does not use the heap")
    rig.configure(certificate="two", key="another")
    assert not rig.heap_holds(b"the signing key")


def test_connections_past_the_limit_are_reset(rig):
    rig.configure(BY_NAME)
    held = [rig.connect(UNKNOWN, 80) for _ in range(TCP_FLOWS_MAX)]
    with pytest.raises(ConnectionResetError):
        rig.connect(UNKNOWN, 80).recv(1)
    rig.await_event("too many connections")
    held.pop().close()
    rig.await_connections(TCP_FLOWS_MAX - 1)
    rig.connect(UNKNOWN, 80).sendall(REQUEST)
    assert rig.accept().recv(1000) == REQUEST


def test_handshakes_queries_and_udp_flows_are_limited(rig):
    rig.configure(default="allow")
    for count, port, kind, opening, reason in (
        (HANDSHAKES_MAX, 443, socket.SOCK_STREAM, hello(NAME), "too many TLS handshakes"),
        (QUERIES_MAX, 53, UDP, query(NAME), "too many queries"),
        (UDP_FLOWS_MAX, 7000, UDP, b"ping", "too many UDP flows"),
    ):
        address = UNKNOWN if port == 443 else ADDRESS
        for _ in range(count):
            rig.connect(address, port, kind).send(opening)
            rig.take_request()
        rig.connect(address, port, kind).send(opening)
        assert rig.await_event(reason).decision == "deny"
        assert not rig.was_asked()


def test_a_guest_that_waits_for_a_forbidden_server_is_not_left_waiting(rig):
    rig.configure(BY_NAME)
    assert_reset(rig.connect(ADDRESS, 25))
    event = rig.await_event("no allow rule")
    assert (event.decision, event.protocol, event.host, event.port) == ("deny", "tcp", ADDRESS, 25)


def test_a_gateway_hands_over_its_queued_events_before_it_ends(rig):
    rig.configure(BY_NAME)
    flood = 4000
    resolver = rig.connect(GATEWAY_ADDRESS, 53, UDP)
    for _ in range(flood):
        resolver.send(query("no.example.org"))
        resolver.recv(512)
    rig.finish()
    assert [event.decision for event in rig.events] == ["deny"] * flood


def test_a_flood_while_the_server_is_away_is_counted_and_hides_no_admission(rig):
    rig.configure(BY_NAME)
    rig.control.close()
    flood = 2000
    resolver = rig.connect(GATEWAY_ADDRESS, 53, UDP)
    for _ in range(flood):
        resolver.send(query(".".join(["a" * 60] * 4)))
        resolver.recv(512)
    rig.resolve(NAME)

    rig.attach()
    dropped = rig.await_event("queue was full")
    decisions = [event.decision for event in rig.events]
    assert dropped.decision == "dropped"
    assert (decisions.count("deny") + dropped.count, decisions.count("allow")) == (flood, 1)
