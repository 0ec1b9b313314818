"""What the environment says about this run."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD_DIR = Path(os.environ.get("AIRLOCK_BUILD_DIR", ROOT / "build")).resolve()
AIRLOCK = BUILD_DIR / "airlock"
RUNTIME = os.environ.get("AIRLOCK_TEST_RUNTIME", "qemu")
SLOWDOWN = float(os.environ.get("AIRLOCK_TEST_SLOWDOWN", "1"))
