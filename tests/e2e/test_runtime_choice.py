"""Which runtime a host gets, and what the server and `airlock doctor` say about it."""

import json
import os
import subprocess

import pytest

from harness import AIRLOCK, deadline, settings
from harness.path import path_with_firecracker

without_kvm = pytest.mark.skipif(settings.CPU_VIRTUALISES, reason="this CPU has vmx or svm")
NO_KVM = "the CPU offers neither vmx nor svm"
FAULTS = [
    ("1.15.1", "can break a vsock connection"),
    ("1.16.0", "hangs new vsock connections"),
    ("1.16.1", "hangs new vsock connections"),
    ("1.9.0", "is too old"),
]


@pytest.fixture
def with_firecracker(tmp_path):
    """Gives an environment whose Firecracker has this version or, for None, is absent."""
    return lambda version: {"PATH": path_with_firecracker(tmp_path, version)}


def run(command, env, **options):
    options |= {"env": os.environ | env, "capture_output": True, "text": True}
    return subprocess.run(command, timeout=deadline(), **options)


def doctor(env, **options):
    """The findings by name, each as `STATUS: MESSAGE`."""
    result = run([AIRLOCK, "doctor", "--json"], env, **options)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["usable"] else 1)
    return {each["name"]: f"{each['status']}: {each['message']}" for each in report["checks"]}


def announcement(make_server, runtime, env):
    server = make_server("--runtime", runtime, env=env, start=False).start(ready=False)
    server.stop()
    return next(line for line in server.log.splitlines() if " runtime " in line)


def refusal(make_server, env):
    server = make_server("--runtime", "firecracker", seeded=False, start=False)
    result = run(server.command, env)
    assert (result.returncode, server.data_dir.exists()) == (1, False)
    return result.stderr


@pytest.mark.parametrize(("version", "fault"), FAULTS)
def test_doctor_names_a_faulty_firecracker(with_firecracker, version, fault):
    found = doctor(with_firecracker(version))
    assert found["firecracker"].startswith(f"warning: Firecracker {version} ")
    assert fault in found["firecracker"]
    assert ": qemu" in found["runtime"]


@pytest.mark.parametrize("version", ["1.17.0", "1.100.2", "2.0.0"])
def test_doctor_accepts_a_later_firecracker(with_firecracker, version):
    assert doctor(with_firecracker(version))["firecracker"].startswith(f"ok: {version} at ")


def test_an_unknown_runtime_is_refused():
    result = run([AIRLOCK, "serve", "--runtime", "docker"], {})
    assert result.returncode != 0
    assert "there is no runtime 'docker'" in result.stderr


@without_kvm
def test_no_dev_kvm_is_believed_on_a_cpu_that_cannot_virtualise(make_server, with_firecracker):
    env = with_firecracker("1.17.0")
    found = doctor(env)
    assert found["kvm"].startswith(f"warning: {NO_KVM}")
    assert found["runtime"].startswith("warning: qemu, emulated")
    assert f", emulated: {NO_KVM}" in announcement(make_server, "auto", env)
    assert f"cannot use Firecracker: {NO_KVM}" in refusal(make_server, env)


@pytest.mark.needs_kvm
@pytest.mark.kvm_short
@pytest.mark.skipif(settings.RUNTIME != "firecracker", reason="needs the real Firecracker")
def test_auto_prefers_firecracker(make_server):
    assert doctor({})["runtime"].startswith("ok: firecracker on KVM")
    said = announcement(make_server, "auto", {})
    assert "runtime firecracker " in said
    assert said.endswith("on KVM: KVM works and Firecracker is installed")


@pytest.mark.needs_kvm
@pytest.mark.parametrize(
    ("version", "reason"), [(None, "firecracker is not on PATH"), ("1.16.1", "Firecracker 1.16.1 ")]
)
def test_only_auto_falls_back_to_qemu_on_kvm(make_server, with_firecracker, version, reason):
    env = with_firecracker(version)
    said = announcement(make_server, "auto", env)
    assert "runtime qemu " in said
    assert f"on KVM: {reason}" in said
    assert f"cannot use Firecracker: {reason}" in refusal(make_server, env)


@pytest.mark.needs_kvm
@pytest.mark.kvm_short
def test_a_sandbox_runs_on_the_runtime_that_was_asked_for(sandbox):
    described = sandbox.get()
    assert (described["runtime"], described["isolation"]) == (settings.RUNTIME, "kvm")
    assert "kvm-clock" in sandbox.sh("cat /sys/devices/system/clocksource/*/available_clocksource")


@pytest.mark.needs_kvm
def test_doctor_tells_a_user_to_join_the_kvm_group():
    if os.geteuid() != 0 or os.stat("/dev/kvm").st_mode & 0o002:
        pytest.skip("needs root, and a /dev/kvm that is closed to some users")
    found = doctor({}, user=os.environ.get("SUDO_USER", "nobody"), group=65534, extra_groups=[])
    assert "usermod -aG kvm" in found["kvm"]
    assert found["runtime"].startswith("warning: qemu, emulated")
