"""IPython, with a sandbox's variables, random numbers of its own, and results as data."""

import json
import math
import os
import random
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from IPython.core.formatters import DisplayFormatter

from ..lines import TABLE_TYPE
from .output import drain

MACHINE_ID = Path("/etc/machine-id")
TABLE_VALUES_MAX = 100_000


def plain(value: Any) -> Any:
    """A value of a table, as JSON can hold it."""
    pandas = sys.modules["pandas"]
    if value is None or value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, sys.modules["numpy"].generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int | str):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


class Formatter(DisplayFormatter):
    def format(self, value: Any, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        bundle, metadata = super().format(value, include, exclude)
        pandas = sys.modules.get("pandas")
        if type(value) is str:
            bundle["text/plain"] = value
        elif isinstance(value, dict | list):
            with suppress(TypeError, ValueError, RecursionError):
                bundle["application/json"] = json.loads(json.dumps(value, allow_nan=False))
        elif pandas and isinstance(value, pandas.DataFrame) and value.size <= TABLE_VALUES_MAX:
            bundle[TABLE_TYPE] = {
                str(name): [plain(item) for item in column] for name, column in value.items()
            }
        return bundle, metadata


def reseed() -> None:
    random.seed()
    ssl.RAND_add(os.urandom(32), 32)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


class PythonKernel(IPythonKernel):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.machine_id = MACHINE_ID.read_bytes()
        self.covered: dict[str, str | None] = {}
        shell = self.shell
        shell.display_formatter = Formatter(parent=shell)
        shell.configurables.append(shell.display_formatter)
        # `!command` then writes to our descriptors, not to a terminal that rewrites its lines.
        shell.system = shell.system_raw
        shell.events.register("post_execute", drain)

    # Interrupts are taken only between the two inherited hooks, so ours always run to their end.

    def pre_handler_hook(self) -> None:
        machine_id = MACHINE_ID.read_bytes()
        if machine_id != self.machine_id:
            self.machine_id = machine_id
            reseed()

        metadata = self.get_parent("shell")["metadata"]
        passing = metadata.get("passing", {})
        os.environ.update(metadata.get("lasting", {}))
        self.covered = {name: os.environ.get(name) for name in passing}
        os.environ.update(passing)
        super().pre_handler_hook()

    def post_handler_hook(self) -> None:
        super().post_handler_hook()
        for name, value in self.covered.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
