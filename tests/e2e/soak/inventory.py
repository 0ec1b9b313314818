"""All that a server and its jails hold on the host, to compare before and after."""

import ctypes
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from harness import host, memory, stored, wait_until

MIB = 1 << 20
PR_SET_CHILD_SUBREAPER = 36
# Operations, their keys and the audit log are kept for days, so their tables are not here.
TABLES = ("sandboxes", "snapshots", "sessions", "commands", "exposures", "terms", "secrets")
# What an allocator and SQLite's cache keep, and what directories and extent trees do.
SLACK = {"KiB of memory": 8 << 10, "MiB of disk": 4}


def adopt_orphans():
    """Then whatever a server leaves behind is still among this process's descendants."""
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def descendants(pid):
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                yield child
                yield from descendants(child)


def of_processes(counts):
    namespaces = set()
    for pid in descendants(os.getpid()):
        status = host.status(pid)
        name = status["Name"]
        if status["State"].startswith("Z"):
            counts["zombies", name] += int(status["PPid"]) != os.getpid()
            continue
        links = [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
        namespaces |= host.namespaces(pid)
        namespaces |= {link for link in links if link.partition(":")[0] in host.NAMESPACES}
        counts["processes", name] += 1
        counts["descriptors", name] += len(links)
        counts["mounts", name] += len(Path(f"/proc/{pid}/mounts").read_text().splitlines())
        # A waiting VM's memory is its guest's, and differs from one to the next.
        if name.startswith("airlock") and memory.is_measurable():
            counts["KiB of memory", name] += memory.status_number(pid, "RssAnon")
    counts.update(("namespaces", name.partition(":")[0]) for name in namespaces)


def of_storage(counts, server, volume):
    for path in server.data_dir.rglob("*"):
        folder = str(path.parent.relative_to(server.data_dir))
        counts["files", re.sub(r"sbx_[\w-]+", "*", folder)] += 1
    for table in TABLES:
        counts["rows", table] = stored.query(server, f"SELECT COUNT(*) FROM {table}")[0][0]
    database = sum(path.stat().st_blocks * 512 for path in server.data_dir.glob("airlock.db*"))
    status = os.statvfs(volume.path)
    used = (status.f_blocks - status.f_bfree) * status.f_frsize
    counts["MiB of disk", "without the database"] = (used - database) // MIB


def take(stage):
    """By (measure, of what). None if something came or went meanwhile."""
    counts = Counter()
    try:
        of_processes(counts)
        of_storage(counts, stage.server, stage.volume)
    except (FileNotFoundError, ProcessLookupError):
        return None
    for name, test_host in stage.world.hosts.items():
        counts["connections", name] = len(test_host.open_connections)
    return +counts


def excess(before, after):
    return {
        key: f"{before[key]} before, {count} after"
        for key, count in after.items()
        if count > before[key] + SLACK.get(key[0], 0)
    }


def await_return(stage, before):
    """The inventory, once nothing exceeds the one from before. Some is freed only by the minute."""
    last = None

    def has_returned():
        nonlocal last
        last = take(stage) or last
        return last and not excess(before, last)

    try:
        wait_until(has_returned, "all to be given back", timeout=70)
    except AssertionError as timeout:
        raise AssertionError(f"left behind: {excess(before, last)}") from timeout
    return last
