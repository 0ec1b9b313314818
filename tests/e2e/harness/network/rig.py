"""A lone gateway, for which the test plays the guest, the server, the dialer and upstream."""

import fcntl
import json
import os
import select
import signal
import socket
import struct
import subprocess
import tempfile
from collections import namedtuple
from contextlib import ExitStack
from pathlib import Path

from ..settings import BUILD_DIR
from ..wait import deadline
from .dns import query
from .guest import GATEWAY_ADDRESS, GUEST_ADDRESS

DIVERT = """table ip rig {
    chain prerouting {
        type filter hook prerouting priority mangle;
        iifname wire meta l4proto { tcp, udp } tproxy to 127.0.0.1:1
    }
}"""
IP_RECVORIGDSTADDR = 20

# As in src/proto/egress.h.
GREETING, CONFIGURED, AUDIT, COUNTERS, CONFIGURE, RESOLVE, DIAL, ANSWER = 1, 2, 3, 4, 16, 32, 33, 34
FINISH = 17
DONE, DENIED, BLOCKED_ADDRESS, NO_SUCH_NAME, FAILED = range(5)
DECISIONS = ("allow", "deny", "inject", "scrub", "dropped")
Event = namedtuple("Event", "decision protocol host port method path rule secret reason count")
Request = namedtuple("Request", "kind serial host")


def wire_up(guest, gateway):
    """Sends all of the guest namespace's traffic to the gateway namespace's port 1."""
    guest.ip(f"link add wire type veth peer name wire netns {gateway.pid}")
    gateway.ip(
        f"address add {GATEWAY_ADDRESS} dev wire",
        "link set wire up",
        f"route add {GUEST_ADDRESS} dev wire table local",
        "route add local default dev lo",
    )
    guest.ip(f"address add {GUEST_ADDRESS} dev wire", "link set wire up")
    guest.ip(f"route add default via {GATEWAY_ADDRESS} dev wire onlink")
    with gateway.entered():
        subprocess.run(["nft", DIVERT], check=True)


def read_event(body):
    (decision,) = struct.unpack_from("<I", body, 8)
    protocol, host, rest = body[12:].split(b"\0", 2)
    texts = [text.decode() for text in rest[4:-5].split(b"\0")]
    port, count = struct.unpack("<II", rest[:4] + rest[-4:])
    return Event(DECISIONS[decision], protocol.decode(), host.decode(), port, *texts, count)


class Rig(ExitStack):
    def __init__(self, guest, gateway):
        super().__init__()
        self.guest, self.gateway = guest, gateway
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.events, self.counters = [], None
        self.upstreams = self.own(gateway.bind("127.0.0.1", 0, socket.SOCK_STREAM))
        self.upstreams.listen()
        self._spawn()
        self.attach()

    def own(self, made):
        made.settimeout(deadline(20))
        return self.enter_context(made)

    def _diverted(self, kind):
        with self.gateway.entered():
            made = socket.socket(socket.AF_INET, kind)
        made.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        made.setsockopt(socket.SOL_IP, IP_RECVORIGDSTADDR, 1)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind(("127.0.0.1", 1))
        return made

    def _spawn(self):
        dialer, peer = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.dialer = self.own(dialer)
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(str(self.directory / "control"))
        tcp, udp = self._diverted(socket.SOCK_STREAM), self._diverted(socket.SOCK_DGRAM)
        listener.listen()
        tcp.listen(4096)

        log = (os.POSIX_SPAWN_OPEN, 2, self.directory / "log", os.O_WRONLY | os.O_CREAT, 0o600)
        program = BUILD_DIR / "airlock-gateway"
        with ExitStack() as passed, self.gateway.entered():
            moves = []
            for place, each in enumerate((listener, peer, tcp, udp), start=3):
                copy = fcntl.fcntl(passed.enter_context(each), fcntl.F_DUPFD_CLOEXEC, 7)
                passed.callback(os.close, copy)
                moves.append((os.POSIX_SPAWN_DUP2, copy, place))
            self.pid = os.posix_spawn(program, [program], {}, file_actions=[*moves, log])
        self.callback(self._stop)

    def _stop(self):
        """A gateway ends in good order when its dialer does."""
        process = os.pidfd_open(self.pid)
        self.dialer.close()
        if not select.select([process], [], [], deadline(20))[0]:
            os.kill(self.pid, signal.SIGKILL)
        os.close(process)
        status = os.waitpid(self.pid, 0)[1]
        assert (status, (self.directory / "log").read_text()) == (0, "")

    # The server

    def attach(self):
        self.control = self.own(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.control.connect(str(self.directory / "control"))
        assert self.control.recv(8192) == struct.pack("<BI", GREETING, 1)

    def hear(self):
        message = self.control.recv(8192)
        if message[0] == AUDIT:
            self.events.append(read_event(message[1:]))
        elif message[0] == COUNTERS:
            self.counters = struct.unpack("<5Q", message[1:])
        return message

    def configure_with(self, text):
        """Returns the problem, or ""."""
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(text.encode())
            socket.send_fds(self.control, [struct.pack("<BI", CONFIGURE, 7)], [file.fileno()])
        while (reply := self.hear())[0] != CONFIGURED:
            pass
        return reply[5:-1].decode()

    def configure(self, *allow, deny=(), default="deny", interception="on", **members):
        egress = {"default_action": default, "allow": allow, "deny": deny}
        policy = {"egress": egress, "tls_interception": interception}
        assert self.configure_with(json.dumps({"policy": policy, "secrets": [], **members})) == ""

    def finish(self):
        """Asks for the last events, and hears them until the gateway ends."""
        self.control.send(bytes([FINISH]))
        while self.control.recv(1, socket.MSG_PEEK):
            self.hear()

    def await_event(self, reason):
        while not (found := [event for event in self.events if reason in event.reason]):
            self.hear()
        self.events.remove(found[0])
        return found[0]

    def await_connections(self, count):
        self.counters = None
        while not self.counters or self.counters[0] != count:
            self.hear()

    # The dialer

    def was_asked(self):
        return bool(select.select([self.dialer], [], [], 0)[0])

    def take_request(self):
        message = self.dialer.recv(8192)
        return Request(message[0], message[1:5], message[5:].split(b"\0")[0].decode())

    def answer(self, request, outcome=DONE, passed=(), address="203.0.113.9"):
        body = struct.pack("<I", outcome) + f"{address}\0as the test says\0".encode()
        socket.send_fds(self.dialer, [bytes([ANSWER]) + request.serial + body], passed)

    def accept(self):
        """Grants the next dial, and returns upstream's end."""
        request = self.take_request()
        assert request.kind == DIAL
        with self.gateway.entered(), socket.create_connection(self.upstreams.getsockname()) as near:
            near.setblocking(False)
            self.answer(request, passed=[near.fileno()])
        return self.own(self.upstreams.accept()[0])

    def accept_datagrams(self):
        near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with near:
            self.answer(self.take_request(), passed=[near.fileno()])
        return self.own(far)

    # The guest

    def connect(self, address, port, kind=socket.SOCK_STREAM):
        made = self.own(self.guest.bind(GUEST_ADDRESS, 0, kind))
        made.connect((address, port))
        return made

    def resolve(self, name):
        """For an allowed name."""
        with self.connect(GATEWAY_ADDRESS, 53, socket.SOCK_DGRAM) as resolver:
            resolver.send(query(name))
            self.answer(self.take_request())
            return socket.inet_ntoa(resolver.recv(512)[-4:])

    def heap_holds(self, needle):
        maps = Path(f"/proc/{self.pid}/maps").read_text().splitlines()
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            for line in maps:
                if line.endswith("[heap]"):
                    start, end = (int(each, 16) for each in line.split()[0].split("-"))
                    if needle in os.pread(memory.fileno(), end - start, start):
                        return True
        return False
