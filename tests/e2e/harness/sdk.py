"""Points E2B's official SDKs at a test server, and nowhere else."""

import os
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from .settings import ROOT
from .wait import deadline

ENVD_PORT = 49983
# A guest that is not about the network gets none, so that no test can reach a public host.
OFFLINE = {"allow_internet_access": False}
# For PYTHONPATH, by version.
OLD_PYTHON_SDKS = {
    pins.stem: Path(sys.prefix) / f"e2b-{pins.stem}"
    for pins in sorted((ROOT / "tests/old-sdks").glob("*.txt"))
}


def variables(server):
    """With any of these unset, an SDK would aim at E2B's own hosts."""
    return {
        "E2B_API_URL": server.url,
        "E2B_SANDBOX_URL": server.url,
        "E2B_VOLUME_API_URL": server.url,
        "E2B_DOMAIN": "localhost",
        "E2B_API_KEY": server.key,
    }


@contextmanager
def aimed_at(server):
    """Meanwhile the SDKs use this server, in this process and in those that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("E2B_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in variables(server).items():
            patch.setenv(name, value)
        yield


def native_id(e2b_id):
    parts = (e2b_id[:8], e2b_id[8:12], e2b_id[12:16], e2b_id[16:20], e2b_id[20:])
    return "sbx_" + "-".join(parts)


def e2b_id(native):
    return native.removeprefix("sbx_").replace("-", "")


def seconds_left(sbx):
    return (sbx.get_info().end_at - datetime.now(UTC)).total_seconds()


def plain_client(server, headers):
    """For what an SDK cannot say. Its replies are not held against the native API's description."""
    return httpx.Client(base_url=server.url, headers=headers, timeout=deadline(), trust_env=False)


def envd_client(server, sbx):
    """A plain client of a sandbox's envd, with its token."""
    headers = {
        "E2b-Sandbox-Id": sbx.sandbox_id,
        "E2b-Sandbox-Port": str(ENVD_PORT),
        "X-Access-Token": sbx._envd_access_token,
    }
    return plain_client(server, headers)


def run(*command, env=None, **options):
    """Runs a program that uses an SDK, inside `aimed_at`. It must succeed. Returns its output."""
    assert "E2B_API_URL" in os.environ
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=deadline(180),
        **options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
