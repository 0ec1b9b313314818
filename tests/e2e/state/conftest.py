import os
import subprocess
from contextlib import ExitStack, closing

import pytest

from harness import Server
from harness.volume import Volume


@pytest.fixture
def make_server_on(server):
    """Starts a private server on a new file system of the given kind, and gives both."""
    if os.geteuid() != 0 or not os.path.exists("/dev/loop-control"):
        pytest.skip("mounting a file system takes root and loop devices")

    with ExitStack() as made:

        def make(kind):
            volume = made.enter_context(closing(Volume(kind)))
            private = made.enter_context(closing(Server(pool=0, prefix=volume.prefix)))
            private.data_dir = volume.path / "data"
            private.seed_from(server)
            subprocess.run(["sync", "--file-system", volume.path], check=True)
            return private.start(), volume

        yield make
