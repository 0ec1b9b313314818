"""A tenant whose clients stop in the middle of a request or a reply, and at last vanish."""

import json
import socket
import struct
from contextlib import ExitStack, suppress

from harness import deadline, marks

from .faults import SERVER, now
from .tenant import Tenant

SECONDS = (2, 40)  # at times past the server's patience
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Staller(Tenant):
    DEEDS = ("stall",)

    def step(self):
        self.in_only_sandbox(self.perform)

    def request(self, line, body="", missing=0, accept="*/*"):
        return (
            f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.client.api.key}\r\n"
            f"Accept: {accept}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body) + missing}\r\n\r\n{body}"
        )

    def beginnings(self, sandbox):
        """What a client sends before it stalls, and how many at most do so."""
        files, events = f"{sandbox.path}/files?path=", "text/event-stream"
        flood = json.dumps({"command": ["head", "-c", "16M", "/dev/zero"]})
        return {
            "": 300,
            "GET /v1/sandboxes HTTP/1.1\r\nHo": 300,
            self.request("POST /v1/sandboxes", '{"template": "base"}', missing=1): 100,
            self.request("POST /v2/sandboxes", '{"templateID": "base"}', missing=1): 20,
            self.request("POST /mcp", '{"jsonrpc": "2.0"', missing=1): 20,
            self.request(f"PUT /v1/uploads/{'0' * 64}", "half" * 1000, missing=1): 4,
            self.request("GET /openapi.json") * 50: 10,
            self.request("GET /v1/audit/events", accept=events): 40,
            # The next verification shows that half an upload has replaced nothing.
            self.request(f"PUT {files}{marks.ON_DISK}", "half" * 1000, missing=1): 10,
            self.request(f"GET {files}/usr/bin/python3"): 4,
            self.request(f"POST {sandbox.path}/commands", flood, accept=events): 3,
        }

    def stall(self, sandbox):
        url, began = self.client.api.base_url, now()
        with ExitStack() as held:
            for text, most in self.beginnings(sandbox).items():
                for _ in range(self.rng.randint(1, most)):
                    connection = held.enter_context(socket.socket())
                    connection.settimeout(deadline())
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                    if self.rng.random() < 0.5:
                        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
                    with suppress(ConnectionError):  # the server may be away
                        connection.connect((url.host, url.port))
                        connection.sendall(text.encode())
            self.stage.ended.wait(self.rng.uniform(*SECONDS))
        return not self.faults.since(began, SERVER)
