"""Backups of a running server, and what a server makes of them in another directory."""

import io
import json
import os
import signal
import subprocess
import tarfile
import threading
from types import SimpleNamespace

import pytest

from harness import Cli, Sandbox, counter, deadline, expect, stored, wait_until
from harness.releases import make_layer, plant

HEADER, INDEX = "airlock-backup.json", "airlock-backup-index.json"
SECRET = {"name": "demo", "value": "sk-test-backed-up", "hosts": ["api.example.com"]}
LAYER = "applets sh cat; cp /bin/busybox bin/; echo planted >greeting"

# Backups go by the files alone.
offline = Cli({**os.environ, "AIRLOCK_URL": "http://example.com"})


def create(server, path):
    done = offline("backup", "create", "--data-dir", server.data_dir, "--json", path)
    assert done.returncode == 0, done
    return json.loads(done.stdout)


def restore(server, path, **options):
    words = ("backup", "restore", "--data-dir", server.data_dir, "--json", path)
    return json.loads(offline.output(*words, **options))


def counts(summary):
    return [summary[name] for name in ("with_memory", "with_disk", "left_out")]


@pytest.fixture(scope="module")
def moved(make_module_server):
    """A server on a backup of another, which has since deleted all that it had."""
    old = make_module_server()
    tenant_key = old.tenant("acme").key
    old.stop()
    plant(old, "acme", "tool", [make_layer(LAYER)])
    old.start()
    expect(old.api.post("/v1/secrets", json=SECRET), 201)
    suspended, running, paused = old.create(secrets={"TOKEN": "demo"}), old.create(), old.create()
    counter.start(suspended)
    suspended.act("suspend")
    running.sh("echo early > ~/note")
    running.checkpoint(name="early")
    paused.sh("echo kept > /root/note", user="root")
    paused.act("pause")

    path = old.home / "backup.tar.zst"
    summary = create(old, path)
    assert running.sh("echo undisturbed") == "undisturbed"
    for sandbox in (suspended, running, paused):
        sandbox.delete()

    new = make_module_server(seeded=False, start=False)
    restored = restore(new, path)
    new.start()
    return SimpleNamespace(
        old=old,
        new=new,
        path=path,
        summaries=(summary, restored),
        acme=new.client(tenant_key),
        suspended=Sandbox(new.api, suspended.id),
        running=Sandbox(new.api, running.id),
        paused=Sandbox(new.api, paused.id),
    )


def test_the_summary_says_what_was_kept(moved):
    made, restored = moved.summaries
    assert counts(made) == counts(restored) == [1, 1, 1]
    assert (made["checkpoints"], made["releases"]) == (1, 1)
    assert ["running" in warning for warning in made["warnings"]] == [True]
    assert moved.path.stat().st_mode & 0o777 == 0o600


def test_a_suspended_process_continues(moved):
    moved.suspended.act("wake")
    assert counter.step(moved.suspended) == 2


def test_a_sandbox_that_ran_comes_back_from_its_checkpoint(moved):
    assert moved.running.state == "failed"
    refusal = moved.new.api.post(f"{moved.running.path}/commands", json={"command": ["true"]})
    assert "has only its checkpoints" in expect(refusal, 409)["message"]
    moved.running.act("rollback", snapshot_name="early", auto_restart=True)
    assert moved.running.sh("cat ~/note") == "early"


def test_a_paused_sandbox_keeps_its_files(moved):
    assert moved.paused.state == "stopped"
    assert stored.read_stopped(moved.new, moved.paused, "/root/note") == "kept\n"


def test_keys_secrets_and_the_root_certificate_are_the_same(moved):
    for name in ("admin.key", "secrets.key", "tokens.key", "authority/root.pem"):
        before, after = moved.old.data_dir / name, moved.new.data_dir / name
        assert after.read_bytes() == before.read_bytes()
        assert after.stat().st_mode == before.stat().st_mode
    assert [secret["name"] for secret in moved.new.api.pages("/v1/secrets")] == ["demo"]


@pytest.mark.guest_only
def test_a_tenant_s_template_runs(moved):
    with Sandbox.create(moved.acme, template="tool") as sandbox:
        assert sandbox.output(["cat", "/greeting"]) == "planted"


def test_a_restore_replaces_nothing(moved):
    words = ("backup", "restore", moved.path, "--data-dir")
    assert "another server is using" in offline.complaint(1, *words, moved.old.data_dir)
    moved.old.stop()
    assert "is not empty" in offline.complaint(1, *words, moved.old.data_dir)
    moved.old.start()


def test_a_backup_that_fails_or_is_interrupted_spares_the_last_one(moved, tmp_path):
    path = tmp_path / "backup"
    path.write_text("the last one")
    words = ("backup", "create", "--data-dir", moved.new.data_dir, path)

    cramped = Cli(offline.env, ["sh", "-c", 'trap "" XFSZ; ulimit -f 4096; exec "$@"', "sh"])
    assert "cannot write the backup: File too large" in cramped.complaint(1, *words)
    with offline.start(*words) as process:
        wait_until(lambda: any(p.stat().st_size for p in tmp_path.glob("backup.*")), "a start")
        process.send_signal(signal.SIGTERM)
        assert process.wait(deadline()) == 128 + signal.SIGTERM
    assert os.listdir(tmp_path) == ["backup"] and path.read_text() == "the last one"


def test_a_backup_after_a_reboot_has_the_files_of_what_was_running(make_server):
    old, new = make_server(), make_server(seeded=False, start=False)
    sandbox = old.create()
    sandbox.sh("echo kept > /root/note; sync", user="root")
    old.kill()
    old.kill_jails()

    path = old.home / "backup"
    assert counts(create(old, path)) == counts(restore(new, path)) == [0, 1, 0]
    assert stored.query(new, "SELECT state FROM sandboxes") == [("stopped",)]
    assert stored.read_stopped(new, sandbox, "/root/note") == "kept\n"


@pytest.mark.slow
def test_what_changes_during_a_backup_costs_it_nothing_that_it_had(make_server):
    server = make_server()
    suspended, paused = server.create(), server.create()
    suspended.act("suspend")
    paused.act("pause")
    new = make_server(seeded=False, start=False)

    with offline.start("backup", "create", "--data-dir", server.data_dir, "-") as process:
        process.stdout.peek(1)  # It has its files, and waits for us.
        suspended.delete()
        paused.act("resume")
        paused.sh("echo later > ~/note; sync")
        stored.assert_tidy(server)
        backup = process.stdout.read()
        assert process.wait(deadline()) == 0

    assert counts(restore(new, "-", input=backup)) == [1, 0, 1]
    assert not list(new.data_dir.glob("vms/*"))
    new.start()
    Sandbox(new.api, suspended.id).act("wake")


@pytest.mark.slow
def test_backups_are_whole_while_states_come_and_go(make_server, tmp_path):
    server = make_server()
    sandbox, done = server.create(), threading.Event()

    def churn():
        while not done.is_set():
            sandbox.act("suspend")
            sandbox.act("wake")

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(6):
            summary = create(server, tmp_path / "backup")
            assert not [warning for warning in summary["warnings"] if "missing" in warning]
            names = subprocess.check_output(["tar", "-tf", tmp_path / "backup"], text=True)
            assert names.count("states/") == 4 * summary["with_memory"]
    finally:
        done.set()
        thread.join()


@pytest.fixture(scope="module")
def small(make_module_server):
    """The members of a backup of a server that is stopped and has no sandbox."""
    server = make_module_server()
    server.stop()
    backup = offline("backup", "create", "--data-dir", server.data_dir, "-").stdout
    unpacked = subprocess.check_output(["zstd", "-d"], input=backup)
    with tarfile.open(fileobj=io.BytesIO(unpacked)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_a_backup_that_is_redirected_to_a_file_is_private(small, make_server, tmp_path):
    server, path = make_server(seeded=False, start=False), tmp_path / "backup"
    restore(server, "-", input=pack(small))
    redirected = Cli(offline.env, ["sh", "-c", 'umask 022; exec "$@" >"$0"', path])
    redirected.output("backup", "create", "--data-dir", server.data_dir, "-")
    assert path.stat().st_size > 0 and path.stat().st_mode & 0o777 == 0o600


def pack(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def without(members, name):
    return {key: value for key, value in members.items() if key != name}


def with_extra(members, name, content=b"x"):
    return {**without(members, INDEX), name: content, INDEX: members[INDEX]}


DAMAGE = {
    "not a backup": lambda members: b"some other file",
    "has format 2": lambda members: pack({**members, HEADER: b'{"format": 2}'}),
    "cut short": lambda members: pack(members)[:8192],
    "it has no index": lambda members: pack(without(members, INDEX)),
    "tokens.key is not as it was": lambda members: pack({**members, "tokens.key": bytes(32)}),
    "admin.key is not as it was": lambda members: pack(without(members, "admin.key")),
    "index lacks states/a/disk": lambda members: pack(with_extra(members, "states/a/disk")),
    "'states/../x' does not belong": lambda members: pack(with_extra(members, "states/../x")),
    "'vms/a/disk' does not belong": lambda members: pack(with_extra(members, "vms/a/disk", "x")),
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_a_damaged_backup_is_refused_and_leaves_nothing(small, make_server, complaint):
    new = make_server(seeded=False, start=False)
    words = ("backup", "restore", "--data-dir", new.data_dir, "-")
    assert complaint in offline.complaint(1, *words, input=DAMAGE[complaint](small))
    assert os.listdir(new.data_dir) == []
    assert counts(restore(new, "-", input=pack(small))) == [0, 0, 0]
