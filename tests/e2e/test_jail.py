"""What a VMM can reach, and who holds which privilege."""

import errno
import os
import re
import shutil
import socket
import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from harness import BUILD_DIR, host, wait_until
from harness.server import start_time

PROBE = BUILD_DIR / "tests/e2e/probe/jail-probe"
JAIL_FILES = re.compile(
    r"/|/lib64|/run|/dev(/kvm|/net|/net/tun)?|/(vmm|keeper)(/[^/]+)?"
    r"|/vm(/(kernel|initramfs|modules|image|disk|memory|state|changes|new-state))?"
)


def findings(text):
    found = defaultdict(list)
    for line in text.splitlines():
        name, _, outcome = line.partition("=")
        found[name].append(outcome)
    return found


@pytest.fixture(scope="module")
def host_socket():
    """An abstract socket on the host. Another run of these tests may be holding it for us."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind("\0airlock-jail-probe")
            listener.listen()
        except OSError as error:
            assert error.errno == errno.EADDRINUSE
        yield


@pytest.fixture(scope="module")
def probed(make_module_server, tmp_path_factory, sandbox, host_socket):
    """What the probe found in a VMM's place, with a real sandbox running next to it."""
    tools = tmp_path_factory.mktemp("probe")
    for name in ("firecracker", "qemu-system-x86_64"):
        shutil.copy(PROBE, tools / name)
    for name in ("bios-microvm.bin", "pvh.bin", "kvmvapic.bin"):
        (tools / name).touch()
    environment = {"PATH": f"{tools}:{os.environ['PATH']}", "HOST_SECRET": "1"}
    server = make_module_server(env=environment, start=False).start(ready=False)

    def report():
        with suppress(FileNotFoundError):
            reports = [path.read_bytes() for path in server.data_dir.glob("bases/*/state")]
            return next((text for text in reports if text.endswith(b"end=\n")), None)

    found = findings(wait_until(report, "the probe's report").decode())
    server.stop()
    return found


@pytest.fixture(scope="module")
def unconfined(host_socket):
    return findings(subprocess.check_output([PROBE, "--unconfined"], text=True))


def test_a_vmm_sees_only_its_own_files(probed, unconfined):
    assert "/vm/disk" in probed["file"]
    assert [path for path in probed["file"] if not JAIL_FILES.fullmatch(path)] == []
    assert (probed["host file"], unconfined["host file"]) == (["ENOENT"], ["done"])
    assert probed["last descriptor"] == ["2"]
    assert all(variable.partition("=")[2].startswith("/vmm") for variable in probed["variable"])


def test_a_vmm_can_change_only_its_own_disk(probed):
    assert probed["write its disk"] == ["done"]
    for attempt in ("write the root", "write its program", "write the image", "write the kernel"):
        assert probed[attempt] in (["EROFS"], ["EACCES"]), attempt
    assert probed["run a file of its own"] == ["EACCES"]


def test_a_vmm_sees_no_other_process(probed, unconfined):
    assert (probed["pid"], probed["process"]) == (["1"], [])
    assert unconfined["process"]
    assert (probed["fork"], unconfined["fork"]) == (["ENOSYS"], ["done"])


def test_a_vmm_has_no_network(probed, unconfined):
    # Tunnel modules put an unusable device of theirs in every namespace.
    placeholders = {"sit0", "tunl0", "gre0", "gretap0", "erspan0", "ip6tnl0", "ip6gre0", "ip_vti0"}
    assert set(probed["interface"]) - placeholders - {"ip6_vti0"} == {"lo", "tap0"}
    assert (probed["host socket"], unconfined["host socket"]) == (["ECONNREFUSED"], ["done"])
    for attempt in ("IPv4 socket", "netlink socket"):
        assert (probed[attempt], unconfined[attempt]) == (["ENOSYS"], ["done"])


def test_a_vmm_holds_no_capability_and_cannot_get_one(probed):
    assert probed["capability"] == []
    assert probed["make a tap"] == ["EPERM"]
    for attempt in ("unshare", "mount", "chroot", "ptrace", "bpf", "io_uring"):
        assert probed[attempt] == ["ENOSYS"], attempt


@pytest.mark.kvm_short
def test_keepers_and_real_vmms_are_confined(server, sandbox):
    keeper = server.jails()[sandbox.id]
    for pid in (keeper, host.vmm_of(keeper)):
        status = host.status(pid)
        assert {int(status[name], 16) for name in host.CAPABILITY_SETS} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert host.namespaces(pid).isdisjoint(host.namespaces(os.getpid()))


def test_sandboxes_share_no_namespace_and_under_root_no_uid(server, sandbox, fresh_sandbox):
    one, other = (server.jails()[each.id] for each in (sandbox, fresh_sandbox))
    assert host.namespaces(one).isdisjoint(host.namespaces(other))
    if os.geteuid() == 0:
        uids = [host.status(pid)["Uid"] for pid in (one, other, server.pid, os.getpid())]
        assert len(set(uids)) == len(uids)
    else:
        assert len({os.readlink(f"/proc/{pid}/ns/user") for pid in (one, other, "self")}) == 3


def test_the_guest_reaches_its_gateway_whoever_runs_the_server(make_sandbox):
    """The tests in network/ all need root, and without it the tap is set up differently."""
    sandbox = make_sandbox(network_policy={"egress": {"default_action": "deny"}})
    assert sandbox.sh("curl -so /dev/null -w '%{http_code}' http://example.com/") == "403"


def test_the_server_holds_no_privilege(server):
    status = host.status(server.pid)
    assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")


def test_no_other_user_can_reach_a_sandboxs_files(server, sandbox):
    for name in ("vms", "bases", "pinned", "admin.key", "airlock.db"):
        assert (server.data_dir / name).stat().st_mode & 0o077 == 0, name


def test_deleting_leaves_no_process_namespace_or_file(make_server):
    server = make_server()
    (launcher,) = host.children(server.pid)

    def leftovers():
        launcher_fds = len(os.listdir(f"/proc/{launcher}/fd"))
        return sorted(server.data_dir.rglob("*")), host.children(launcher), launcher_fds

    before = leftovers()
    sandbox = server.create()
    sandbox.sh("echo remains > file; sleep 300 &")
    keeper = server.jails()[sandbox.id]
    vmm = host.vmm_of(keeper)
    # Open, so that their numbers cannot pass to a new namespace while we look.
    held = [os.open(f"/proc/{vmm}/ns/{kind}", os.O_RDONLY) for kind in host.NAMESPACES]
    namespaces = host.namespaces(vmm)
    assert len(host.holders_of(namespaces)) > len(held)

    sandbox.delete()
    assert (start_time(keeper), start_time(vmm)) == (None, None)
    assert leftovers() == before
    assert {link.parts[2] for link in host.holders_of(namespaces)} == {str(os.getpid())}
    assert sandbox.id not in Path("/proc/self/mountinfo").read_text()
    for fd in held:
        os.close(fd)
