"""What a sandbox that has run one command costs while it does nothing."""

import time
from pathlib import Path

from report import Figure
from server import Server

SANDBOXES = 8
SETTLE_SECONDS = 5
WATCH_SECONDS = 10


def cpu_seconds(pids: tuple[int, ...]) -> float:
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def memory_mib(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def measure(server: Server) -> list[Figure]:
    sandboxes = [server.create() for _ in range(SANDBOXES)]
    for sandbox in sandboxes:
        server.first_output(sandbox, ["echo", "hello"])
    jails = [server.jail(sandbox) for sandbox in sandboxes]

    # Long enough for QEMU's idle I/O threads, whose time would drop out of the sum, to have left.
    time.sleep(SETTLE_SECONDS + WATCH_SECONDS)
    before = [cpu_seconds(jail) for jail in jails]
    time.sleep(WATCH_SECONDS)
    cpu = [(cpu_seconds(jail) - spent) for jail, spent in zip(jails, before, strict=True)]

    return [
        Figure(
            "idle sandbox, CPU", "% of a core", [100 * s / WATCH_SECONDS for s in cpu], target=1
        ),
        Figure(
            "idle sandbox, private memory of VMM and guest",
            "MiB",
            [memory_mib(vmm, "Anonymous") for _, vmm in jails],
        ),
        Figure(
            "idle sandbox, private memory of the keeper",
            "MiB",
            [memory_mib(keeper, "Anonymous") for keeper, _ in jails],
        ),
        Figure(
            f"idle sandbox, all memory, shared among {SANDBOXES}",
            "MiB",
            [sum(memory_mib(pid, "Pss") for pid in jail) for jail in jails],
        ),
    ]
