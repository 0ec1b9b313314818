"""E2B's Python SDK among the test hosts. It connects from threads of its own, so only a process of
its own can be put in their network."""

import json
import subprocess
import sys
from contextlib import contextmanager

from .. import sdk

PROGRAM = """
import json, sys, traceback
from e2b import *
for line in sys.stdin:
    expression, names = json.loads(line)
    globals().update(names)
    try:
        outcome = {"value": eval(expression)}
    except Exception as problem:
        outcome = {"error": "".join(traceback.format_exception_only(problem))}
    print(json.dumps(outcome, default=lambda it: getattr(it, "__dict__", str(it))), flush=True)
"""


class SdkError(Exception):
    """The text is the name of what the SDK raised, and its message."""


@contextmanager
def sdk_beside(server, key=None):
    """Gives a function that evaluates an expression, with these names set. `:=` keeps a value."""
    command = [*server.prefix, sys.executable, "-c", PROGRAM]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def evaluate(expression, **names):
        print(json.dumps([expression, names]), file=process.stdin, flush=True)
        outcome = json.loads(process.stdout.readline())
        if "error" in outcome:
            raise SdkError(outcome["error"])
        return outcome["value"]

    env = sdk.variables(server) | {"E2B_API_KEY": key or server.key}
    with subprocess.Popen(command, env=env, **pipes) as process:
        yield evaluate
