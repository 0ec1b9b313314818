"""Drives the real binaries for the end-to-end tests. conftest.py has the fixtures."""

from . import counter, sse
from .api import Api, expect
from .cli import Cli
from .sandbox import Result, Sandbox, delete_all
from .server import Server
from .settings import AIRLOCK, BUILD_DIR, ROOT, RUNTIME
from .wait import deadline, wait_until

__all__ = [
    "AIRLOCK",
    "BUILD_DIR",
    "ROOT",
    "RUNTIME",
    "Api",
    "Cli",
    "Result",
    "Sandbox",
    "Server",
    "counter",
    "deadline",
    "delete_all",
    "expect",
    "sse",
    "wait_until",
]
