"""The server's connections, shared among tenants and clients without a key."""

import resource
import socket
from contextlib import ExitStack

import pytest

from harness import deadline, expect, metrics, wait_until

CONNECTIONS, RESERVE = 2048, 512


@pytest.fixture
def dial():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with ExitStack() as made:
        made.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)

        def connect(server, head):
            address = ("127.0.0.1", server.api.base_url.port)
            peer = made.enter_context(socket.create_connection(address, deadline()))
            peer.sendall(f"{head}\r\nHost: example.com\r\n\r\n".encode())
            return peer

        yield connect


def test_neither_a_tenant_nor_strangers_lock_another_tenant_out(make_server, dial):
    server = make_server("--public-metrics")
    busy, other, watcher = server.tenant("busy"), server.tenant("other"), server.client()
    expect(server.api.get("/healthz"))  # so that its connection is no tenant's
    unfinished = (
        f"POST /v1/sandboxes HTTP/1.1\r\nX-API-Key: {busy.key}\r\n"
        "Content-Type: application/json\r\nContent-Length: 2"
    )
    held = [dial(server, unfinished) for _ in range(CONNECTIONS - RESERVE)]
    wait_until(lambda: metrics.scrape(watcher)["http_requests_in_flight"] > len(held), "them all")
    assert expect(busy.get("/v1/sandboxes"), 429)["code"] == "rate_limited"

    # The server waits for each of these to hang up.
    for _ in range(RESERVE + 200):
        stranger = dial(server, "GET /healthz HTTP/1.1\r\nConnection: close")
        assert stranger.recv(12) == b"HTTP/1.1 200"
    expect(other.get("/v1/sandboxes"))

    held[0].sendall(b"{}")
    assert held[0].recv(12) == b"HTTP/1.1 422"
