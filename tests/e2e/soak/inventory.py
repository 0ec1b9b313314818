"""All that a server and its jails hold on the host, to compare before and after."""

import ctypes
import os
import re
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from harness import Api, host, memory, metrics, stored, wait_until

MIB = 1 << 20
PR_SET_CHILD_SUBREAPER = 36
# Operations, their keys and the audit log are kept for days, so their tables are not here.
TABLES = ("sandboxes", "snapshots", "sessions", "commands", "exposures", "terms", "secrets")
TABLES += ("releases", "tags", "absentees")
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
    cache = list(server.data_dir.glob("build-cache/**/*"))  # it has a bound of its own
    for path in set(server.data_dir.rglob("*")).difference(cache):
        if path.parent == server.data_dir and path.is_dir():  # some are made on their first use
            continue
        relative = path.relative_to(server.data_dir)
        folder = str(relative.parent if relative.parent.name else relative)
        counts["files", re.sub(r"sbx_[\w-]+", "*", folder)] += 1
    for table in TABLES:
        counts["rows", table] = stored.query(server, f"SELECT COUNT(*) FROM {table}")[0][0]
    kept = sum(one.stat().st_blocks * 512 for one in (*server.data_dir.glob("airlock.db*"), *cache))
    status = os.statvfs(volume.path)
    used = (status.f_blocks - status.f_bfree) * status.f_frsize
    counts["MiB of disk", "beside the database and the build cache"] = (used - kept) // MIB


def of_admission(counts, server):
    """What the server believes to be in use. Too much here would refuse sandboxes for ever."""
    with closing(Api(server.url, server.key)) as api:
        series = metrics.scrape(api)
    counts["promised vCPUs", "in all"] = int(series["promised_vcpus"])
    counts["promised MiB", "of memory"] = int(series["promised_memory_bytes"]) // MIB
    counts["promised MiB", "of disk"] = int(series["promised_disk_bytes"]) // MIB
    counts["requests", "in flight"] = int(series["http_requests_in_flight"])


def take(stage):
    """By (measure, of what). None if something came or went meanwhile."""
    counts = Counter()
    try:
        of_processes(counts)
        of_storage(counts, stage.server, stage.volume)
    except (FileNotFoundError, ProcessLookupError):
        return None
    of_admission(counts, stage.server)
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
