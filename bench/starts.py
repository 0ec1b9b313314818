"""How long a sandbox takes to start, beside the VMM alone. The two take turns."""

import math
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from bare import bare_restore, bare_vm
from idle import POLICY
from report import SETTLE_SECONDS, Figure, timed
from server import Server

ECHO = ["echo", "hello"]
WARM_UP = 10
AT_ONCE = 50
ROUNDS_PER_BURST = 10
BURST_SETTLE_SECONDS = 3


def time_start(server: Server) -> tuple[float, float]:
    """Milliseconds until it runs, and until its first output."""
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    sandbox = server.create()
    running = time.perf_counter()
    output = server.first_output(sandbox, ECHO)
    server.delete(sandbox)
    return (running - start) * 1000, (output - start) * 1000


def time_networked_start(server: Server) -> float:
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    sandbox = server.create(network_policy=POLICY)
    running = time.perf_counter()
    server.delete(sandbox)
    time.sleep(SETTLE_SECONDS)  # or the next floor would pay for the kernel's cleaning up
    return (running - start) * 1000


def time_echo(server: Server, sandbox: str) -> float:
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    return (server.first_output(sandbox, ECHO) - start) * 1000


def open_store(server: Server) -> sqlite3.Connection:
    """Beside the server's, and with its settings."""
    store = sqlite3.connect(server.data / "bare.db", isolation_level=None)
    store.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE rows (text)"
    )
    return store


def time_bare_claim(server: Server, store: sqlite3.Connection) -> tuple[float, float]:
    """Milliseconds of a restore, and of the least that claiming that VM could take."""
    with bare_vm(server.data) as vm:
        time.sleep(SETTLE_SECONDS)
        restore = vm.time("restore")
        vm.time("set-clock")
        vm.time("pause")
        commit = timed(lambda: store.execute("INSERT INTO rows VALUES ('running')"))
        return restore, commit + vm.time("resume") + vm.time("set-clock")


def measure_pooled(server: Server, pool: int, rounds: int) -> list[Figure]:
    restore = Figure("bare restore, beside the pooled create", "ms", [])
    claim = Figure("bare resume, one reply and one commit", "ms", [])
    echo = Figure("echo in a long-running sandbox", "ms", [])
    running = Figure("pooled create, request to running", "ms", [], claim, 1.5)
    output = Figure("pooled create, request to first output", "ms", [], echo, 1.3)
    networked = Figure("pooled create with a network, request to running", "ms", [], claim, 1.5)
    server.wait_for_full_pool(pool)
    veteran = server.create()

    for _ in range(WARM_UP):
        server.first_output(veteran, ECHO)
    with closing(open_store(server)) as store:
        for _ in range(rounds):
            server.wait_for_full_pool(pool)
            samples = (*time_bare_claim(server, store), time_echo(server, veteran))
            for figure, sample in zip(
                (restore, claim, echo, running, output), samples + time_start(server), strict=True
            ):
                figure.samples.append(sample)
            server.wait_for_full_pool(pool)
            networked.samples.append(time_networked_start(server))
    server.delete(veteran)

    median = Figure("pooled create, beside the bare restore", "ms", running.samples, restore, 0.08)
    tail = Figure("pooled create, its p99", "ms", [running.percentile(99)], restore, 0.3)
    if server.manifest()["isolation"] == "kvm":
        median.target = tail.target = None
    return [restore, claim, echo, running, median, tail, output, networked]


def measure_misses(server: Server, rounds: int) -> list[Figure]:
    floor = Figure("bare restore, beside the pool miss", "ms", [])
    running = Figure("pool miss, request to running", "ms", [], floor, 1.2)
    output = Figure("pool miss, request to first output", "ms", [], floor)
    networked = Figure("pool miss with a network, request to running", "ms", [], floor, 1.2)

    for _ in range(rounds):
        floor.samples.append(bare_restore(server.data))
        for figure, sample in zip((running, output), time_start(server), strict=True):
            figure.samples.append(sample)
        networked.samples.append(time_networked_start(server))
    return [floor, running, output, networked]


def rate_of_bare_restores(server: Server) -> float:
    with ExitStack() as stack:
        vms = [stack.enter_context(bare_vm(server.data)) for _ in range(AT_ONCE)]
        time.sleep(BURST_SETTLE_SECONDS)
        start = time.perf_counter()
        for vm in vms:
            vm.begin("restore")
        for vm in vms:
            vm.finish()
        return AT_ONCE / (time.perf_counter() - start)


def rate_of_creates(server: Server) -> float:
    time.sleep(BURST_SETTLE_SECONDS)
    clients = [server.another_client() for _ in range(AT_ONCE)]
    with ThreadPoolExecutor(AT_ONCE) as threads:
        start = time.perf_counter()
        sandboxes = list(threads.map(Server.create, clients))
        seconds = time.perf_counter() - start
    for client, sandbox in zip(clients, sandboxes, strict=True):
        client.delete(sandbox)
        client.connection.close()
    return AT_ONCE / seconds


def measure_bursts(server: Server, rounds: int) -> list[Figure]:
    floor = Figure(f"{AT_ONCE} bare restores at once", "a second", [], is_rate=True)
    figure = Figure(f"{AT_ONCE} creates at once, no pool", "a second", [], floor, 0.8, is_rate=True)

    for _ in range(math.ceil(rounds / ROUNDS_PER_BURST)):
        floor.samples.append(rate_of_bare_restores(server))
        figure.samples.append(rate_of_creates(server))
    return [floor, figure]
