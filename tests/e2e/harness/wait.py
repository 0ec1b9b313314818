"""Deadlines. They only end a test that hangs, so they are generous and measure nothing."""

import time

from .settings import SLOWDOWN


def deadline(seconds=60):
    """The seconds to allow on this host."""
    return seconds * SLOWDOWN


def wait_until(condition, what="the condition", timeout=60):
    """Calls `condition` until it returns something true, and returns that."""
    end = time.monotonic() + deadline(timeout)
    pause = 0.01
    while not (value := condition()):
        assert time.monotonic() < end, f"waited {deadline(timeout):g} s in vain for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
