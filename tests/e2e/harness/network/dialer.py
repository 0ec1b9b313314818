"""A real `airlock-dialer`, with the test as both its server and its gateway."""

import itertools
import json
import os
import socket
import struct
import subprocess
from contextlib import ExitStack
from typing import NamedTuple

from ..settings import BUILD_DIR
from ..wait import deadline

GREETING, CONFIGURED, CONFIGURE, RESOLVE, DIAL, ANSWER = 1, 2, 16, 32, 33, 34
OUTCOMES = ("done", "denied", "blocked", "no such name", "failed", "busy")


class Answer(NamedTuple):
    serial: int
    outcome: str
    address: str
    reason: str
    socket: socket.socket | None


class Dialer(ExitStack):
    def __init__(self, namespace, path):
        super().__init__()
        self.path = str(path)
        self.serials = itertools.count(1)
        self.peer, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.peer.settimeout(deadline())
        with theirs, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(self.path)
            listener.listen()
            launch = ["sh", "-c", 'exec "$0" 3<&0 4<&1 0</dev/null 1>&2']
            self.process = subprocess.Popen(
                [*namespace.prefix, *launch, BUILD_DIR / "airlock-dialer"],
                stdin=listener,
                stdout=theirs,
                stderr=subprocess.PIPE,
            )
        self.enter_context(self.process)
        self.callback(self.process.kill)
        self.enter_context(self.peer)
        self.connect()

    def connect(self):
        self.control = self.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.control.settimeout(deadline())
        self.control.connect(self.path)
        assert self.control.recv(64) == struct.pack("<BI", GREETING, 1)

    def send_configuration(self, text):
        """The problem that the dialer reports, or None if it ends instead."""
        serial = next(self.serials)
        with open(os.memfd_create("configuration"), "w") as file:
            print(text, file=file, flush=True)
            socket.send_fds(self.control, [struct.pack("<BI", CONFIGURE, serial)], [file.fileno()])
        if not (reply := self.control.recv(8192)):
            return None
        assert reply[:5] == struct.pack("<BI", CONFIGURED, serial)
        return reply[5:-1].decode()

    def configure(self, default="deny", allow=(), deny=(), opened=()):
        policy = {"egress": {"default_action": default, "allow": allow, "deny": deny}}
        problem = self.send_configuration(json.dumps({"policy": policy, "allow_private": opened}))
        assert problem == ""

    def ask(self, host, port=None, udp=False):
        """Without a port, only to resolve it. Returns the request's serial."""
        serial = next(self.serials)
        head = struct.pack("<BI", DIAL if port else RESOLVE, serial) + host.encode() + b"\0"
        self.peer.send(head + (struct.pack("<I?", port, udp) if port else b""))
        return serial

    def answer(self):
        message, fds, _, _ = socket.recv_fds(self.peer, 8192, 1)
        passed = self.enter_context(socket.socket(fileno=fds[0])) if fds else None
        if passed:
            passed.settimeout(deadline())
        kind, serial, outcome = struct.unpack_from("<BII", message)
        address, reason, _ = message[9:].decode().split("\0")
        assert kind == ANSWER
        return Answer(serial, OUTCOMES[outcome], address, reason, passed)

    def dial(self, host, port=None, udp=False):
        serial = self.ask(host, port, udp)
        answer = self.answer()
        assert answer.serial == serial
        assert bool(answer.socket) == bool(port and answer.outcome == "done")
        return answer

    def ending(self):
        """Its exit status and its log."""
        return self.process.wait(deadline()), self.process.stderr.read().decode()
