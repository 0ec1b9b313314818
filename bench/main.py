"""Measures Airlock on this host. docs/performance.md describes the method."""

import argparse
import json
import os
import platform
import sys
import tempfile
from pathlib import Path

import commands
import egress
import idle
import starts
from report import HEADING, Figure
from server import serve

POOL_SIZE = 2


def describe_host(data: Path) -> dict[str, object]:
    manifest = json.loads(next(data.glob("bases/*/manifest.json")).read_text())
    described = ("runtime", "runtime_version", "isolation", "cpu", "kernel")
    return {
        **{name: manifest[name] for name in described},
        "cores": os.cpu_count(),
        "host_kernel": platform.release(),
    }


def measure(home: Path, runtime: str, rounds: int) -> list[Figure]:
    print("Measuring pooled creates", file=sys.stderr)
    with serve(home, runtime, "--pool", f"base={POOL_SIZE}") as server:
        figures = [
            Figure("empty data directory to ready", "s", [server.seconds_to_ready], target=20)
        ]
        figures += starts.measure(server, "pooled create", POOL_SIZE, rounds, target=0.15)

    print("Measuring pool misses and idle sandboxes", file=sys.stderr)
    with serve(home, runtime, "--pool", "base=0", "--memory-overcommit", "16") as server:
        figures += starts.measure(server, "pool miss", 0, rounds, target=1.5)
        figures += idle.measure(server)

    print("Measuring E2B's SDK", file=sys.stderr)
    with serve(home, runtime, "--pool", "base=0") as server:
        figures += commands.measure(server, rounds)

    if os.geteuid() == 0:
        print("Measuring the gateway", file=sys.stderr)
        figures += egress.measure(home, runtime, rounds)
    else:
        print("Skipping the gateway: only root can give a sandbox a plain route", file=sys.stderr)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--runtime", default="auto", choices=["auto", "firecracker", "qemu"])
    parser.add_argument("--rounds", type=int, default=30, help="samples of each start (30)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    with tempfile.TemporaryDirectory(prefix="airlock-bench-") as home:
        figures = measure(Path(home), arguments.runtime, arguments.rounds)
        host = describe_host(Path(home) / "data")

    if arguments.json:
        print(json.dumps({"host": host, "figures": [f.as_json() for f in figures]}, indent=2))
    else:
        print(*(f"{name}: {value}" for name, value in host.items()), "", HEADING, sep="\n")
        print(*(figure.as_row() for figure in figures), sep="\n")


if __name__ == "__main__":
    main()
