"""HTTP, WebSocket and SSE to a server in a guest, by each of the three ways there."""

import hashlib
import json
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from harness import deadline, expect, sse, wait_until
from harness.guest_site import BLOCK
from harness.memory import bounded_memory, wait_until_stalled
from harness.ports import HTTP, UNUSED, Way, expose, port_session, start_site
from harness.sdk import e2b_id
from harness.session import Session

CONNECTIONS_MAX = 128


@pytest.fixture
def by_session(server, site):
    return Way.by_session(server, port_session(site))


@pytest.fixture
def by_headers(server, site):
    expose(site, visibility="public")
    return Way.by_headers(server, site.id)


@pytest.fixture
def by_host(server, site):
    return Way.by_host(server, expose(site, visibility="public")["host"])


@pytest.fixture(params=["by_session", "by_headers", "by_host"])
def way(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["by_session", "by_headers"])
def shared_origin(request):
    return request.getfixturevalue(request.param)


def head(*fields, status="200 OK"):
    return "\r\n".join([f"HTTP/1.1 {status}", *fields, "", ""]).encode()


def empty(*fields, status="200 OK"):
    return head("Content-Length: 0", *fields, status=status)


def test_requests_arrive_as_they_were_sent(way):
    body = random.Random(1).randbytes(300_000)
    with way.client() as client:
        for method in ("GET", "POST", "PUT", "DELETE", "OPTIONS", "PROPFIND"):
            seen = expect(client.request(method, "/a%2Fb/c:d?token=1&x=%20", content=body))
            assert (seen["method"], seen["target"]) == (method, "/a%2Fb/c:d?token=1&x=%20")
            assert seen["md5"] == hashlib.md5(body).hexdigest()
        chunked = expect(client.post("/", content=iter([body[:7], body[7:]]), headers={"A": "b"}))
        assert (chunked["md5"], chunked["headers"]["a"]) == (seen["md5"], "b")
        described = client.head("/")
        assert (described.content, int(described.headers["content-length"]) > 0) == (b"", True)


def test_a_target_that_the_api_would_refuse_is_the_guest_s_to_judge(way):
    with way.client() as client:
        target = f"{way.prefix}/100%?q=50%&nul=%00".encode()
        assert expect(client.get("/", extensions={"target": target}))["target"] == (
            "/100%?q=50%&nul=%00"
        )


def test_the_api_s_paths_lead_to_the_guest(server, way):
    for path in ("/v1/sandboxes", "/sandboxes", "/healthz", "/files"):
        assert expect(way.get(path, headers={"X-API-Key": server.key}))["target"] == path


def test_events_arrive_one_by_one(way):
    with way.client() as client, client.stream("GET", "/events?next") as reply:
        events = sse.parse(reply.iter_lines())
        assert next(events).data == "first"
        client.get("/note?next")
        assert next(events).data == "second"


def test_a_websocket_carries_messages_both_ways(way):
    large = random.Random(2).randbytes(700_000)
    with way.socket(subprotocols=["chat"]) as connection:
        assert json.loads(connection.recv(deadline()))["target"] == "/socket"
        assert connection.subprotocol == "chat"
        for message in ("héllo", large):
            connection.send(message)
            assert connection.recv(deadline()) == message
        connection.close(4001)
        assert connection.close_code == 4001


def test_a_browser_shows_its_token_as_a_subprotocol(server, site):
    session = port_session(site)
    way = Way(server.url, {}, session.reply["attach"]["url"])
    for others, chosen in (([], session.token), (["chat"], "chat")):
        with way.socket(subprotocols=[session.token, *others]) as connection:
            assert connection.subprotocol == chosen
            assert session.token not in connection.recv(deadline())


def test_the_guest_learns_that_a_client_has_left(by_host):
    with by_host.client() as client:
        with client.stream("GET", "/hold?gone") as reply:
            assert next(reply.iter_lines()) == "held"
        assert expect(client.get("/await?gone")) == "left"


def test_curl_reaches_a_name_under_localhost(by_host):
    assert by_host.host.endswith(f".localhost:{urlsplit(by_host.server_url).port}")
    command = ["curl", "--silent", "--fail", "--noproxy", "*", f"http://{by_host.host}/page"]
    seen = json.loads(subprocess.check_output(command, timeout=deadline()))
    assert (seen["target"], seen["headers"]["host"]) == ("/page", by_host.host)


def test_one_connection_is_routed_anew_for_each_request(server, by_host):
    with Way(server.url, {}).client() as client:
        replies = [client.get("/healthz", headers=h) for h in ({"Host": by_host.host}, {}) * 2]
    assert ["target" in reply.json() for reply in replies] == [True, False, True, False]
    assert len({id(reply.extensions["network_stream"]) for reply in replies}) == 1


def test_many_requests_at_once_each_get_their_own_reply(by_host):
    with by_host.client() as client, ThreadPoolExecutor(24) as pool:
        targets = [f"/{number}" for number in range(72)]
        assert [expect(reply)["target"] for reply in pool.map(client.get, targets)] == targets


def test_a_stalled_reader_holds_the_guest_back(server, by_host):
    blocks = 640
    with (
        bounded_memory(server.pid, 8),
        by_host.client() as client,
        client.stream("GET", f"/blocks?{blocks}") as reply,
    ):
        wait_until_stalled(server.pid)
        assert [piece == BLOCK for piece in reply.iter_bytes(len(BLOCK))] == [True] * blocks


def test_a_stalled_guest_holds_the_sender_back(server, by_host):
    blocks = 640
    with bounded_memory(server.pid, 8), by_host.client() as client, ThreadPoolExecutor() as pool:
        size = {"Content-Length": str(blocks * len(BLOCK))}
        sent = pool.submit(client.post, "/late?read", content=iter([BLOCK] * blocks), headers=size)
        wait_until_stalled(server.pid)
        client.get("/note?read")
        assert expect(sent.result()) == blocks * len(BLOCK)


def test_traffic_leaves_room_for_commands(server, site, by_host):
    address = urlsplit(server.url)
    with ExitStack() as held:
        for _ in range(CONNECTIONS_MAX):
            connection = socket.create_connection((address.hostname, address.port), deadline())
            held.enter_context(connection)
            connection.sendall(f"GET /hold HTTP/1.1\r\nHost: {by_host.host}\r\n\r\n".encode())
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert "128 connections" in expect(by_host.get(), 429)["message"]
        assert site.sh("echo alive") == "alive"
    wait_until(lambda: by_host.get().status_code == 200, "the connections to be given back")


# What a guest's server says.


def test_replies_of_every_framing_arrive(by_host):
    for reply in (
        head("Content-Length: 2") + b"ok and more",
        head("Transfer-Encoding: chunked") + b"1\r\no\r\n1;x\r\nk\r\n0\r\nA: b\r\n\r\n",
        head(status="103 Early Hints") + head("Content-Length: 2") + b"ok",
        b"HTTP/1.0 200 OK\nServer: old\n\nok",
    ):
        got = by_host.raw(reply, headers={"Connection": "close"})
        assert (got.status_code, got.text) == (200, "ok"), reply


@pytest.mark.parametrize("status", ["204 No Content", "304 Not Modified"])
def test_a_reply_that_has_no_body_gets_none(by_host, status):
    reply = head("Content-Length: 2", status=status) + b"no"
    with by_host.client() as client:
        got = [client.get(path) for path in (f"/raw?{reply.hex()}", "/next")]
    assert (got[0].status_code, got[0].content) == (int(status[:3]), b"")
    assert expect(got[1])["target"] == "/next"


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n\r\n",
        head("Content-Length: 1", "Content-Length: 2"),
        head("Upgrade: websocket", status="101 Switching Protocols"),
        head(status="100 Continue") * 17,
    ],
)
def test_a_reply_that_is_not_http_is_a_502_that_says_so(by_host, reply):
    assert f"port {HTTP} gave no valid HTTP reply" in expect(by_host.raw(reply), 502)["message"]


@pytest.mark.parametrize(
    "reply",
    [head("Content-Length: 9") + b"cut", head("Transfer-Encoding: chunked") + b"1\r\na\r\n"],
)
def test_a_reply_that_was_cut_short_does_not_look_whole(by_host, reply):
    with pytest.raises(httpx.TransportError):
        by_host.raw(reply)


def test_a_port_where_nothing_listens_is_a_502(server, site):
    host = expose(site, UNUSED, visibility="public")["host"]
    assert expect(Way.by_host(server, host).get(), 502) == {
        "code": 502,
        "message": "The sandbox is running but port is not open",
        "sandboxId": e2b_id(site.id),
    }
    error = expect(Way.by_session(server, port_session(site, UNUSED)).get(), 502)["error"]
    assert error["details"] == [{"key": "reason", "value": "port_not_open"}]


# Origins.


def test_the_guest_sees_no_credential_of_ours(server, site, way):
    token = port_session(site).token
    ours = {"X-API-Key": server.key, "Referer": f"/?t={token}", "E2B-Traffic-Access-Token": "1"}
    seen = expect(way.get(headers=ours | {"X-Mine": "kept"}))["headers"]
    assert seen["x-mine"] == "kept"
    assert not {"authorization", "x-api-key", "referer"} & set(seen)
    assert not [name for name in seen if name.startswith("e2b-")]


def test_a_guest_on_its_own_host_is_an_ordinary_site(by_host):
    mine = {"cookie": "a=1", "authorization": "Basic dTpw"}
    assert mine.items() <= expect(by_host.get(headers=mine))["headers"].items()

    fields = ("Access-Control-Allow-Origin: *", "Location: https://example.com/")
    reply = by_host.raw(empty("Set-Cookie: a=1; domain=localhost; Path=/", *fields))
    assert {f"{name.decode()}: {value.decode()}" for name, value in reply.headers.raw} > {*fields}
    assert "content-security-policy" not in reply.headers
    assert reply.headers["set-cookie"] == "a=1; Path=/"


def test_a_page_cannot_leave_its_host_by_the_routing_headers(by_host):
    elsewhere = {"E2b-Sandbox-Id": "0" * 32, "E2b-Sandbox-Port": "49983"}
    assert expect(by_host.get("/files", headers=elsewhere))["target"] == "/files"


def test_a_guest_has_no_say_over_the_api_s_origin(shared_origin):
    assert "cookie" not in expect(shared_origin.get(headers={"Cookie": "a=1"}))["headers"]
    assert shared_origin.get(headers={"Service-Worker": "script"}).status_code == 403

    claims = ("Set-Cookie", "Clear-Site-Data", "Access-Control-Allow-Origin", "Refresh", "Alt-Svc")
    fields = [f"{name}: x" for name in (*claims, "X-Mine")]
    reply = shared_origin.raw(empty("Content-Type: text/html", "Cache-Control: public", *fields))
    assert [name for name in (*claims, "X-Mine") if name in reply.headers] == ["X-Mine"]
    assert reply.headers["content-security-policy"] == "sandbox"
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert reply.headers["cache-control"] == "no-store"


def test_a_redirect_on_the_api_s_origin_stays_with_the_port(shared_origin):
    def redirect(location, **options):
        return shared_origin.raw(empty(f"Location: {location}", status="302 Found"), **options)

    for location in ("/v1/keys", "../../../keys/../v1/keys", f"http://localhost:{HTTP}/v1/keys"):
        assert expect(redirect(location, follow_redirects=True))["target"] == "/v1/keys"
    foreign = redirect("https://example.com/").headers
    assert "location" not in foreign
    assert foreign["airlock-guest-location"] == "https://example.com/"


# Who gets in.


def test_a_session_is_described(site):
    session = port_session(site)
    assert session.reply["attach"]["url"] == f"/v1/sessions/{session.id}/proxy"
    assert session.reply["attach"]["events_url"] is None
    expected = {"kind": "port", "target_port": HTTP, "target_protocol": "http", "state": "pending"}
    assert expected.items() <= session.get().items()
    assert site.api.pages(f"{site.path}/sessions", kind="port")[0]["id"] == session.id

    again = [port_session(site, headers={"Idempotency-Key": "port"}).id for _ in range(2)]
    assert again[0] == again[1] != session.id


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"protocol": "http"}, "port"),
        ({"port": 0, "protocol": "http"}, "port"),
        ({"port": 65536, "protocol": "http"}, "port"),
        ({"port": 80}, "protocol"),
        ({"port": 80, "protocol": "udp"}, "protocol"),
    ],
)
def test_a_bad_session_is_refused_by_its_field(site, body, field):
    reply = site.api.post(f"{site.path}/port-sessions", json=body)
    assert reply.status_code in (400, 422)
    assert f"`{field}`" in reply.json()["message"]


def test_only_the_session_s_own_token_opens_it(server, site):
    session = port_session(site)
    url = session.reply["attach"]["url"]

    def status(token, path=url):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return Way(server.url, headers).get(path).status_code

    tcp, command = port_session(site, protocol="tcp"), Session.create(site, ["true"])
    assert [status(token) for token in (None, "dpt_" + "0" * 64, tcp.token)] == [401, 401, 403]
    assert [status(server.key), status(session.token)] == [400, 200]
    assert status(session.token, f"/api{url}/x") == 200
    assert status(session.token, f"{url}x") == 404
    assert status(session.token, session.events_path) == 400
    for other in (tcp, command):
        assert status(other.token, f"/v1/sessions/{other.id}/proxy") == 400

    old_token = session.token
    session.renew()
    assert [status(old_token), status(session.token)] == [401, 200]
    assert session.get()["state"] == "open"


def assert_ended_by(way, act):
    with way.socket() as connection:
        connection.recv(deadline())
        act()
        with pytest.raises(ConnectionClosed):
            connection.recv(deadline())


def test_revoking_a_session_ends_its_connections(server, site):
    session = port_session(site)
    way = Way.by_session(server, session)
    assert_ended_by(way, lambda: expect(site.api.delete(session.path)))
    assert way.get().status_code == 401


def test_withdrawing_an_exposure_ends_its_connections(site, by_host, by_session):
    assert_ended_by(by_host, lambda: expose(site, visibility="private"))
    assert by_host.get().status_code == 403
    expose(site, visibility="public")
    assert_ended_by(by_host, lambda: expose(site, verb="close"))
    assert [by_host.get().status_code, by_session.get().status_code] == [403, 200]


def test_ports_are_private_until_opened_and_end_with_their_sandbox(server, fresh_sandbox):
    sandbox = start_site(fresh_sandbox)
    way = Way.by_headers(server, sandbox.id)
    assert "E2B-Traffic-Access-Token" in expect(way.get(), 403)["message"]
    assert expect(sandbox.api.get(f"{sandbox.path}/ports")) == {"exposures": []}

    exposures = [expose(sandbox, 80), expose(sandbox, visibility="public", protocol="http")]
    assert expect(sandbox.api.get(f"{sandbox.path}/ports")) == {"exposures": exposures}
    assert [(each["visibility"], each["protocol"]) for each in exposures] == [
        ("private", "tcp"),
        ("public", "http"),
    ]
    assert Way.by_headers(server, sandbox.id, 80).get().status_code == 403

    assert_ended_by(way, sandbox.delete)
    assert expect(way.get(), 502)["message"] == "The sandbox was not found"


def test_exposures_are_checked_and_limited(fresh_sandbox):
    def post(port, verb="open", **fields):
        return fresh_sandbox.api.post(f"{fresh_sandbox.path}/ports/{port}/{verb}", json=fields)

    assert [post(port).status_code for port in (0, 65536, "http")] == [400] * 3
    assert "`visibility`" in post(80, visibility="all").json()["message"]
    assert {post(port).status_code for port in range(1, 129)} == {200}
    assert "128 open ports" in expect(post(129), 409)["message"]
    assert [post(1).status_code, post(1, "close").status_code, post(129).status_code] == [200] * 3


def test_another_tenant_cannot_touch_the_ports(server, site):
    stranger = server.tenant("ports-stranger")
    body = {"port": HTTP, "protocol": "http"}
    for route in ("port-sessions", f"ports/{HTTP}/open", f"ports/{HTTP}/close"):
        expect(stranger.post(f"{site.path}/{route}", json=body), 404)
    expect(stranger.get(f"{site.path}/ports"), 404)


def test_sessions_and_exposures_outlive_the_server(make_server):
    server = make_server("--domain", "sandboxes.example.com")
    sandbox = start_site(server.create())
    session = port_session(sandbox)
    host = expose(sandbox, visibility="public")["host"]
    assert host == f"{HTTP}-{e2b_id(sandbox.id)}.sandboxes.example.com"

    assert_ended_by(Way.by_host(server, host), server.stop)
    server.start()
    for way in (Way.by_host(server, host), Way.by_session(server, session)):
        assert expect(way.get("/again"))["target"] == "/again"
