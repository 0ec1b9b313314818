"""What a server keeps in its data directory, as the host sees it."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress

from .wait import wait_until

LIVE = {"running", "paused"}


def query(server, sql):
    """On a copy, since SQLite cannot follow a path into another mount namespace."""
    with tempfile.TemporaryDirectory(dir=server.home) as copy:
        for name in ("airlock.db-wal", "airlock.db"):
            with suppress(FileNotFoundError):
                shutil.copy(server.data_dir / name, copy)
        with closing(sqlite3.connect(f"{copy}/airlock.db")) as database:
            return database.execute(sql).fetchall()


def states_by_owner(server):
    """The directory of each suspended sandbox's and each snapshot's state, by their ids."""
    sql = "SELECT id, saved_state FROM sandboxes UNION SELECT id, saved_state FROM snapshots"
    return {owner: server.data_dir / "states" / name for owner, name in query(server, sql) if name}


def differences(server):
    """Between what the records name and the files and processes that exist."""
    sandboxes = query(server, "SELECT id, state FROM sandboxes")

    def those(*states):
        return {name for name, state in sandboxes if state in states}

    def listed(folder):
        return set(os.listdir(server.data_dir / folder))

    states = {path.name for path in states_by_owner(server).values()}
    found = {
        "unsettled": those("creating", "deleting"),
        "jails": set(server.jails()) ^ those(*LIVE),
        "gateways": {*server.jails("gateway"), *server.jails("dialer")} - those(*LIVE),
        "vms": (listed("vms") - those("failed")) ^ those(*LIVE, "stopped"),
        "more than a disk": {
            name
            for name in those("stopped", "failed") & listed("vms")
            if listed(f"vms/{name}") != {"disk"}
        },
        "states": listed("states") ^ states,
        "merged": listed("merged") - states,
    }
    return {kind: names for kind, names in found.items() if names}


def assert_tidy(server):
    """For a server without a pool. Remains are removed in the background."""
    try:
        wait_until(lambda: not differences(server), "the remains to go")
    except AssertionError as timeout:
        raise AssertionError(differences(server)) from timeout


def read_stopped(server, sandbox, path):
    """A file of a stopped sandbox, without the cost of a boot. Its file system must be sound."""
    tools = {"PATH": "/usr/sbin:/sbin"}
    with tempfile.NamedTemporaryFile(dir=server.home) as copy:
        subprocess.run(["cp", server.data_dir / "vms" / sandbox.id / "disk", copy.name], check=True)
        check = subprocess.run(["e2fsck", "-p", copy.name], capture_output=True, env=tools)
        assert check.returncode in (0, 1), check  # 1: it replayed the journal
        read = ["debugfs", "-R", f"cat /upper{path}", copy.name]
        return subprocess.check_output(read, stderr=subprocess.DEVNULL, text=True, env=tools)
