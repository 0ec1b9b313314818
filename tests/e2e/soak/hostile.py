"""A tenant whose guest takes all that it can, and is saved and woken in the midst of that."""

import base64
import time

from harness.abuse import FORK_BOMB, MEMORY_HOG
from harness.network.guest import policy
from harness.network.host import ECHO_PORT

from .client import Command
from .tenant import Tenant

# Of the test hosts, the one that no other tenant uses.
HOST = "six.example.com"
FIELDS = {
    "resources": {"memory_mib": 512},  # a small guest fills sooner
    "network_policy": policy({"domain": HOST, "ports": [80, ECHO_PORT]}),
}
SECONDS = (3, 12)
FLOOD_BYTES_MIN = 1 << 20

# Holds more connections than a gateway takes, some of them refused, and asks for ever new names.
CONNECTION_FLOOD = f"""
import collections, contextlib, itertools, socket
held = collections.deque(maxlen=1500)
address = None
while not address:  # its gateway may be away
    with contextlib.suppress(OSError):
        address = socket.gethostbyname("{HOST}")
for number in itertools.count():
    if number == 1100:  # a gateway takes 1,024
        print("full", flush=True)
    with contextlib.suppress(OSError):
        if number % 16 == 0:
            socket.gethostbyname(f"n{{number}}.example.org")
        held.append(socket.socket())
        held[-1].settimeout(1)
        held[-1].connect((address, (80, {ECHO_PORT}, 443)[number % 3]))
        held[-1].send(b"GET / HTTP/1.1\\r\\nHost: {HOST}\\r\\n\\r\\n"[: number % 64])
"""
# Each prints once it has taken effect.
ABUSES = {
    "fork bomb": ["python3", "-Sc", FORK_BOMB],
    "memory hog": ["sh", "-c", 'while :; do python3 -Sc "$0" || echo $?; done', MEMORY_HOG],
    "connection flood": ["python3", "-Sc", CONNECTION_FLOOD],
    "output flood": ["sh", "-c", "yes | tee /dev/stderr"],
}
INTERLUDES = ([], [], ["pause", "resume"], ["suspend", "wake"])


class Hostile(Tenant):
    DEEDS = tuple(ABUSES)

    def step(self):
        self.in_only_sandbox(self.abuse, **FIELDS)
        if self.sandboxes and self.rng.random() < 0.3:
            self.delete(self.sandboxes[0])

    def abuse(self, sandbox):
        name, seconds = self.next_deed(), self.rng.randint(*SECONDS)
        self.journal.note("begins", name, sandbox.id)

        if name == "output flood":
            command = Command(
                self.client, sandbox.id, ABUSES[name], floods=True, timeout=f"{seconds}s"
            )
            assert command.until("process_exited")["status"] == "timed_out"
            if command.printed < FLOOD_BYTES_MIN:  # the server was away, or the host is slow
                return
        else:
            command = Command(self.client, sandbox.id, ABUSES[name], floods=True)
            sign = base64.b64decode(command.until("stdout")["data_base64"])
            assert sign.startswith((b"full", b"137")), sign
            time.sleep(seconds)
            if not all(map(sandbox.act, self.rng.choice(INTERLUDES))):
                self.delete(sandbox)  # which must work, too, while it goes on
                return
            self.client.change("POST", f"{command.session.process_path}:kill", 404, 409)
            assert command.until("process_exited")["status"] == "signaled"
        self.stage.world.six.requests.clear()
        self.journal.count(name, sandbox.id)
