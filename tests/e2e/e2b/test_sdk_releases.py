"""One program, through each SDK that we pin."""

import asyncio
import json
import sys
from importlib.metadata import version
from pathlib import Path

import e2b
import pytest

from harness import sdk

SEEN = {
    "listed": ["paused"],
    "text": "hello ≤ world",
    "names": ["hello.txt"],
    "killed": True,
    "running": [True, False],
}


@pytest.mark.parametrize("release", [*sdk.OLD_PYTHON_SDKS, version("e2b")])
def test_python(release):
    env = {"PYTHONPATH": str(sdk.OLD_PYTHON_SDKS.get(release, ""))}
    printed = sdk.run(sys.executable, Path(__file__).parent / "tour.py", env=env)
    assert json.loads(printed) == {**SEEN, "version": release}


def test_javascript(node):
    assert json.loads(node("tour.mjs")) == SEEN


def test_asynchronous_python():
    async def tour():
        async with await e2b.AsyncSandbox.create(allow_internet_access=False) as sandbox:
            await sandbox.files.write("note", "kept")
            assert await sandbox.pause() is True
            assert (await sandbox.get_info()).state == "paused"
            await sandbox.connect()
            assert (await sandbox.commands.run("cat note")).stdout == "kept"
        assert await sandbox.kill() is False

    asyncio.run(tour())
