"""What passes through interception. Responses from API are scrubbed, and those from SHARED not."""

import time

import pytest

from harness import wait_until
from harness.memory import bounded_memory
from harness.network.clients import Http2, WebSocket
from harness.network.records import egress_of
from harness.network.site import BLOCK
from harness.network.world import API, SHARED

each_host = pytest.mark.parametrize("host", [API, SHARED])


@pytest.fixture(autouse=True)
def _both_allowed(guest):
    guest.allow(API, SHARED)


@each_host
def test_http1_keeps_bodies_and_its_connection(guest, world, host):
    connection = guest.tls(host)
    assert connection.request("/echo", "PUT", BLOCK * 3).status == 200
    assert connection.request("/blocks?count=3").body == BLOCK * 3
    assert connection.request("/files/missing").status == 404
    connection.ask("/echo", "POST", expect="100-continue", content_length=2)
    connection.receive_until(b"HTTP/1.1 100")
    assert connection.send("ok").reply().status == 200
    assert [request.body for request in world.allowed.requests] == [BLOCK * 3, b"", b"", b"ok"]
    assert world.allowed.arrivals == [("tcp", 443)]


@each_host
def test_http2_carries_streams_side_by_side(guest, world, host):
    streams = Http2(guest.tls(host, alpn=["h2", "http/1.1"]))
    assert streams.connection.protocol == "h2"
    started = [streams.start(f"/blocks?count={count}") for count in range(4)]
    assert [streams.reply(stream).body for stream in started] == [BLOCK * n for n in range(4)]
    assert world.allowed.arrivals == [("tcp", 443)]


@pytest.mark.parametrize("url", [f"https://{API}", f"https://{SHARED}", f"http://{SHARED}"])
def test_grpc_streams_both_ways_and_ends_with_trailers(guest, world, url):
    streams = Http2(guest.open(url, alpn=["h2"]))
    fields = {"content_type": "application/grpc", "te": "trailers"}
    call = streams.start("/echo.Echo/Chat", "POST", is_whole=False, **fields)
    for text in (b"one", b"ends as the secret begins: t"):
        message = len(text).to_bytes(5) + text
        streams.peer.send_data(call, message)
        streams.until_body(call, message)
    streams.peer.end_stream(call)
    trailers = streams.reply(call).headers
    assert (trailers["grpc-status"], trailers["grpc-message"]) == ("0", "echoed")
    assert world.allowed.requests[0].headers["te"] == "trailers"


@pytest.mark.parametrize("url", [f"https://{API}", f"https://{SHARED}", f"http://{SHARED}"])
def test_websockets(guest, url):
    socket = WebSocket(guest.open(url))
    for message in (b"hello", b"", b"ends as the secret begins: tok_", BLOCK * 2):
        assert socket.exchange(message) == message


@each_host
def test_each_event_arrives_before_the_next_is_sent(guest, world, host):
    tokens = [f"data: {token}\n\n".encode() for token in ("one", "tok_", "three")]
    connection = guest.tls(host).ask("/events")
    for token in tokens:
        world.allowed.feed.put(token)
        connection.receive_until(token)
    world.allowed.feed.put(None)
    assert connection.reply().body == b"".join(tokens)

    streams = Http2(guest.tls(host, alpn=["h2"]))
    stream = streams.start("/events")
    streams.flush()
    for token in tokens:
        world.allowed.feed.put(token)
        streams.until_body(stream, token)


@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_a_guest_that_does_not_read_holds_the_host_back(guest, world, net_server, protocol):
    gateway, _ = egress_of(net_server, guest.sandbox)
    count = 16384  # a gibibyte

    def stalled():
        before = world.allowed.blocks_sent
        time.sleep(0.3)
        return before == world.allowed.blocks_sent and before

    with bounded_memory(gateway, 8):
        connection = guest.tls(API, alpn=[protocol])
        if protocol == "h2":
            streams = Http2(connection)
            stream = streams.start(f"/blocks?count={count}")
            for window in (None, stream):
                streams.peer.increment_flow_control_window(1 << 30, window)
            streams.flush()
        else:
            connection.ask(f"/blocks?count={count}")
        sent = wait_until(stalled, "the download to stall")
    assert sent < count / 16
    while world.allowed.blocks_sent == sent:
        assert guest.call("discard", connection.handle, 1 << 18) == 0
