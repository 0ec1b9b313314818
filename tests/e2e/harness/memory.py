"""How much memory a process needs for something."""

import time
from contextlib import contextmanager
from pathlib import Path

from . import host
from .settings import AIRLOCK
from .wait import wait_until


def status_number(pid, name):
    return int(host.status(pid)[name].split()[0])


def peak_mib(pid):
    return status_number(pid, "VmHWM") / 1024


def wait_until_stalled(pid):
    """Returns once the process has stopped waking up, so it has taken in all that it will."""

    def sleeps():
        before = status_number(pid, "voluntary_ctxt_switches")
        time.sleep(0.5)
        return status_number(pid, "voluntary_ctxt_switches") == before

    wait_until(sleeps, "the transfer to stall")


def is_measurable():
    """AddressSanitizer holds on to what is freed."""
    return b"__asan_init" not in AIRLOCK.read_bytes()


@contextmanager
def bounded_memory(pid, limit_mib):
    """Fails if the process grows by that much at any moment of the block."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the earlier peak
    before = peak_mib(pid)
    yield
    if is_measurable():
        assert peak_mib(pid) - before < limit_mib
