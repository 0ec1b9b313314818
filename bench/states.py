"""Saving, waking and forking, beside the bare restore. They take turns."""

import threading
import time

from bare import bare_restore
from report import Figure, timed
from server import Server

MIB = 1 << 20
CHANGED_MIB = 20
# Random bytes, which no compression helps with.
CHANGE_MEMORY = ["sh", "-c", f"head -c {CHANGED_MIB}M /dev/urandom > /dev/shm/changed"]
FURTHER_CHILDREN = 8
CYCLES = 20
LARGE_MIB = 8192


def time_action(server: Server, sandbox: str, verb: str) -> float:
    return timed(lambda: server.act(sandbox, verb))


def suspend(server: Server, sandbox: str) -> float:
    """Returns once the server has also made the merged file, which it does in the background."""
    elapsed = time_action(server, sandbox, "suspend")
    server.wait_for(lambda: any(server.data.glob("merged/state_*")))
    return elapsed


def measure_wakes(server: Server, floor: Figure, rounds: int, cold_target: float) -> list[Figure]:
    warm = Figure("wake", "ms", [], floor, 1.5)
    cold = Figure("wake from the delta alone", "ms", [], floor, cold_target)
    stored = Figure("suspended and barely used, on disk", "MiB", [], target=16)

    for _ in range(rounds):
        floor.samples.append(bare_restore(server.data))
        sandbox = server.create()
        server.output(sandbox, ["echo", "hello"])
        suspend(server, sandbox)
        files = server.data.glob("states/*/*")
        stored.samples.append(sum(file.stat().st_blocks for file in files) * 512 / MIB)
        warm.samples.append(time_action(server, sandbox, "wake"))

        server.wait_for(lambda: not any(server.data.glob("merged/*")))
        suspend(server, sandbox)
        for merged in server.data.glob("merged/*"):
            merged.unlink()
        cold.samples.append(time_action(server, sandbox, "wake"))
        server.delete(sandbox)
    return [warm, cold, stored]


def time_fork(server: Server, parent: str, count: int) -> float:
    children = []
    elapsed = timed(lambda: children.extend(server.act(parent, "fork", count=count)["results"]))
    for child in children:
        server.delete(child["sandbox_id"])
    return elapsed


def longest_silence(server: Server, parent: str) -> float:
    """The longest that the parent takes to answer a request, while it is forked."""
    asker = server.another_client()
    forked = threading.Event()
    waits = []

    def ask() -> None:
        while not forked.is_set():
            start = time.perf_counter()
            asker.send("POST", f"/v1/sandboxes/{parent}/files:stat", {"path": "/"})
            waits.append((time.perf_counter() - start) * 1000)

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        time_fork(server, parent, 1)
    finally:
        forked.set()
        thread.join()
    return max(waits)


def measure_forks(server: Server, floor: Figure, rounds: int, target: float) -> list[Figure]:
    first = Figure(f"fork of one child, {CHANGED_MIB} MiB changed", "ms", [], floor, target)
    further = Figure("each further child", "ms", [], floor, 1.2)
    pause = Figure("the parent's pause", "ms", [], floor)
    parent = server.create()

    server.output(parent, CHANGE_MEMORY)
    for _ in range(rounds):
        floor.samples.append(bare_restore(server.data))
        first.samples.append(time_fork(server, parent, 1))
        many = time_fork(server, parent, 1 + FURTHER_CHILDREN)
        further.samples.append((many - first.samples[-1]) / FURTHER_CHILDREN)
        pause.samples.append(longest_silence(server, parent))
    server.delete(parent)
    return [first, further, pause]


def cycle(server: Server, sandbox: str) -> float:
    """The command makes all alike: an emulated guest that has run nothing is slow to flush."""
    server.output(sandbox, ["echo", "hello"])
    return suspend(server, sandbox) + time_action(server, sandbox, "wake")


def measure_cycles(server: Server, rounds: int) -> list[Figure]:
    first = Figure("first suspend and wake", "ms", [])
    last = Figure("twentieth suspend and wake", "ms", [], first, 1)

    for _ in range(rounds):
        sandbox = server.create()
        cycles = [cycle(server, sandbox) for _ in range(CYCLES)]
        first.samples.append(cycles[0])
        last.samples.append(cycles[-1])
        server.delete(sandbox)
    return [first, last]


def measure_sizes(server: Server, rounds: int) -> list[Figure]:
    small = Figure(f"suspend, {CHANGED_MIB} MiB changed of 1 GiB", "ms", [])
    large = Figure(f"suspend, {CHANGED_MIB} MiB changed of 8 GiB", "ms", [], small)

    for _ in range(rounds):
        for figure, memory_mib in ((small, 1024), (large, LARGE_MIB)):
            sandbox = server.create(resources={"memory_mib": memory_mib})
            server.output(sandbox, CHANGE_MEMORY)
            figure.samples.append(suspend(server, sandbox))
            server.delete(sandbox)
    return [small, large]


def measure(server: Server, file_system: str, rounds: int) -> list[Figure]:
    floor = Figure("bare restore, beside saved states", "ms", [])
    fewer = max(1, rounds // 3)
    figures = [
        floor,
        *measure_wakes(server, floor, fewer, 3.5 if file_system == "ext4" else 2),
        *measure_forks(server, floor, fewer, 2.5 if file_system == "ext4" else 2),
        *measure_cycles(server, fewer),
        # Last, since it makes a second base.
        *measure_sizes(server, fewer),
    ]
    for figure in figures:
        figure.name = f"{file_system}: {figure.name}"
    return figures
