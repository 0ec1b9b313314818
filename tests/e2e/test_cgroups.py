"""Each jail's cgroup: as root, as a user who has been delegated one, and as a user who has not."""

import os
import subprocess
import sys

import pytest

from harness import deadline, host, settings, wait_until

pytestmark = pytest.mark.needs_kvm

HAS_LIMITS = os.geteuid() == 0 or bool(settings.DELEGATED_CGROUP)
with_limits = pytest.mark.skipif(not HAS_LIMITS, reason="this user has no cgroup to divide")

THREE_VCPUS = {"vcpu": 3, "memory_mib": 512}
START_THREADS = """
import threading
try:
    for _ in range(200):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
except RuntimeError:
    print("refused")
"""


def read(path):
    return path.read_text().strip()


def counter(path, name):
    return int(dict(line.split() for line in read(path).splitlines())[name])


def run_in(cgroup, *command):
    """Plays a VMM that has been taken over, and is the first to go when memory runs out."""
    script = 'echo 1000 >/proc/$$/oom_score_adj; echo $$ >"$0/cgroup.procs"; exec "$@"'
    command = ["sh", "-ec", script, cgroup, *command]
    return subprocess.run(command, stdout=subprocess.PIPE, timeout=deadline())


@pytest.fixture
def cgroup(server, fresh_sandbox):
    return host.cgroup_of(server.jails()[fresh_sandbox.id])


def test_the_server_warns_of_what_it_lacks(server, cgroup):
    assert ("jails get no cgroup limits" not in server.log) == HAS_LIMITS
    assert (cgroup != host.cgroup_of(server.pid)) == HAS_LIMITS
    assert ("all jails run as this user" in server.log) == (os.geteuid() != 0)


@with_limits
@pytest.mark.kvm_short
def test_a_jail_has_a_cgroup_for_as_long_as_it_lives(server, fresh_sandbox, cgroup):
    keeper = server.jails()[fresh_sandbox.id]
    jail = {str(keeper), str(host.vmm_of(keeper))}
    # A pooled VM's gateway and dialer are still ending.
    wait_until(lambda: set(read(cgroup / "cgroup.procs").split()) == jail, "the jail to be alone")
    limits = {
        "cpu.max": "150000 100000",
        "memory.max": str((1024 + 256) << 20),
        "memory.swap.max": "0",
        "pids.max": "128",
    }
    assert {name: read(cgroup / name) for name in limits} == limits
    # A pooled VM is promoted just after it has been handed out.
    wait_until(lambda: read(cgroup / "cpu.weight") == "100", "the normal share of the CPU")

    fresh_sandbox.delete()
    assert not cgroup.exists()


@with_limits
def test_a_jail_that_is_killed_leaves_no_cgroup(cgroup):
    (cgroup / "cgroup.kill").write_text("1")
    wait_until(lambda: not cgroup.exists(), "the cgroup to go")


@with_limits
def test_a_jail_cannot_pass_its_limit_on_tasks(cgroup):
    assert run_in(cgroup, sys.executable, "-c", START_THREADS).stdout == b"refused\n"
    assert counter(cgroup / "pids.events", "max") > 0


@with_limits
def test_a_jail_cannot_pass_its_limit_on_memory(server, sandbox, make_sandbox):
    small = make_sandbox(resources=THREE_VCPUS)
    cgroup = host.cgroup_of(server.jails()[small.id])
    hog = run_in(cgroup, "dd", "if=/dev/zero", "of=/dev/null", "bs=1G", "count=1")
    assert (hog.returncode, counter(cgroup / "memory.events", "oom_kill")) == (-9, 1)
    assert sandbox.sh("echo neighbour") == "neighbour"


def test_each_of_several_vcpus_runs(make_sandbox):
    sandbox = make_sandbox(resources=THREE_VCPUS)
    assert sandbox.sh("nproc; for cpu in 0 1 2; do taskset -c $cpu true; done") == "3"


@with_limits
def test_the_cpu_quota_follows_vcpu_and_holds_the_guest_back(server, make_sandbox):
    sandbox = make_sandbox(resources=THREE_VCPUS)
    cgroup = host.cgroup_of(server.jails()[sandbox.id])

    def change(vcpu, quota):
        sandbox.api.operate("PATCH", sandbox.path, json={"resources": {"vcpu": vcpu}})
        wait_until(lambda: read(cgroup / "cpu.max") == f"{quota} 100000", f"a quota of {quota}")

    assert read(cgroup / "cpu.max") == "350000 100000"
    change(1, 150000)
    if os.cpu_count() == 1:  # where no guest could reach that
        (cgroup / "cpu.max").write_text("50000")
    before = counter(cgroup / "cpu.stat", "nr_throttled")
    with sandbox.stream(["sh", "-c", "for _ in 1 2 3; do while :; do :; done & done; wait"]):
        wait_until(lambda: counter(cgroup / "cpu.stat", "nr_throttled") > before + 3, "throttling")
    change(8, 350000)  # never above what the VM has
