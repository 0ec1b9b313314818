"""The harm that was done on purpose, and when. Any failure that none of it explains is a bug."""

import math
import time
from contextlib import contextmanager
from dataclasses import dataclass

from harness import deadline, wait_until

SERVER = "server"  # it is away
DISK = "disk"  # it is full, or nearly
VM = "vm"  # a keeper or a VMM is killed
NETWORK = "network"  # a gateway or a dialer is killed

NOTICE_SECONDS = 5  # for the server to see that a process has ended

now = time.monotonic


@dataclass
class Fault:
    kind: str
    victim: str | None
    end: float = math.inf


class Faults:
    def __init__(self):
        self._all = []
        self.tracked = set()  # the sandboxes whose ids a tenant has been told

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

    def hit_a_stranger(self, moment):
        """Whether a VM whose id no tenant knows, such as a builder's, was harmed since then."""
        moment -= deadline(NOTICE_SECONDS)
        strangers = {fault.victim for fault in self._all if fault.victim} - self.tracked
        return any(self.since(moment, VM, NETWORK, victim=name) for name in strangers)

    def outwait(self, *kinds):
        wait_until(lambda: not self.since(now(), *kinds), f"the end of {kinds}", timeout=300)
