"""Files through whichever Python SDK is on the path. Prints what it saw, for the test to judge."""

import json
import sys
from importlib.metadata import version

from e2b import Sandbox

sandbox_id, here = sys.argv[1:]
files = Sandbox.connect(sandbox_id).files

watcher = files.watch_dir(here)
files.write_files([{"path": f"{here}/a", "data": "1"}, {"path": f"{here}/b", "data": b"2"}])
first_event = watcher.get_new_events()[0].name
watcher.stop()
files.rename(f"{here}/b", f"{here}/moved")

seen = {
    "version": version("e2b"),
    "contents": {entry.name: files.read(entry.path) for entry in files.list(here)},
    "first_event": first_event,
    "exists": files.exists(f"{here}/b"),
}
print(json.dumps(seen))
