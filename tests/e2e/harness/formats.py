"""Records a database and a backup in the fixture that it is given. See docs/formats.md."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from .api import expect
from .cli import Cli
from .sandbox import Sandbox
from .server import Server

HOST = "api.example.com"
BACKED_UP = {"name": "backed-up", "value": "a-value", "hosts": [HOST]}
KEY_PREFIX = "e2b_"
# These follow from the host, the time, or files that the fixture leaves out.
CHANGING = {"size_bytes", "expires_at", "url", "host"}


def populate(server):
    """Gives a tenant's client, and the paths that show all that it has."""
    api = server.tenant("fixture")
    expect(server.api.put("/v1/tenants/fixture/quota", json={"sandboxes": 7}))
    body = {"name": "demo", "value": "first-value", "hosts": [HOST]}
    secret = expect(api.post("/v1/secrets", json=body), 201)
    expect(api.post("/v1/secrets/demo:rotate", json={"value": "second-value"}))
    header = {"Authorization": [{"text": "Bearer "}, {"secret": secret["id"]}]}

    suspended = Sandbox.create(
        api,
        name="naïve 'name'",
        env={"WORD": "kept"},
        metadata={"text": "≤", "number": 1 << 40, "flag": True},
        secrets={"TOKEN": "demo"},
        idle_timeout="90m",
        network_policy={
            "egress": {"default_action": "deny", "allow": [{"domain": HOST, "ports": [443]}]},
            "header_rules": [{"domain": HOST, "headers": header}],
        },
    )
    expect(api.post(f"{suspended.path}/ports/8080/open"))
    suspended.checkpoint(name="manual")
    suspended.checkpoint(name="lasting", lasting=True)
    (stopped,) = suspended.fork(1)
    stopped.act("stop")
    suspended.act("suspend")
    own = [f"{suspended.path}/{part}" for part in ("network-policy", "ports")]
    return api, ["/v1/sandboxes", "/v1/snapshots", "/v1/secrets", *own]


def lasting_part(value):
    if isinstance(value, dict):
        return {name: lasting_part(one) for name, one in value.items() if name not in CHANGING}
    return list(map(lasting_part, value)) if isinstance(value, list) else value


def write_json(path, value):
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def record(fixture):
    with closing(Server(pool=0)) as server:
        # While there is no sandbox, whose files would take many megabytes.
        expect(server.start().api.post("/v1/secrets", json=BACKED_UP), 201)
        Cli(server.client_env).output(
            "backup", "create", "--data-dir", server.data_dir, fixture / "backup.tar.zst"
        )
        api, paths = populate(server)
        replies = {path: lasting_part(expect(api.get(path))) for path in paths}
        key = api.key.removeprefix(KEY_PREFIX)
        write_json(fixture / "replies.json", {"key": key, "replies": replies})
        server.stop()

        shutil.copyfile(server.data_dir / "secrets.key", fixture / "secrets.key")
        with closing(sqlite3.connect(server.data_dir / "airlock.db")) as database:
            (fixture / "airlock.sql").write_text("\n".join(database.iterdump()) + "\n")
            (blueprint,) = database.execute("SELECT blueprint FROM snapshots").fetchone()
        write_json(fixture / "blueprint.json", json.loads(blueprint))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
