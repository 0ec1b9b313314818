"""Runs the programs in examples/ as their README says."""

import os
import subprocess
import sys

from .settings import BUILD_DIR, ROOT
from .wait import deadline

EXAMPLES = ROOT / "examples"


def run_example(cli, name, *words, **options):
    """It gets the server and the namespace of `cli`."""
    interpreter = [sys.executable] if name.endswith(".py") else []
    env = {key: value for key, value in cli.env.items() if not key.lower().endswith("_proxy")}
    return subprocess.run(
        [*cli.program[:-1], *interpreter, EXAMPLES / name, *words],
        env={**env, "PATH": f"{BUILD_DIR}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=deadline(180),
        **options,
    )
