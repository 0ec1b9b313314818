"""What the host can see of a jail."""

import os
import socket
from pathlib import Path

from .wait import deadline

NAMESPACES = ("cgroup", "ipc", "mnt", "net", "pid", "uts")


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def vmm_of(keeper):
    (vmm,) = children(keeper)
    return vmm


def namespaces(pid):
    return {os.readlink(f"/proc/{pid}/ns/{kind}") for kind in NAMESPACES}


def ask_keeper(server, sandbox_id, request):
    """Sends one encoded message as the server would, and returns the first reply."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
        keeper.settimeout(deadline())
        keeper.connect(str(server.data_dir / "vms" / sandbox_id / "keeper.sock"))
        keeper.send(request)
        return keeper.recv(65536)
