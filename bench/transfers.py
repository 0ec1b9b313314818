"""A large file through E2B's SDK, beside the bare guest channel. The two take turns."""

import math
import os
import time
from pathlib import Path

from e2b import Sandbox

from bare import bare_vm
from idle import memory_mib
from report import Figure
from server import TIMEOUT_SECONDS, Server

SIZE_MIB = 256
ROUNDS_PER_SAMPLE = 10


def seconds_each_way(content: bytes) -> tuple[float, float]:
    """In a new sandbox, as the floor's guest is."""
    with Sandbox.create(timeout=3600, allow_internet_access=False) as sandbox:
        start = time.perf_counter()
        sandbox.files.write("transferred", content, request_timeout=TIMEOUT_SECONDS)
        turn = time.perf_counter()
        pieces = list(sandbox.files.read("transferred", format="stream"))
        end = time.perf_counter()
    if b"".join(pieces) != content:
        raise SystemExit("the file came back changed")
    return turn - start, end - turn


def measure(server: Server, rounds: int) -> list[Figure]:
    server.aim_sdk()
    content = os.urandom(SIZE_MIB << 20)
    ways = ("upload", "download")
    floors = [
        Figure(f"{way} over the bare guest channel", "MiB/s", [], is_rate=True) for way in ways
    ]
    figures = [
        Figure(f"{way} through the E2B SDK", "MiB/s", [], floor, target=0.7, is_rate=True)
        for way, floor in zip(ways, floors, strict=True)
    ]
    growth = Figure("growth of the server's memory in a transfer", "MiB", [], target=8)

    pid = server.process.pid
    for _ in range(math.ceil(rounds / ROUNDS_PER_SAMPLE)):
        with bare_vm(server.data) as vm:
            vm.time("restore")
            for floor, order in zip(floors, (f"write {len(content)}", "read"), strict=True):
                floor.samples.append(SIZE_MIB * 1000 / vm.time(order))

        Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the earlier peak
        before = memory_mib(pid, "status", "VmHWM")
        for figure, seconds in zip(figures, seconds_each_way(content), strict=True):
            figure.samples.append(SIZE_MIB / seconds)
        growth.samples.append(memory_mib(pid, "status", "VmHWM") - before)
    return [*floors, *figures, growth]
