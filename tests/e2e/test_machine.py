"""The machine that a guest finds, which is the same on every runtime."""

import pytest

from harness import expect, host, wait_until

HOLD_MEMORY = """
import mmap, os, time
held = mmap.mmap(-1, 128 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
print("held", flush=True)
while not os.path.exists("/tmp/let-go"):
    time.sleep(0.2)
"""


@pytest.mark.kvm_short
def test_there_is_an_entropy_device(sandbox):
    assert sandbox.sh("cat /sys/class/misc/hw_random/rng_current").startswith("virtio_rng")
    assert len(set(sandbox.run(["head", "-c", "256", "/dev/hwrng"], user="root").stdout)) > 100


@pytest.mark.kvm_short
def test_a_guest_cannot_nest_vms_and_can_flush_its_disk(sandbox):
    flags = set(sandbox.sh("grep ^flags /proc/cpuinfo").split())
    assert flags & {"sse2", "vmx", "svm"} == {"sse2"}
    assert sandbox.sh("cat /sys/block/vdb/queue/write_cache") == "write back"


def test_an_emulated_kernel_avoids_cmpxchg16b_but_programs_have_it(sandbox):
    if sandbox.get()["isolation"] != "emulated":
        pytest.skip("the guest's CPU is real")
    assert "cx16" not in sandbox.sh("grep ^flags /proc/cpuinfo").split()
    assert "x86-64-v2 (supported" in sandbox.sh("/lib64/ld-linux-x86-64.so.2 --help")


@pytest.mark.kvm_short
@pytest.mark.guest_only
def test_a_module_is_loaded_only_when_it_is_needed(fresh_sandbox):
    script = "ls /sys/module | grep -x -e bridge -e veth || true"
    assert fresh_sandbox.sh(script) == ""
    assert fresh_sandbox.sh(f"ip link add type veth; {script}", user="root") == "veth"


def test_memory_that_the_guest_frees_returns_to_the_host(server, fresh_sandbox):
    vmm = host.vmm_of(server.jails()[fresh_sandbox.id])

    def private_mib():
        return int(host.status(vmm)["RssAnon"].split()[0]) / 1024

    with fresh_sandbox.stream(["python3", "-c", HOLD_MEMORY]) as events:
        next(event for event in events if event.type == "stdout")
        holding = private_mib()
        assert holding > 128
        fresh_sandbox.sh("touch /tmp/let-go")
        wait_until(lambda: private_mib() < holding - 64, "the memory to return")


def test_a_guest_may_reset_its_network_device(fresh_sandbox):
    script = "cd /sys/bus/virtio/drivers/virtio_net; ls | grep ^virtio > unbind; ls /sys/class/net"
    assert fresh_sandbox.sh(script, user="root") == "lo"


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("b", "the guest "),
        pytest.param("o", "the guest shut down", marks=pytest.mark.kvm_short),
        ("c", "the guest's kernel panicked: sysrq triggered crash"),
    ],
    ids=["reset", "power-off", "panic"],
)
def test_a_guest_that_stops_fails_its_sandbox(fresh_sandbox, key, cause):
    assert cause in ending(
        fresh_sandbox, ["sh", "-c", f"echo {key} >/proc/sysrq-trigger; sleep 300"]
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [(0x01234567, "the guest rebooted"), (0xCDEF0123, "the guest shut down")],
    ids=["reboot", "halt"],
)
def test_a_guest_that_calls_reboot_fails_its_sandbox(fresh_sandbox, command, cause):
    script = f"import ctypes; ctypes.CDLL(None).reboot({command})"
    assert cause in ending(fresh_sandbox, ["python3", "-c", script])


def ending(sandbox, command):
    """Runs a command that stops the guest, and returns the reason that callers are then given."""
    with sandbox.stream(command, user="root") as events:
        assert "error" in [event.type for event in events]
    wait_until(lambda: sandbox.get()["state"] == "failed", "the sandbox to fail")
    reply = sandbox.api.post(f"{sandbox.path}/commands", json={"command": ["true"]})
    return expect(reply, 409)["message"]
