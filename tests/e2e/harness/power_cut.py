"""What is done just before a power cut, and what must hold after it.

As a program, `before` or `after IDS`, it plays one half inside tests/kvm/host.
"""

import json
import signal
import sys
from pathlib import Path

from . import marks, stored
from .sandbox import Sandbox
from .server import Server


def before(server):
    """Any flush may carry earlier writes along, so the caller cuts the power at once."""
    made = {name: server.create() for name in ("paused", "checkpointed", "suspended")}
    marks.write(made["paused"], "paused", flush=False)
    made["paused"].act("pause")
    marks.write(made["checkpointed"], "checkpointed", flush=False)
    made["checkpointed"].checkpoint(name="last")
    marks.write(made["suspended"], "suspended", flush=False)
    made["suspended"].act("suspend")
    return {name: sandbox.id for name, sandbox in made.items()}


def after(server, ids):
    paused, checkpointed, suspended = (Sandbox(server.api, one) for one in ids.values())
    stored.assert_tidy(server)
    states = [paused.state, checkpointed.state, suspended.state]
    assert states == ["stopped", "stopped", "suspended"], states

    suspended.act("wake")
    assert marks.read(suspended) == ("suspended", "suspended")
    assert stored.read_stopped(server, checkpointed, marks.ON_DISK) == "checkpointed\n"
    checkpointed.act("rollback", snapshot_name="last", auto_restart=True)
    assert marks.read(checkpointed) == ("checkpointed", "checkpointed")
    paused.act("start")
    assert marks.read(paused) == (None, "paused")


def main(half, ids=None):
    server = Server(pool=0)
    server.data_dir = Path(server.home.parent, "data")
    server.start()
    if half == "before":
        print(json.dumps(before(server)), flush=True)
        signal.pause()
    after(server, json.loads(ids))
    server.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
