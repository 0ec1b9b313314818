"""The host, as its operator drives it."""

import os
import subprocess
from pathlib import Path

from harness import deadline

BUILT = Path(os.environ.get("AIRLOCK_TEST_PACKAGE_DIR", ""))


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=deadline(180), **options)
    assert done.returncode == status, done
    return done.stdout.strip()


def show(unit, name):
    return run("systemctl", "show", "--value", f"--property={name}", unit)
