"""What a sandbox that has run one command costs while it does nothing."""

import re
import time
from pathlib import Path

from report import Figure
from server import Server

SANDBOXES = 8
# It gives each sandbox a gateway and a dialer. No guest uses it.
POLICY = {"egress": {"default_action": "deny", "allow": [{"domain": "api.example.com"}]}}
SETTLE_SECONDS = 5
WATCH_SECONDS = 10
PRIVATE = "idle sandbox, private memory of"


def cpu_seconds(pids: tuple[int, ...]) -> float:
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def memory_mib(pid: int, file: str, field: str) -> float:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def private_mib(pid: int) -> float:
    return memory_mib(pid, "smaps_rollup", "Anonymous")


def guest_mib(vmm: int) -> float:
    """The pages of the memory file's mappings that the guest has made its own."""
    smaps = Path(f"/proc/{vmm}/smaps").read_text()
    found = re.findall(r" /vm/memory\n.*?^Anonymous: +(\d+)", smaps, re.DOTALL | re.MULTILINE)
    return sum(map(int, found)) / 1024


def measure(server: Server) -> list[Figure]:
    server_before = private_mib(server.process.pid)
    sandboxes = [server.create(network_policy=POLICY) for _ in range(SANDBOXES)]
    for sandbox in sandboxes:
        server.first_output(sandbox, ["echo", "hello"])
    jails = [server.jail(sandbox) for sandbox in sandboxes]
    pairs = [(server.pid(each, "gateway"), server.pid(each, "dialer")) for each in sandboxes]

    # Long enough for QEMU's idle I/O threads, whose time would drop out of the sum, to have left.
    time.sleep(SETTLE_SECONDS + WATCH_SECONDS)
    before = [cpu_seconds(jail) for jail in jails]
    time.sleep(WATCH_SECONDS)
    cpu = [(cpu_seconds(jail) - spent) for jail, spent in zip(jails, before, strict=True)]

    ours = {
        "keeper": [private_mib(keeper) for keeper, _ in jails],
        "gateway": [private_mib(gateway) for gateway, _ in pairs],
        "dialer": [private_mib(dialer) for _, dialer in pairs],
        "server": [(private_mib(server.process.pid) - server_before) / SANDBOXES] * SANDBOXES,
    }
    totals = [sum(each) for each in zip(*ours.values(), strict=True)]
    guests = [guest_mib(vmm) for _, vmm in jails]
    return [
        Figure(
            "idle sandbox, CPU", "% of a core", [100 * s / WATCH_SECONDS for s in cpu], target=1
        ),
        Figure(f"{PRIVATE} Airlock", "MiB", totals, target=3),
        *(Figure(f"{PRIVATE} the {part}", "MiB", sizes) for part, sizes in ours.items()),
        Figure(f"{PRIVATE} the guest", "MiB", guests),
        Figure(
            f"{PRIVATE} the VMM",
            "MiB",
            [private_mib(vmm) - guest for (_, vmm), guest in zip(jails, guests, strict=True)],
        ),
        Figure(
            f"idle sandbox, all memory, shared among {SANDBOXES}",
            "MiB",
            [
                sum(memory_mib(pid, "smaps_rollup", "Pss") for pid in (*jail, *pair))
                for jail, pair in zip(jails, pairs, strict=True)
            ],
        ),
    ]
