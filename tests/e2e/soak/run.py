"""The soak. Under this name pytest collects it only when it is asked for."""

import os
import resource
import shutil
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness import BUILD_DIR, Server, deadline, expect, wait_until
from harness.network.records import store_secret
from harness.network.world import API, World
from harness.settings import SEED
from harness.volume import Volume

from . import coverage, hostile, inventory, maintenance
from .administrator import Administrator
from .builder import Builder
from .faults import Faults, now
from .idler import Idler
from .journal import Journal
from .mcp_user import McpUser
from .quiet import Quiet
from .saboteur import Saboteur
from .sdk_user import SdkUser
from .staller import Staller
from .worker import Worker

SECONDS = float(os.environ.get("AIRLOCK_SOAK_SECONDS", "1800"))
WORKERS = 3
# Then one server lives on to the end, or what it leaks would go with it.
SERVER_SPARED_AFTER = 2 / 3
# A run of this length that has missed a deed or a route did not test what it claims to.
THOROUGH_SECONDS = 900
VOLUME_SIZE = 16 << 30
# In the test's own network. SDKs keep an address, so it must be the same after a restart.
LISTEN = "127.0.0.1:18080"
RECORDS = BUILD_DIR / "soak"


@dataclass
class Stage:
    server: Server
    world: World
    volume: Volume
    journal: Journal
    faults: Faults = field(default_factory=Faults)
    clients: ExitStack = field(default_factory=ExitStack)  # processes that tenants keep
    ended: threading.Event = field(default_factory=threading.Event)


@pytest.fixture
def stage():
    """A server among the test hosts, on a volume of its own."""
    assert os.geteuid() == 0, "only root can make the test hosts' network and the volume"
    inventory.adopt_orphans()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    RECORDS.mkdir(exist_ok=True)

    with ExitStack() as made:
        journal = Journal(made.enter_context((RECORDS / "journal.log").open("w")))
        directory = Path(made.enter_context(tempfile.TemporaryDirectory(prefix="airlock-")))
        directory.chmod(0o755)
        world = made.enter_context(World(directory))
        volume = made.enter_context(closing(Volume("ext4", world.inside.prefix, VOLUME_SIZE)))
        made.enter_context(world.inside.entered())  # as are the threads that start from now on
        flags = [*world.server_flags, "--disk-overcommit", "100", "--memory-overcommit", "100"]
        flags += ["--listen", LISTEN]
        server = made.enter_context(closing(Server(*flags, pool=1, prefix=volume.prefix)))
        server.data_dir = volume.path / "data"
        made.callback(shutil.copy, server.log_path, RECORDS)
        stage = Stage(server.start(), world, volume, journal)
        with stage.clients:
            yield stage


def settled_inventory(stage):
    """With the pool full, and no client connected."""

    def is_full():
        pools = expect(stage.server.api.get("/v1/pools", headers={"Connection": "close"}))
        return all(pool["state"] == "full" for pool in pools["data"])

    def twice_the_same():
        first = inventory.take(stage)
        time.sleep(2)
        return first if first == inventory.take(stage) else None

    wait_until(is_full, "the pool to fill", timeout=180)
    return wait_until(twice_the_same, "the host to come to rest")


def warm_up(server):
    """Has the server make what it makes once and keeps: a base, and the key of the secrets."""
    store_secret(server.api, "first", "first value", API)
    with server.create(secrets={"TOKEN": "first"}, **hostile.FIELDS) as sandbox:
        sandbox.checkpoint()
    expect(server.api.delete("/v1/secrets/first"), 204)


def together(stage, jobs, seconds=0):
    """Runs each (name, function) in a thread. After that time or a failure, `ended` is set."""
    failures = []
    stage.ended.clear()

    def attend(job):
        try:
            job()
        except Exception as failure:
            stage.journal.note("FAILED", traceback.format_exc())
            failures.append(failure)
            stage.ended.set()

    threads = [
        threading.Thread(target=attend, name=name, args=[job], daemon=True) for name, job in jobs
    ]
    for thread in threads:
        thread.start()
    try:
        stage.ended.wait(seconds)
    finally:
        stage.ended.set()
        end = now() + deadline(300)
        for thread in threads:
            thread.join(max(0, end - now()))
    if failures:
        raise failures[0]
    for thread in filter(threading.Thread.is_alive, threads):
        stack = traceback.format_stack(sys._current_frames()[thread.ident])
        pytest.fail(f"{thread.name} hangs:\n{''.join(stack)}")


def stepping(stage, actor):
    def job():
        while not stage.ended.is_set():
            actor.step()

    return actor.name, job


def test_nothing_is_lost_starved_or_leaked(stage):
    print(f"\nseed {SEED}, {SECONDS:g} s; the journal and the server's log go to {RECORDS}")
    warm_up(stage.server)
    before = settled_inventory(stage)

    quiet = Quiet("quiet", stage)
    tenants = [quiet, hostile.Hostile("hostile", stage), Staller("staller", stage)]
    tenants += [Worker(f"worker-{number}", stage) for number in range(WORKERS)]
    tenants += [SdkUser("e2b", stage), McpUser("mcp", stage), Builder("builder", stage)]
    tenants += [Idler("idler", stage), Administrator("administrator", stage)]
    saboteur = Saboteur(stage, quiet.sandbox)
    actors = [saboteur, *tenants]
    jobs = [stepping(stage, actor) for actor in actors]

    together(stage, jobs, SECONDS * SERVER_SPARED_AFTER)
    maintenance.hold(stage, saboteur)
    saboteur.spares_server = True
    together(stage, jobs, SECONDS * (1 - SERVER_SPARED_AFTER))
    together(stage, [(tenant.name, tenant.finish) for tenant in tenants])

    tally = stage.journal.tally
    print("done:", ", ".join(f"{deed} {count}" for deed, count in sorted(tally.items())))
    print("the quiet tenant waited for", *quiet.report(), sep="\n  ")
    stage.clients.close()
    for tenant in tenants:
        tenant.client.api.close()
    settled_inventory(stage)
    after = inventory.await_return(stage, before)
    for measure in sorted({measure for measure, _ in before}):
        sums = [sum(n for key, n in one.items() if key[0] == measure) for one in (before, after)]
        print(f"{measure}: {sums[0]} before, {sums[1]} after")
    saboteur.check_for_other_deaths()

    missed = {deed for actor in actors for deed in actor.DEEDS} - tally.keys()
    missed |= coverage.missed(stage.server.log)
    print("missed:", ", ".join(sorted(missed)) or "nothing")
    assert SECONDS < THOROUGH_SECONDS or not missed
