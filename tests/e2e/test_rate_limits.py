"""Limits on disk and network rates. A slow host cannot fail these: they bound time from below."""

import os
import subprocess
import sys
import time

import pytest

from harness import RUNTIME, deadline

pytestmark = pytest.mark.needs_kvm

DISK_MIB, DISK_REQUESTS, NETWORK_MIB = 4, 50, 1
# Each transfer is this many seconds' worth. A limiter lets about one of them through at once.
SECONDS = 8
LEAST = SECONDS - 2

# Runs in the jail's network namespace, at the other end of the guest's link.
PEER = """
import socket, subprocess, sys
subprocess.run("ip address add 169.254.0.22/30 dev tap0 && ip link set tap0 up", shell=True)
with socket.create_server(("169.254.0.22", 9000)) as listener:
    print(flush=True)
    guest, _ = listener.accept()
    guest.sendall(guest.makefile("rb").read(int(sys.argv[1])))
"""
GUEST = """
import socket, sys, time
size = int(sys.argv[1])
peer = socket.create_connection(("169.254.0.22", 9000))
started = time.monotonic()
peer.sendall(bytes(size))
peer.recv(1)
sent = time.monotonic()
assert len(peer.makefile("rb").read()) == size - 1
print(sent - started, time.monotonic() - sent)
"""


@pytest.fixture(scope="module")
def limited_server(make_module_server):
    flags = f"--disk-rate {DISK_MIB} --network-rate {NETWORK_MIB}"
    return make_module_server(*flags.split())


@pytest.fixture(scope="module")
def limited(limited_server):
    with limited_server.create() as sandbox:
        yield sandbox


def seconds_to_read(sandbox, blocks):
    sandbox.sh("dd --version")
    started = time.monotonic()
    sandbox.sh(f"dd if=/dev/vdb of=/dev/null iflag=direct {blocks}", user="root")
    return time.monotonic() - started


def test_the_disks_bytes_are_limited(limited):
    assert seconds_to_read(limited, f"bs=1M count={SECONDS * DISK_MIB}") > LEAST


def test_the_disks_requests_are_limited(make_server):
    # A server of its own, since this limit would slow large reads too.
    with make_server("--disk-iops", str(DISK_REQUESTS)).create() as sandbox:
        assert seconds_to_read(sandbox, f"bs=4k count={SECONDS * DISK_REQUESTS}") > LEAST


@pytest.mark.skipif(RUNTIME != "firecracker", reason="only Firecracker limits the network's rate")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can enter a jail's network")
def test_the_network_is_limited_each_way(limited_server, limited):
    size = str(SECONDS * NETWORK_MIB << 20)
    enter = ["nsenter", "--net", "--target", str(limited_server.jails()[limited.id])]
    with subprocess.Popen(
        [*enter, sys.executable, "-c", PEER, size], stdout=subprocess.PIPE
    ) as peer:
        try:
            assert peer.stdout.readline()
            sending, receiving = limited.output(["python3", "-c", GUEST, size]).split()
            assert peer.wait(deadline()) == 0
        finally:
            peer.kill()
    assert min(float(sending), float(receiving)) > LEAST
