"""A tenant that does little, and whose sandbox nobody harms. It must be served all along."""

import statistics
import time

from harness import deadline
from harness.network.guest import policy
from harness.network.world import API

from .faults import DISK, SERVER, now
from .tenant import Tenant

PATIENCE = 30  # seconds, which only tell starvation from service
ROUNDS_PER_CREATE = 5


class Quiet(Tenant):
    """It never writes to its disk, so a full one leaves its guest unharmed."""

    DEEDS = tuple(f"quiet {name}" for name in ("get", "command", "read", "fetch", "create"))

    def __init__(self, name, stage):
        super().__init__(name, stage)
        self.sandbox = self.create(network_policy=policy(API))
        self.sandbox.sh("echo kept >/dev/shm/word")
        self.waits = {}
        self.rounds = 0

    def timed(self, name, request):
        began = now()
        result = request()
        if not self.faults.since(began, SERVER, DISK):
            self.waits.setdefault(name, []).append(waited := now() - began)
            assert waited < deadline(PATIENCE), f"a {name} took {waited:.0f} s"
            self.journal.count(f"quiet {name}")
        return result

    def step(self):
        sandbox, client = self.sandbox, self.client
        assert self.timed("get", lambda: client.read(sandbox.path)).json()["state"] == "running"
        assert self.timed("command", lambda: sandbox.sh("cat /dev/shm/word")) == "kept\n"
        file = self.timed(
            "read", lambda: client.read(f"{sandbox.path}/files", path="/dev/shm/word")
        )
        assert file.text == "kept\n"
        if self.rounds % 4 == 0:
            assert "allowed" in self.timed("fetch", lambda: sandbox.sh(f"curl -fsS http://{API}"))
        if self.rounds % ROUNDS_PER_CREATE == 0 and (made := self.timed("create", self.create)):
            self.delete(made)
        self.rounds += 1
        time.sleep(1)

    def report(self):
        return [
            f"{name}: median {statistics.median(waits):.3f} s, longest {max(waits):.3f} s"
            for name, waits in self.waits.items()
        ]
