"""A first pandas cell in a new interpreter sandbox, beside starting Python in a fresh guest."""

import subprocess
import time

from e2b_code_interpreter import Sandbox

from report import Figure
from server import BUILD, TIMEOUT_SECONDS, Server

TEMPLATE = "code-interpreter-v1"
IMPORTS = "import numpy, pandas, matplotlib.pyplot"
CELL = "import pandas as pd; int(pd.DataFrame({'a': [1, 2, 3]})['a'].sum())"
ROUNDS_PER_SAMPLE = 3


def prepare() -> None:
    subprocess.run([BUILD / "airlock-prepare", "--template", TEMPLATE], check=True)


def create() -> Sandbox:
    return Sandbox.create(allow_internet_access=False, request_timeout=TIMEOUT_SECONDS)


def measure(server: Server, rounds: int) -> list[Figure]:
    server.aim_sdk()
    floor = Figure("python3 importing numpy, pandas and matplotlib", "ms", [])
    figure = Figure("interpreter, create to first pandas result", "ms", [], floor, target=0.2)
    create().kill()  # boots the template
    for _ in range(max(rounds // ROUNDS_PER_SAMPLE, 1)):
        fresh = server.create(template=TEMPLATE)
        started = time.perf_counter()
        server.output(fresh, ["python3", "-c", IMPORTS])
        floor.samples.append((time.perf_counter() - started) * 1000)
        server.delete(fresh)

        started = time.perf_counter()
        with create() as sandbox:
            execution = sandbox.run_code(CELL)
            figure.samples.append((time.perf_counter() - started) * 1000)
        if execution.text != "6":
            raise SystemExit(f"the cell failed: {execution}")
    return [floor, figure]
