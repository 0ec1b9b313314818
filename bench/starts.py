"""How long a sandbox takes to start, beside the VMM alone. The two take turns."""

import json
import subprocess
import time
from pathlib import Path

from report import Figure
from server import BUILD, Server

ECHO = ["echo", "hello"]
# The kernel goes on taking a deleted VM's namespaces apart after the delete has succeeded.
SETTLE_SECONDS = 0.2


def bare_times(data: Path, transferred: int) -> list[float]:
    """Milliseconds: of a restore and, unless the size is 0, of an upload and a download."""
    (base,) = (path.relative_to(data) for path in data.glob("bases/*"))
    (keeper,) = (path.relative_to(data) for path in data.glob("pinned/keeper-*"))
    manifest = json.loads((data / base / "manifest.json").read_text())
    vmm, boot, image = manifest["pinned"]
    machine = ["restore", manifest["isolation"], *manifest["shape"].values()]
    drives = [f"{boot}/modules.erofs", f"{image}/image.erofs"]
    files = [vmm, keeper, *drives, base / "memory", base / "state", "bare-disk"]
    command = [BUILD / "bench/bare-restore", transferred, *files, manifest["runtime"], *machine]

    subprocess.run(
        ["cp", "--sparse=always", "--no-preserve=mode", base / "disk", "bare-disk"],
        cwd=data,
        check=True,
    )
    time.sleep(SETTLE_SECONDS)
    output = subprocess.check_output(
        [str(word) for word in [*command, *manifest["rate_limits"]]],
        cwd=data,
        stdin=subprocess.DEVNULL,
    )
    (data / "bare-disk").unlink()
    return [float(line) for line in output.split()]


def bare_restore(data: Path) -> float:
    return bare_times(data, 0)[0]


def measure(server: Server, label: str, pool: int, rounds: int, target: float) -> list[Figure]:
    floor = Figure(f"bare restore, beside the {label}", "ms", [])
    running = Figure(f"{label}, request to running", "ms", [], floor, target)
    output = Figure(f"{label}, request to first output", "ms", [], floor)

    for _ in range(rounds):
        server.wait_for_full_pool(pool)
        floor.samples.append(bare_restore(server.data))
        time.sleep(SETTLE_SECONDS)

        start = time.perf_counter()
        sandbox = server.create()
        running.samples.append((time.perf_counter() - start) * 1000)
        output.samples.append((server.first_output(sandbox, ECHO) - start) * 1000)
        server.delete(sandbox)
    return [floor, running, output]
