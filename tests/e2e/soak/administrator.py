"""Whoever runs the server: keys, quotas, the audit log, metrics, and backups under load."""

import shutil
import sqlite3
from contextlib import closing

from harness import Cli, deadline
from harness.server import SANITIZER_REPORT

from .client import Client, granted
from .faults import DISK, SERVER, now
from .tenant import Tenant

PAUSE_SECONDS = (2, 10)
BACKUP_INTERVAL_SECONDS = 300
BACKUP_SECONDS = 600
PAGES = ("/healthz", "/metrics", "/v1/pools", "/v1/tenants", "/v1/maintenance")
PAGES += ("/openapi.json", "/openapi-m1.json", "/openapi-full.json")
STATES = "SELECT saved_state FROM sandboxes UNION SELECT saved_state FROM snapshots"


class Administrator(Tenant):
    """It changes the keys and the quota of its own tenant, which has no sandboxes."""

    DEEDS = ("replace_key", "set_quota", "read_pages", "back_up")

    def __init__(self, name, stage):
        super().__init__(name, stage)
        self.admin = Client(stage.server.client(stage.server.key), self.faults, self.journal)
        stage.clients.enter_context(closing(self.admin.api))
        self.key, self.revoked = self.new_key(), None
        self.quota = None
        self.backed_up_at = now() - BACKUP_INTERVAL_SECONDS

    def step(self):
        self.check()
        self.perform()
        self.stage.ended.wait(self.rng.uniform(*PAUSE_SECONDS))

    def check(self):
        assert self.status_with(self.key) == 200
        assert not self.revoked or self.status_with(self.revoked) == 401
        shown = self.admin.read(f"/v1/tenants/{self.name}").json()
        assert shown["effective_quota"]["memory_mib"] == self.quota, shown

    def status_with(self, key):
        headers = {"Authorization": f"Bearer {key['key']}"}
        api = self.admin.api
        return self.admin.persist(
            lambda: granted(api.get("/v1/whoami", headers=headers), 401)
        ).status_code

    def new_key(self):
        return self.admin.change("POST", "/v1/keys", json={"tenant": self.name}).json()

    def replace_key(self):
        began = now()
        self.revoked, self.key = self.key, self.new_key()
        self.admin.change("DELETE", f"/v1/keys/{self.revoked['id']}", 404)
        listed = {key["id"] for key in self.admin.listed("/v1/keys")}
        assert self.key["id"] in listed and self.revoked["id"] not in listed
        self.faults.outwait(DISK)
        events = self.admin.read("/v1/audit", action="key.create").json()["data"]
        # An event that has found no room waits in the server's memory.
        may_be_lost = self.faults.since(began, DISK) and self.faults.since(began, SERVER)
        is_logged = self.key["id"] in [event["target"] for event in events]
        assert is_logged or may_be_lost, f"{self.key['id']} is not in the audit log"

    def set_quota(self):
        self.quota = self.rng.randint(1, 500)  # too little for any sandbox
        self.admin.change("PUT", f"/v1/tenants/{self.name}/quota", json={"memory_mib": self.quota})
        refusal = self.client.change("POST", "/v1/sandboxes", 429, json={"template": "base"})
        assert refusal.json().get("code") == "quota_exceeded", refusal.text

    def read_pages(self):
        for path in PAGES:
            self.admin.change("GET", path)

    def run_backup(self, verb, data_dir, path):
        """What it complains of, if it fails."""
        server = self.stage.server
        cli = Cli(server.client_env, server.prefix)
        with cli.start("backup", verb, "--data-dir", data_dir, path) as program:
            said = program.communicate(timeout=deadline(BACKUP_SECONDS))[1].decode()
        assert not SANITIZER_REPORT.search(said), said
        return program.returncode and f"{program.returncode}: {said}"

    def back_up(self):
        """The backup must hold what was acknowledged before it, and every state that it names."""
        if (began := now()) < self.backed_up_at + BACKUP_INTERVAL_SECONDS:
            return False
        server = self.stage.server
        path, restored = server.home / "backup.tar.zst", server.home / "restored"
        if complaint := self.run_backup("create", server.data_dir, path):
            self.journal.count("failed backup", complaint)
            assert self.faults.since(began, DISK), complaint
            return False
        complaint = self.run_backup("restore", restored, path)
        assert not complaint, complaint

        with closing(sqlite3.connect(restored / "airlock.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert (self.key["id"],) in database.execute("SELECT id FROM api_keys").fetchall()
            named = {name for (name,) in database.execute(STATES) if name}
        assert named == {one.parent.name for one in restored.glob("states/*/manifest.json")}
        shutil.rmtree(restored)
        path.unlink()
        self.backed_up_at = now()
        return True

    def finish(self):
        self.check()
        super().finish()
