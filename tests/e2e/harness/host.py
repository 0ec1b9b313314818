"""What the host can see of a jail."""

import os
import signal
import socket
from contextlib import contextmanager, suppress
from pathlib import Path

from .wait import deadline

CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
NAMESPACES = ("cgroup", "ipc", "mnt", "net", "pid", "uts")
# As in src/proto/message.h.
OK, ERROR, PING, RESET_CHANNEL = b"\x10", b"\x11", b"\x40", b"\xc4"


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def vmm_of(keeper):
    (vmm,) = children(keeper)
    return vmm


def cgroup_of(pid):
    path = Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::")
    return Path(f"/sys/fs/cgroup{path}")


def count_descriptors(pid):
    """Without its TCP connections, which clients keep as they please."""
    lines = Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]
    connections = {f"socket:[{line.split()[9]}]" for line in lines}
    count = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            count += os.readlink(link) not in connections
    return count


def namespaces(pid):
    return {os.readlink(f"/proc/{pid}/ns/{kind}") for kind in NAMESPACES}


def holders_of(namespaces):
    """The processes that are in one of these namespaces or have it open."""
    links = [*Path("/proc").glob("[0-9]*/ns/*"), *Path("/proc").glob("[0-9]*/fd/*")]
    found = []
    for link in links:
        with suppress(OSError):
            if os.readlink(link) in namespaces:
                found.append(link)
    return found


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def ask_keeper(server, sandbox_id, request):
    """Sends one encoded message as the server would, and returns the first reply."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
        keeper.settimeout(deadline())
        keeper.connect(str(server.data_dir / "vms" / sandbox_id / "keeper.sock"))
        keeper.send(request)
        return keeper.recv(65536)
