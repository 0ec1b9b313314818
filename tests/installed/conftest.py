"""These tests install the package, so they run only on the throwaway host of the package lane.

They share that one host, and run in order.
"""

import os

import pytest

pytest.register_assert_rewrite("harness", "system")

from system import run  # noqa: E402


def pytest_configure():
    if "AIRLOCK_TEST_PACKAGE_DIR" not in os.environ or not os.path.exists("/run-command"):
        raise pytest.UsageError("run these tests with `scripts/test package`")


@pytest.fixture(autouse=True)
def _journal():
    """Shown beside a failure."""
    yield
    print(run("journalctl", "--no-pager", "--cursor-file=/run/test-cursor"))
