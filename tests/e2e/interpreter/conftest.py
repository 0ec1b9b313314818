"""A server that begins without the interpreter, as a new installation does."""

import fcntl
import os
import shutil
import subprocess
from contextlib import ExitStack, closing

import pytest
from e2b import ServiceBusyException
from e2b_code_interpreter import Sandbox

from harness import BUILD_DIR, Server, deadline, sdk, settings, wait_until
from harness.cache import INTERPRETER, cache_without_interpreter

PREPARED = settings.CACHE / "v1/templates" / INTERPRETER


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def use_for_the_first_time(server, templates):
    """While the airlock-prepare that this starts is held up, its work is done for it."""
    lock = os.open(templates, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        with pytest.raises(ServiceBusyException, match="is being prepared"):
            Sandbox.create(**sdk.OFFLINE)
        wait_until(lambda: "waiting for another" in server.log, "airlock-prepare")
    finally:
        shutil.copytree(PREPARED, templates / INTERPRETER, copy_function=link_or_copy)
        os.close(lock)
    Sandbox.create(request_timeout=deadline(900), **sdk.OFFLINE).kill()


@pytest.fixture(scope="session")
def interpreter_server(tmp_path_factory):
    subprocess.run([BUILD_DIR / "airlock-prepare", "--template", INTERPRETER], check=True)
    cache = cache_without_interpreter(tmp_path_factory.mktemp("cache"))
    with closing(Server(pool=0, env={"AIRLOCK_CACHE_DIR": str(cache)})) as server:
        with sdk.aimed_at(server.start()):
            use_for_the_first_time(server, cache / "v1/templates")
        yield server


@pytest.fixture(autouse=True)
def _aimed(interpreter_server):
    with sdk.aimed_at(interpreter_server):
        yield


@pytest.fixture(scope="session")
def notebook(interpreter_server):
    """The sandbox that most tests share."""
    with sdk.aimed_at(interpreter_server):
        shared = Sandbox.create(timeout=3600, envs={"GIVEN": "at ≤ create"}, **sdk.OFFLINE)
    yield shared
    with sdk.aimed_at(interpreter_server):
        shared.kill()


@pytest.fixture
def make_notebook():
    with ExitStack() as made:
        yield lambda: made.enter_context(Sandbox.create(timeout=3600, **sdk.OFFLINE))
