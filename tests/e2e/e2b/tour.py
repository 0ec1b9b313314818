"""A user's program that every release of the Python SDK can run. Prints what it saw."""

import json
import uuid
from importlib.metadata import version

from e2b import Sandbox, SandboxQuery

label = {"tour": str(uuid.uuid4())}
seen = {"version": version("e2b")}
with Sandbox.create(envs={"WHO": "world"}, metadata=label, allow_internet_access=False) as sandbox:
    sandbox.set_timeout(600)
    sandbox.files.write("notes/hello.txt", "hello ≤ ")
    sandbox.commands.run("printf $WHO >>notes/hello.txt")
    sleeper = sandbox.commands.run("sleep 300", background=True)

    sandbox.pause()
    listed = Sandbox.list(SandboxQuery(metadata=label)).next_items()
    seen["listed"] = [item.state.value for item in listed]

    again = Sandbox.connect(sandbox.sandbox_id)
    seen["text"] = again.files.read("notes/hello.txt")
    seen["names"] = [entry.name for entry in again.files.list("notes")]
    seen["killed"] = again.commands.kill(sleeper.pid)
    seen["running"] = [again.is_running()]
seen["running"].append(again.is_running())
print(json.dumps(seen))
