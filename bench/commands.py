"""What a command costs through E2B's SDK, beside the same shell started inside the guest."""

import shlex
import time

from e2b import Sandbox

from report import Figure
from server import Server

SAMPLES_PER_ROUND = 5
WARM_UP = 5

# Starts the shell as cheaply as it can be done, once for each line that it reads.
TIMER = """
import os, sys, time
for _ in sys.stdin:
    started = time.perf_counter()
    shell = os.posix_spawn("/bin/bash", ["/bin/bash", "-l", "-c", "true"], os.environ)
    os.waitpid(shell, 0)
    os.write(1, b"%f" % (time.perf_counter() - started))
"""


def measure(server: Server, rounds: int) -> list[Figure]:
    server.aim_sdk()
    floor = Figure("bash -l -c true, inside the guest", "ms", [])
    figure = Figure('commands.run("true") of the E2B SDK', "ms", [], floor=floor, target=1.2)
    with Sandbox.create(timeout=3600, allow_internet_access=False) as sandbox:
        timer = sandbox.commands.run(
            f"python3 -c {shlex.quote(TIMER)}", background=True, stdin=True, timeout=0
        )
        answers = iter(timer)
        for _ in range(WARM_UP + rounds * SAMPLES_PER_ROUND):
            timer.send_stdin("\n")
            floor.samples.append(float(next(answers)[0] or "nan") * 1000)
            started = time.perf_counter()
            sandbox.commands.run("true")
            figure.samples.append((time.perf_counter() - started) * 1000)
    del floor.samples[:WARM_UP], figure.samples[:WARM_UP]
    return [floor, figure]
