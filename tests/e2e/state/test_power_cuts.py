"""What has been saved survives the loss of all that the host had not flushed."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD_DIR, ROOT, deadline, host, marks, power_cut, stored


def reboot(server, volume):
    server.kill()
    server.kill_jails()
    volume.cut_power()
    volume.mount_again()
    server.start()


@pytest.mark.parametrize("kind", ["ext4", pytest.param("xfs", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_saved_states_survive_a_file_system_that_stops_dead(make_server_on, kind):
    server, volume = make_server_on(kind)
    ids = power_cut.before(server)
    reboot(server, volume)
    power_cut.after(server, ids)


def test_what_had_succeeded_is_not_done_again(make_server_on):
    server, volume = make_server_on("ext4")
    sandbox = server.create()
    marks.write(sandbox, "early")
    snapshot = sandbox.checkpoint()
    reboot(server, volume)
    assert [one["id"] for one in server.api.pages("/v1/snapshots")] == [snapshot]

    rollback = sandbox.act("rollback", snapshot_name=snapshot, auto_restart=True)
    marks.write(sandbox, "late")
    reboot(server, volume)
    assert server.api.finished(rollback["id"])["state"] == "succeeded"
    stored.assert_tidy(server)
    assert sandbox.state == "stopped"
    assert stored.read_stopped(server, sandbox, marks.ON_DISK) == "late\n"


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="the emulated host takes root")
def test_saved_states_survive_the_death_of_an_emulated_host(tmp_path):
    runtime = "firecracker" if shutil.which("firecracker") else "qemu"
    play = [
        *(ROOT / "tests/kvm/host", tmp_path, "env", f"PYTHONPATH={ROOT}/tests/e2e"),
        *(f"AIRLOCK_BUILD_DIR={BUILD_DIR}", f"AIRLOCK_TEST_RUNTIME={runtime}"),
        *("AIRLOCK_TEST_SLOWDOWN=5", sys.executable, "-m", "harness.power_cut"),
    ]

    with subprocess.Popen([*play, "before"], cwd=ROOT, stdout=subprocess.PIPE, text=True) as first:
        ids = first.stdout.readline()
        assert ids.startswith("{"), ids + first.stdout.read()
        (machine,) = (
            child
            for child in host.children(first.pid)
            if Path(f"/proc/{child}/comm").read_text().startswith("qemu-system")
        )
        os.kill(machine, signal.SIGKILL)
    assert not (tmp_path / "status").exists()

    subprocess.run([*play, "after", ids.strip()], cwd=ROOT, check=True, timeout=deadline(1800))
