"""How much memory a process needs for something."""

import re
from contextlib import contextmanager
from pathlib import Path

from .settings import AIRLOCK


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@contextmanager
def bounded_memory(pid, limit_mib):
    """Fails if the process grows by that much at any moment of the block."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the earlier peak
    before = peak_mib(pid)
    yield
    # AddressSanitizer holds on to what is freed.
    if b"__asan_init" not in AIRLOCK.read_bytes():
        assert peak_mib(pid) - before < limit_mib
