"""Today's server opens the database and backup of every fixture. See docs/formats.md."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import ROOT, Sandbox, expect, formats, stored

FIXTURES = sorted((ROOT / "tests/formats").iterdir())


def assert_contains(found, recorded, where):
    """Later releases may add members."""
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert_contains(found[name], value, f"{where} {name}")
    elif isinstance(recorded, list):
        for one, value in zip(found, recorded, strict=True):
            assert_contains(one, value, where)
    else:
        assert found == recorded, where


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_recorded_database_is_opened_whole(make_server, fixture):
    print("Until it is released, scripts/record-formats renews tests/formats/next.")
    server = make_server(start=False)
    with closing(sqlite3.connect(server.data_dir / "airlock.db")) as database:
        database.executescript((fixture / "airlock.sql").read_text())
    shutil.copy(fixture / "secrets.key", server.data_dir)
    owner = server.data_dir.stat()
    for name in ("airlock.db", "secrets.key"):
        os.chown(server.data_dir / name, owner.st_uid, owner.st_gid)

    # It would not start if it could not decrypt the secret.
    recorded = json.loads((fixture / "replies.json").read_text())
    api = server.start().client(formats.KEY_PREFIX + recorded["key"])
    for path, reply in recorded["replies"].items():
        assert_contains(expect(api.get(path)), reply, path)
    assert expect(server.api.get("/v1/tenants/fixture"))["quota"]["sandboxes"] == 7

    # It can be written, too.
    Sandbox.create(api, secrets={"TOKEN": "demo"})
    for listed in api.pages("/v1/sandboxes"):
        Sandbox(api, listed["id"]).delete()
    assert [snapshot["label"] for snapshot in api.pages("/v1/snapshots")] == ["lasting"]
    assert len(stored.states_by_owner(server)) == 1


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_recorded_backup_is_restored(cli, make_server, fixture):
    server = make_server(seeded=False, start=False)
    cli.output("backup", "restore", "--data-dir", server.data_dir, fixture / "backup.tar.zst")
    secrets = server.start(ready=False).api.pages("/v1/secrets")
    assert [secret["name"] for secret in secrets] == [formats.BACKED_UP["name"]]
