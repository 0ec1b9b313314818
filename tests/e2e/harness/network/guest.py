"""Sockets inside a guest, worked from the test through puppet.py."""

import base64
import http.client
import io
import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ..session import Session
from ..wait import deadline
from . import dns

GUEST_ADDRESS = "169.254.0.21"
GATEWAY_ADDRESS = "169.254.0.22"


class Refused(Exception):
    """A call failed in the guest, or its connection ended. A timeout is a failed test instead."""


def policy(*allow, deny=(), default="deny", **members):
    """A policy document. A text stands for the selector of that domain."""

    def selectors(rules):
        return [{"domain": rule} if isinstance(rule, str) else rule for rule in rules]

    egress = {"default_action": default, "allow": selectors(allow), "deny": selectors(deny)}
    return {"version": "v1", "egress": egress, **members}


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        assert self.status == 200, self
        return json.loads(self.body)


class Connection(io.RawIOBase):
    def __init__(self, guest, host, port, udp=False, source=None):
        self.guest = guest
        self.authority = host if port in (80, 443) else f"{host}:{port}"
        self.handle = guest.call("connect", host, port, udp, source)
        self.protocol = None
        self.received = bytearray()
        self._taken = 0

    def secure(self, name, alpn=("http/1.1",), root=None):
        """Only a test host passes if `root` is given, and only a gateway if it is not."""
        self.protocol = self.guest.call(
            "secure", self.handle, name, alpn, root and root.read_text()
        )
        return self

    def send(self, data, pause=None):
        text = base64.b64encode(data.encode() if isinstance(data, str) else data).decode()
        if pause is None:
            self.guest.call("send", self.handle, text)
        else:
            self.guest.call("dribble", self.handle, text, pause)
        return self

    def receive(self):
        data = base64.b64decode(self.guest.call("receive", self.handle))
        if not data:
            raise Refused("the connection has ended")
        self.received += data
        return data

    def receive_until(self, text):
        while text not in self.received:
            self.receive()

    def rest(self):
        """All that has come and will come. Returns once the connection ends, in whatever way."""
        try:
            while True:
                self.receive()
        except Refused:
            return bytes(self.received)

    def readinto(self, into):
        if self._taken == len(self.received):
            self.receive()
        data = self.received[self._taken : self._taken + len(into)]
        into[: len(data)] = data
        self._taken += len(data)
        return len(data)

    def read(self, size):
        data = b""
        while len(data) < size:
            data += super().read(size - len(data))
        return data

    def makefile(self, _mode):
        """For http.client, which closes it after each response. This one stays usable."""
        return self

    def close(self):
        pass

    def ask(self, target="/echo", method="GET", body=b"", **headers):
        fields = {"host": self.authority, **({"content-length": len(body)} if body else {})}
        fields |= {name.replace("_", "-"): value for name, value in headers.items()}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        return self.send(f"{method} {target} HTTP/1.1\r\n{head}\r\n".encode() + body)

    def reply(self):
        response = http.client.HTTPResponse(self)
        response.begin()
        headers = {name.lower(): value for name, value in response.getheaders()}
        return Reply(response.status, headers, response.read())

    def request(self, *arguments, **headers):
        return self.ask(*arguments, **headers).reply()


class Guest:
    def __init__(self, sandbox, socket):
        self.sandbox = sandbox
        self.socket = socket

    def call(self, name, *arguments):
        self.socket.write(json.dumps([name, arguments]).encode() + b"\n")
        while not self.socket.stdout.endswith(b"\n"):
            assert self.socket.receive()["type"] != "process_exited", self.socket.stderr.decode()
        outcome = json.loads(self.socket.stdout)
        self.socket.stdout.clear()
        if "error" in outcome:
            assert not outcome["error"].startswith("TimeoutError"), f"{name} hung in the guest"
            raise Refused(outcome["error"])
        return outcome["value"]

    def allow(self, *rules, **options):
        """Replaces the policy with one from the arguments of `policy`."""
        self.sandbox.set_policy(policy(*rules, **options))

    def variable(self, name):
        return self.call("variable", name)

    def tcp(self, host, port):
        return Connection(self, host, port)

    def udp(self, host, port, source=None):
        return Connection(self, host, port, udp=True, source=source)

    def tls(self, host, port=443, **options):
        return self.tcp(host, port).secure(host, **options)

    def open(self, url, **options):
        parts = urlsplit(url)
        if parts.scheme == "https":
            return self.tls(parts.hostname, parts.port or 443, **options)
        return self.tcp(parts.hostname, parts.port or 80)

    def fetch(self, url, method="GET", body=b"", root=None, **headers):
        target = "/" + url.split("/", 3)[3] if url.count("/") > 2 else "/echo"
        return self.open(url, root=root).request(target, method, body, **headers)

    def can_fetch(self, url):
        try:
            return self.fetch(url).status == 200
        except Refused:
            return False

    def query(self, name, kind=dns.A, server=GATEWAY_ADDRESS):
        return dns.outcome(self.udp(server, 53).send(dns.query(name, kind)).receive())


@contextmanager
def puppet_in(sandbox, world):
    script = Path(__file__).with_name("puppet.py").read_text()
    command = ["python3", "-ISc", script, str(deadline(20))]
    session = Session.create(sandbox, command, user="root", stdin=True)
    with ExitStack() as attachment:
        with world.inside.entered():
            socket = attachment.enter_context(session.socket())
        yield Guest(sandbox, socket)
