"""The harm that was done on purpose, and when. Any failure that none of it explains is a bug."""

import math
import time
from contextlib import contextmanager
from dataclasses import dataclass

from harness import wait_until

SERVER = "server"  # it is away
DISK = "disk"  # it is full, or nearly
VM = "vm"  # a keeper or a VMM is killed
NETWORK = "network"  # a gateway or a dialer is killed

now = time.monotonic


@dataclass
class Fault:
    kind: str
    victim: str | None
    end: float = math.inf


class Faults:
    def __init__(self):
        self._all = []

    @contextmanager
    def during(self, kind, victim=None):
        """It is on record before it can be felt, and until it is over."""
        self._all.append(fault := Fault(kind, victim))
        try:
            yield
        finally:
            fault.end = now()

    def since(self, moment, *kinds, victim=None):
        """Whether one of these has been at work since then, on that sandbox or on everybody."""
        return any(
            fault.end >= moment
            and fault.kind in kinds
            and (None in (victim, fault.victim) or victim == fault.victim)
            for fault in self._all
        )

    def outwait(self, *kinds):
        wait_until(lambda: not self.since(now(), *kinds), f"the end of {kinds}", timeout=300)
