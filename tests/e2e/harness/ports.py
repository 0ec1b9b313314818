"""Servers in a guest, and the ways to reach them."""

import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from websockets.sync.client import connect

from .api import expect
from .sdk import e2b_id
from .session import Session
from .wait import deadline

PORTS = {"http": 8100, "echo": 8101, "echo_v6": 8102, "echo_eth0": 8103, "sink": 8104}
HTTP = PORTS["http"]
UNUSED = 8109


def site_command(http=HTTP):
    """Runs guest_site.py, which says "ready" once it listens."""
    source = Path(__file__).with_name("guest_site.py").read_text()
    return ["python3", "-c", source, json.dumps(PORTS | {"http": http})]


def start_site(sandbox, http=HTTP):
    """Returns the sandbox once the site listens."""
    with sandbox.stream(site_command(http)) as events:
        first = next(event for event in events if event.type in ("stdout", "stderr"))
        assert first.payload.startswith(b"ready"), first.payload
    return sandbox


def port_session(sandbox, port=HTTP, protocol="http", **options):
    body = {"port": port, "protocol": protocol}
    response = sandbox.api.post(f"{sandbox.path}/port-sessions", json=body, **options)
    return Session(sandbox, expect(response, 201))


def expose(sandbox, port=HTTP, verb="open", **fields):
    return expect(sandbox.api.post(f"{sandbox.path}/ports/{port}/{verb}", json=fields))["exposure"]


@contextmanager
def forwarding(cli, sandbox, *ports):
    """The running program, and the local address of each port."""
    with cli.start("port-forward", "--json", sandbox.id, *(f"0:{port}" for port in ports)) as run:
        lines = [json.loads(run.stdout.readline()) for _ in ports]
        yield run, {line["port"]: tuple(line["local"].split(":")) for line in lines}


def dial(address):
    return socket.create_connection(address, deadline())


def read_all(connection):
    return connection.makefile("rb").read()


def converse(address, data):
    """Sends all of `data` and then its end, while it reads the answer."""

    def send():
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    with dial(address) as connection, ThreadPoolExecutor() as pool:
        pool.submit(send)
        return read_all(connection)


@dataclass
class Way:
    """A way to a port. It always connects to the test's server, whatever host it names."""

    server_url: str
    headers: dict
    prefix: str = ""
    host: str | None = None
    tls: ssl.SSLContext | None = None

    @classmethod
    def by_session(cls, server, session):
        return cls(server.url, session.authorization, session.reply["attach"]["url"])

    @classmethod
    def by_headers(cls, server, native_id, port=HTTP, headers=None):
        routing = {"E2b-Sandbox-Id": e2b_id(native_id), "E2b-Sandbox-Port": str(port)}
        return cls(server.url, routing | (headers or {}))

    @classmethod
    def by_host(cls, server, host, headers=None):
        return cls(server.url, headers or {}, host=host)

    def client(self):
        return httpx.Client(
            base_url=self.server_url + self.prefix,
            headers=self.headers | ({"Host": self.host} if self.host else {}),
            timeout=deadline(),
            trust_env=False,
            verify=self.tls or False,  # without TLS, that spares loading the roots
        )

    def get(self, path="/", **options):
        with self.client() as client:
            return client.get(path, **options)

    def raw(self, reply, **options):
        """What the client gets when the guest's server says exactly this."""
        return self.get(f"/raw?{reply.hex()}", **options)

    def socket(self, path="/socket", **options):
        server = urlsplit(self.server_url)
        return connect(
            f"{'wss' if self.tls else 'ws'}://{self.host or server.netloc}{self.prefix}{path}",
            ssl=self.tls,
            sock=socket.create_connection((server.hostname, server.port)),
            additional_headers=self.headers,
            open_timeout=deadline(),
            **options,
        )
