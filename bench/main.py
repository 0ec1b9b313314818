"""Measures Airlock on this host. docs/performance.md describes the method."""

import argparse
import json
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import builds
import commands
import egress
import idle
import interpreter
import scale
import starts
import states
import transfers
import volume
from report import HEADING, Figure
from server import Server, serve

POOL_SIZE = 2
ROOMY = ["--memory-overcommit", "64", "--disk-overcommit", "64"]
UNPOOLED = ["--pool", "base=0", *ROOMY]

# Takes an empty directory, the runtime and the number of rounds.
Part = Callable[[Path, str, int], list[Figure]]


def describe_host(scratch: Path) -> dict[str, object]:
    manifest = json.loads(next(scratch.glob("*/data/bases/*/manifest.json")).read_text())
    described = ("runtime", "runtime_version", "isolation", "cpu", "kernel")
    return {
        **{name: manifest[name] for name in described},
        "cores": os.cpu_count(),
        "host_kernel": platform.release(),
    }


def measure_starts(home: Path, runtime: str, rounds: int) -> list[Figure]:
    with serve(home, runtime, "--pool", f"base={POOL_SIZE}") as server:
        figures = [
            Figure("empty data directory to ready", "s", [server.seconds_to_ready], target=20)
        ]
        figures += starts.measure_pooled(server, POOL_SIZE, rounds)
    with serve(home, runtime, *UNPOOLED) as server:
        return figures + starts.measure_misses(server, rounds)


def measure_scale(home: Path, runtime: str, rounds: int) -> list[Figure]:
    with serve(home, runtime, "--pool", f"base={POOL_SIZE}", *ROOMY) as server:
        return scale.measure(server, POOL_SIZE, rounds)


def unpooled(measure_on: Callable[[Server, int], list[Figure]]) -> Part:
    def part(home: Path, runtime: str, rounds: int) -> list[Figure]:
        with serve(home, runtime, *UNPOOLED) as server:
            return measure_on(server, rounds)

    return part


def measure_states_in(home: Path, runtime: str, rounds: int) -> list[Figure]:
    with serve(home, runtime, *UNPOOLED) as server:
        return states.measure(server, volume.file_system_of(home), rounds)


def measure_states(home: Path, runtime: str, rounds: int) -> list[Figure]:
    figures = measure_states_in(home, runtime, rounds)
    if reason := volume.why_no_btrfs():
        print(f"Skipping btrfs: {reason}", file=sys.stderr)
        return figures
    with volume.btrfs(home) as mounted:
        return figures + measure_states_in(mounted, runtime, rounds)


def measure_interpreter(home: Path, runtime: str, rounds: int) -> list[Figure]:
    interpreter.prepare()
    return unpooled(interpreter.measure)(home, runtime, rounds)


PARTS: dict[str, Part] = {
    "starts": measure_starts,
    "bursts": unpooled(starts.measure_bursts),
    "idle": unpooled(lambda server, _: idle.measure(server)),
    "scale": measure_scale,
    "states": measure_states,
    "commands": unpooled(commands.measure),
    "transfers": unpooled(transfers.measure),
    "builds": unpooled(builds.measure),
    "interpreter": measure_interpreter,
    "gateway": egress.measure,
}


def measure(scratch: Path, parts: list[str], runtime: str, rounds: int) -> list[Figure]:
    figures = []
    for name in parts:
        print(f"Measuring: {name}", file=sys.stderr)
        (scratch / name).mkdir()
        figures += PARTS[name](scratch / name, runtime, rounds)
    return figures


def choose_parts(parser: argparse.ArgumentParser, named: list[str]) -> list[str]:
    if unknown := set(named) - set(PARTS):
        parser.error(f"no part is called '{unknown.pop()}'; choose from: {' '.join(PARTS)}")
    parts = [name for name in PARTS if name in named or not named]
    if "gateway" in parts and os.geteuid() != 0:
        reason = "only root can give a sandbox a plain route"
        if named:
            parser.error(f"cannot measure the gateway: {reason}")
        print(f"Skipping the gateway: {reason}", file=sys.stderr)
        parts.remove("gateway")
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--runtime", default="auto", choices=["auto", "firecracker", "qemu"])
    parser.add_argument("--rounds", type=int, default=30, help="samples of each start (30)")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    parts = choose_parts(parser, arguments.parts)

    with tempfile.TemporaryDirectory(prefix="airlock-bench-") as scratch:
        figures = measure(Path(scratch), parts, arguments.runtime, arguments.rounds)
        host = describe_host(Path(scratch))

    if arguments.json:
        print(json.dumps({"host": host, "figures": [f.as_json() for f in figures]}, indent=2))
    else:
        print(*(f"{name}: {value}" for name, value in host.items()), "", HEADING, sep="\n")
        print(*(figure.as_row() for figure in figures), sep="\n")


if __name__ == "__main__":
    main()
