"""HTTP itself, spoken over raw sockets to the real server."""

import http.client
import json
import os
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest

from harness import Cli, deadline, expect, ports

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: example.com\r\n\r\n"


class Peer:
    """One connection. Python's own client parses the replies."""

    def __init__(self, server, tls=None):
        url = urlsplit(server.url)
        self.key = server.key
        self.socket = socket.create_connection((url.hostname, url.port), deadline())
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=url.hostname)
        self.file = self.socket.makefile("rb")

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def head(self, line, *fields):
        lines = [f"{line} HTTP/1.1", "Host: example.com", f"Authorization: Bearer {self.key}"]
        return "\r\n".join([*lines, *fields, "", ""]).encode()

    def reply(self, has_content=True):
        version, status, _ = self.file.readline().split(b" ", 2)
        assert version == b"HTTP/1.1"
        fields = http.client.parse_headers(self.file)
        content = self.file.read(int(fields.get("Content-Length", 0))) if has_content else b""
        return int(status), fields, content

    def last_reply(self):
        """The status and the JSON of a reply after which the server hangs up."""
        status, fields, content = self.reply()
        assert fields["Connection"] == "close"
        assert self.file.read() == b""
        return status, json.loads(content)


@pytest.fixture
def connect():
    with ExitStack() as peers:
        yield lambda *arguments: peers.enter_context(closing(Peer(*arguments)))


CREATE = ("POST /v1/sandboxes", "Content-Type: application/json")
CHUNKED = "Transfer-Encoding: chunked"
REFUSALS = {
    "length and chunks": (400, "only one", [*CREATE, "Content-Length: 5", CHUNKED], b"0\r\n\r\n"),
    "two lengths": (400, "only one", [*CREATE, "Content-Length: 0", "Content-Length: 44"], b""),
    "signed length": (400, "decimal", [*CREATE, "Content-Length: +0"], b""),
    "odd coding": (400, "chunked", [*CREATE, "Transfer-Encoding: xchunked"], b"0\r\n\r\n"),
    "space before colon": (400, "colon", [*CREATE, "Content-Length : 44"], b""),
    "folded field": (400, "folded", [*CREATE, "Transfer-Encoding:", " chunked"], b""),
    "bare line feed": (400, "CR LF", [*CREATE, "A: b\nContent-Length: 44"], b""),
    "bad chunk size": (400, "hexadecimal", [*CREATE, CHUNKED], b"0x0\r\n\r\n"),
    "overlong chunk": (400, "longer", [*CREATE, CHUNKED], b"1\r\n{}\r\n0\r\n\r\n"),
    "two hosts": (400, "Host", ["GET /healthz", "Host: example.org"], b""),
    "broken escape": (400, "escape", ["GET /v1/sandboxes/%zz"], b""),
    "long line": (414, "request line", ["GET /" + "a" * 20_000], b""),
    "long field": (431, "field", ["GET /healthz", "A: " + "a" * 20_000], b""),
    "many fields": (431, "fields", ["GET /healthz", *["A: b"] * 200], b""),
    "large head": (431, "head", ["GET /healthz", *["A: " + "a" * 10_000] * 50], b""),
    "large body": (413, "larger", [*CREATE, f"Content-Length: {2**24}"], bytes(2**24)),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_request_is_explained_and_what_hides_behind_it_is_not_served(server, connect, case):
    status, cause, head, content = REFUSALS[case]
    peer = connect(server)
    peer.send(peer.head(*head) + content + HEALTH)
    actual, error = peer.last_reply()
    assert (actual, error["code"]) == (status, "invalid_request")
    assert cause in error["message"]


def test_an_unread_body_is_not_taken_for_a_request(server, connect):
    peer = connect(server)
    peer.send(peer.head("POST /v1/absent", f"Content-Length: {len(HEALTH)}") + HEALTH)
    peer.send(peer.head("GET /v1/templates/absent", "Connection: close"))
    assert peer.reply()[0] == 404
    assert peer.last_reply()[0] == 404


def test_a_pipeline_is_answered_in_order(server, sandbox, connect):
    peer = connect(server)
    body = json.dumps({"path": "/etc"}).encode()
    slow = peer.head(f"POST {sandbox.path}/files:stat", CREATE[1], f"Content-Length: {len(body)}")
    quick = [peer.head("HEAD /v1/templates", f"X-Request-Id: r{i}") for i in range(100)]
    peer.send(slow + body + b"".join(quick))
    assert json.loads(peer.reply()[2])["entry"]["name"] == "etc"
    for i in range(100):
        status, fields, _ = peer.reply(has_content=False)
        assert (status, fields["X-Request-Id"]) == (200, f"r{i}")


def test_chunks_arrive_whole_after_100_continue(server, sandbox, connect):
    peer = connect(server)
    peer.send(
        peer.head(f"PUT {sandbox.path}/files?path=/tmp/chunks", CHUNKED, "Expect: 100-continue")
    )
    assert peer.reply()[0] == 100
    for byte in b"3;note=1\r\none\r\n4\r\n two\r\n0\r\nSum: 7\r\n\r\n":
        peer.send(bytes([byte]))
    assert peer.reply()[0] == 200
    assert sandbox.output(["cat", "/tmp/chunks"]) == "one two"


def test_slow_clients_hold_up_nobody(server, sandbox, connect):
    sandbox.sh("truncate -s 1G /tmp/never-read")
    reader = connect(server)
    reader.send(reader.head(f"GET {sandbox.path}/files?path=/tmp/never-read"))
    assert reader.reply(has_content=False)[0] == 200
    writer = connect(server)
    writer.send(writer.head(*CREATE, "Content-Length: 1000") + b"{")
    dawdlers = [connect(server) for _ in range(200)]
    for dawdler in dawdlers:
        dawdler.send(HEALTH[:-5])

    assert sandbox.sh("rm /tmp/never-read; echo served") == "served"
    dawdlers[0].send(HEALTH[-5:])
    assert dawdlers[0].reply()[0] == 200


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / "cert.pem", directory / "key.pem"


def trusting(identity):
    return ssl.create_default_context(cafile=identity[0])


@pytest.fixture(scope="module")
def tls_server(make_module_server, identity):
    flags = ["--tls-cert", identity[0], "--tls-key", identity[1]]
    return make_module_server(*flags, client={"verify": trusting(identity)})


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_tls_serves_a_pipeline(tls_server, identity, connect, version):
    context = trusting(identity)
    context.minimum_version = context.maximum_version = version
    peer = connect(tls_server, context)
    peer.send(HEALTH * 500 + b"nonsense\r\n\r\n")
    assert [peer.reply()[0] for _ in range(500)] == [200] * 500
    assert peer.last_reply()[0] == 400


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_tls_port_refuses_old_versions_and_plain_text(tls_server, identity, connect):
    context = trusting(identity)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        connect(tls_server, context)
    with pytest.raises(ConnectionError):
        plain = http.client.HTTPConnection(urlsplit(tls_server.url).netloc, timeout=deadline())
        plain.request("GET", "/healthz")
        plain.getresponse()
    expect(tls_server.api.get("/healthz"))


def test_guest_ports_are_reached_over_tls(tls_server, identity):
    data = bytes(range(256)) * 4000
    cli = Cli(tls_server.client_env).having(AIRLOCK_CA_FILE=identity[0])
    with tls_server.create() as sandbox:
        way = ports.Way.by_session(tls_server, ports.port_session(ports.start_site(sandbox)))
        way.tls = trusting(identity)
        with way.socket() as connection:
            seen = json.loads(connection.recv(deadline()))
            assert seen["headers"]["x-forwarded-proto"] == "https"
            connection.send(data)
            assert connection.recv(deadline()) == data
        with ports.forwarding(cli, sandbox, ports.PORTS["echo"]) as (_, addresses):
            assert ports.converse(addresses[ports.PORTS["echo"]], data) == data + b"bye"


def test_the_cli_streams_both_ways_over_tls_once_it_trusts_the_server(tls_server, identity):
    cli = Cli(tls_server.client_env)
    assert "AIRLOCK_CA_FILE" in cli.complaint(1, "ls")
    text = os.urandom(1_500_000).hex()
    echoed = cli.having(AIRLOCK_CA_FILE=identity[0]).output("run", "-i", "cat", input=text.encode())
    assert echoed == text


def test_on_the_server_s_own_host_the_cli_trusts_its_key_and_no_other(tls_server):
    cli = Cli(tls_server.client_env).having(AIRLOCK_URL=None, AIRLOCK_DATA_DIR=tls_server.data_dir)
    assert cli.output("run", "-i", "cat", input=b"pinned") == "pinned"

    path = tls_server.data_dir / "tls-pin"
    pin = path.read_text()
    path.write_text("A" * 43 + "=")
    complaint = cli.complaint(1, "ls")
    path.write_text(pin)
    assert "pinned public key" in complaint
