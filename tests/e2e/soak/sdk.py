"""E2B's SDK in a process of its own, for one tenant."""

from pathlib import Path

from harness import deadline
from harness.network.sdk_process import SdkError, sdk_beside

from .client import HANG_SECONDS, as_setbacks


class Sdk:
    """Its methods are the functions of sdk_calls.py."""

    def __init__(self, stage, key):
        self._evaluate = stage.clients.enter_context(sdk_beside(stage.server, key))
        source = Path(__file__).with_name("sdk_calls.py").read_text()
        self._evaluate("exec(source, globals())", source=source)
        self._evaluate("None", PATIENCE=deadline(HANG_SECONDS))

    def __getattr__(self, name):
        def call(*arguments):
            with as_setbacks(SdkError):
                return self._evaluate(f"{name}(*arguments)", arguments=arguments)

        return call
