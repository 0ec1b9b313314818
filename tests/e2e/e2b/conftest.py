"""Fixtures for E2B's SDKs. Throughout these tests they are aimed at the shared server."""

import uuid
from contextlib import ExitStack
from pathlib import Path

import e2b
import pytest

from harness import sdk


@pytest.fixture(scope="module", autouse=True)
def _aimed(server):
    with sdk.aimed_at(server):
        yield


@pytest.fixture(scope="session")
def sbx(server):
    """The `e2b.Sandbox` that most tests share. Leave it working, and keep to your own paths."""
    with sdk.aimed_at(server):
        shared = e2b.Sandbox.create(timeout=3600, **sdk.OFFLINE)
    yield shared
    with sdk.aimed_at(server):
        shared.kill()


@pytest.fixture
def here(sbx):
    """A new directory in the shared sandbox."""
    path = f"/home/user/{uuid.uuid4()}"
    assert sbx.files.make_dir(path)
    return path


@pytest.fixture
def make_sbx():
    """Makes sandboxes from the arguments of `e2b.Sandbox.create`, and kills them after the test."""
    with ExitStack() as made:
        yield lambda *template, **options: made.enter_context(
            e2b.Sandbox.create(*template, **{**sdk.OFFLINE, **options})
        )


@pytest.fixture(scope="session")
def control(server):
    """A plain HTTP client of the control plane, with the admin's key."""
    with sdk.plain_client(server, {"X-API-Key": server.key}) as client:
        yield client


@pytest.fixture(scope="session")
def envd(server, sbx):
    """A plain HTTP client of the shared sandbox's envd, with its token."""
    with sdk.envd_client(server, sbx) as client:
        yield client


@pytest.fixture
def node():
    """Runs a script of this folder with the JavaScript SDK, and returns what it printed."""
    return lambda script, *arguments: sdk.run("node", Path(__file__).parent / script, *arguments)
