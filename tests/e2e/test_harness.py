"""The harness itself."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import deadline, wait_until
from harness.server import start_time
from harness.settings import BUILD_DIR

STUCK_TEST = """
import pathlib, time

def test_stuck(make_server):
    server = make_server(seeded=False, start=False).start(ready=False)
    pathlib.Path("note").write_text(f"{server.pid} {server.home}")
    time.sleep(3600)
"""


@pytest.mark.slow
def test_a_run_that_is_terminated_leaves_no_server(tmp_path):
    (tmp_path / "test_stuck.py").write_text(STUCK_TEST)
    note = tmp_path / "note"
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "test_stuck.py"]
    env = {**os.environ, "PYTHONPATH": Path(__file__).parent, "AIRLOCK_BUILD_DIR": BUILD_DIR}
    with subprocess.Popen(command, cwd=tmp_path, env=env) as run:
        try:
            pid, home = wait_until(lambda: note.exists() and note.read_text().split(), "a server")
        finally:
            run.send_signal(signal.SIGTERM)
        run.wait(deadline())
    assert start_time(pid) is None
    assert not Path(home).exists()
