"""What the environment says about this run."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD_DIR = Path(os.environ.get("AIRLOCK_BUILD_DIR", ROOT / "build")).resolve()
AIRLOCK = BUILD_DIR / "airlock"
XDG_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("AIRLOCK_CACHE_DIR") or XDG_CACHE / "airlock")
RUNTIME = os.environ.get("AIRLOCK_TEST_RUNTIME", "qemu")
# A cgroup that this user may divide. Each server then starts in one of its own, as under systemd.
DELEGATED_CGROUP = os.environ.get("AIRLOCK_TEST_CGROUP")
CPU_VIRTUALISES = not {"vmx", "svm"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())
HAS_KVM = CPU_VIRTUALISES and os.access("/dev/kvm", os.R_OK | os.W_OK)
SEED = int(os.environ.get("AIRLOCK_TEST_SEED", "1"))
SLOWDOWN = float(os.environ.get("AIRLOCK_TEST_SLOWDOWN", "1"))
