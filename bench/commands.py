"""What a command costs a client, beside the same program started inside the guest."""

import shlex
from collections.abc import Callable

from e2b import Sandbox

from report import Figure, timed
from server import Server

SAMPLES_PER_ROUND = 5
WARM_UP = 5
# What E2B's SDK makes of `true`.
LOGIN_SHELL = ["/bin/bash", "-l", "-c", "true"]

# Starts the program as cheaply as it can be done, once for each line that it reads.
TIMER = """
import os, sys, time
environment = dict(os.environb)
for line in sys.stdin.buffer:
    argv = line.split()
    time.sleep(0.02)  # The agent has yet to acknowledge that line.
    started = time.perf_counter()
    child = os.posix_spawn(argv[0], argv, environment)
    os.waitpid(child, 0)
    os.write(1, b"%f" % (time.perf_counter() - started))
"""


def measure(server: Server, rounds: int) -> list[Figure]:
    server.aim_sdk()
    with Sandbox.create(timeout=3600, allow_internet_access=False) as sandbox:
        native_id = server.send("GET", "/v1/sandboxes")[1]["data"][0]["id"]
        timer = sandbox.commands.run(
            f"python3 -c {shlex.quote(TIMER)}", background=True, stdin=True, timeout=0
        )
        answers = iter(timer)

        def compare(argv: list[str], way: str, run: Callable[[], object]) -> list[Figure]:
            floor = Figure(f"{shlex.join(argv)}, inside the guest", "ms", [])
            figure = Figure(f"{shlex.join(argv)}, through {way}", "ms", [], floor, 1.1)
            for _ in range(WARM_UP + rounds * SAMPLES_PER_ROUND):
                timer.send_stdin(" ".join(argv) + "\n")
                floor.samples.append(float(next(answers)[0] or "nan") * 1000)
                figure.samples.append(timed(run, rest_seconds=0))
            del floor.samples[:WARM_UP], figure.samples[:WARM_UP]
            return [floor, figure]

        return [
            *compare(LOGIN_SHELL, "the E2B SDK", lambda: sandbox.commands.run("true")),
            *compare(LOGIN_SHELL, "/v1", lambda: server.output(native_id, LOGIN_SHELL)),
            *compare(["/bin/true"], "/v1", lambda: server.output(native_id, ["/bin/true"])),
        ]
