"""Saved states whose files are damaged, and hosts that have changed under them."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import RUNTIME, Sandbox, expect, marks, stored

OTHER_RUNTIME = "firecracker" if RUNTIME == "qemu" else "qemu"


def replace(path, change):
    """Through a new file, since the old one may have links in other data directories."""
    new = path.with_name("new")
    with new.open("wb") as file:
        change(file)
    shutil.copystat(path, new)
    os.chown(new, path.stat().st_uid, path.stat().st_gid)
    new.replace(path)


def flip_a_bit(path):
    path.chmod(0o644)
    with path.open("r+b") as file:
        offset = min(path.stat().st_size // 2, 1100)
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 0x80]), offset)


def cut_short(path):
    path.chmod(0o644)
    os.truncate(path, path.stat().st_size // 2)


def assert_fails(operation, reason, words):
    assert operation["terminal_error_code"] == "failed_precondition", operation
    assert operation["terminal_error"].get("reason") == reason
    assert words in operation["terminal_error"]["message"]


def suspended_with_checkpoint(server):
    """Both have the same state."""
    sandbox = server.create()
    marks.write(sandbox, "saved", flush=False)
    sandbox.act("suspend")
    return sandbox, sandbox.checkpoint()


def assert_memory_is_refused(server, sandbox, snapshot, reason, words):
    assert_fails(sandbox.attempt("wake"), reason, words)
    assert_fails(sandbox.attempt("fork", count=2), reason, words)
    assert sandbox.state == "suspended"
    assert [one["id"] for one in server.api.pages("/v1/sandboxes")] == [sandbox.id]

    accepted = expect(server.api.post("/v1/sandboxes", json={"template": snapshot}), 202)
    assert_fails(server.api.finished(accepted["operation_id"]), reason, words)
    Sandbox(server.api, accepted["sandbox_id"]).delete_if_there()


def assert_stops_with_its_files(server, sandbox):
    sandbox.act("stop")
    assert stored.read_stopped(server, sandbox, marks.ON_DISK) == "saved\n"


@pytest.fixture(scope="module")
def module_server(make_module_server):
    return make_module_server()


@pytest.mark.parametrize("name", ["manifest.json", "state", "memory.delta", "disk"])
@pytest.mark.parametrize(
    "damage", [flip_a_bit, os.unlink, pytest.param(cut_short, marks=pytest.mark.slow)]
)
def test_a_damaged_file_is_named_and_costs_no_more_than_it_held(module_server, name, damage):
    server = module_server
    sandbox, snapshot = suspended_with_checkpoint(server)
    with sandbox:
        damage(stored.states_by_owner(server)[snapshot] / name)

        assert_memory_is_refused(server, sandbox, snapshot, "state_damaged", name)
        assert_fails(sandbox.attempt("checkpoint"), "state_damaged", name)
        if name == "disk":
            assert_fails(sandbox.attempt("start"), "state_damaged", name)
        else:
            assert_stops_with_its_files(server, sandbox)
        expect(server.api.delete(f"/v1/snapshots/{snapshot}"), 204)
    stored.assert_tidy(server)


def test_a_damaged_checkpoint_does_not_replace_the_present(module_server):
    with module_server.create() as sandbox:
        snapshot = sandbox.checkpoint()
        marks.write(sandbox, "present")
        shutil.rmtree(stored.states_by_owner(module_server)[snapshot])
        assert_fails(sandbox.attempt("rollback", snapshot_name=snapshot), "state_damaged", "state_")
        assert marks.read(sandbox) == ("present", "present")


@pytest.mark.parametrize("size", [None, 1 << 20], ids=["missing", "short"])
def test_a_damaged_base_costs_only_the_memory(make_server, size):
    server = make_server()
    sandbox, snapshot = suspended_with_checkpoint(server)
    manifest = stored.states_by_owner(server)[snapshot] / "manifest.json"
    base = json.loads(manifest.read_text())["blueprint"]["base"]
    memory = server.data_dir / "bases" / base / "memory"
    server.stop()
    if size:
        replace(memory, lambda file: file.truncate(size))
    else:
        memory.unlink()
    server.start(ready=False)

    assert_memory_is_refused(server, sandbox, snapshot, "state_damaged", base)
    assert_stops_with_its_files(server, sandbox)


def pretend_saved_with(server, path, value):
    """Changes a member of every stored blueprint, which is as good as changing the host."""
    server.stop()
    with closing(sqlite3.connect(server.data_dir / "airlock.db")) as database, database:
        for table in ("sandboxes", "snapshots"):
            database.execute(
                f"UPDATE {table} SET blueprint = json_set(blueprint, ?, ?)", [f"$.{path}", value]
            )
    server.start()


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("cpu_features", " ".join(["ffffffff"] * 9), "features that this one lacks"),
        ("runtime", OTHER_RUNTIME, f"it ran on {OTHER_RUNTIME}"),
        ("machine", 1000, "a later release"),
        ("pinned[0]", "pinned/gone", "is gone from pinned/gone"),
    ],
    ids=["features", "runtime", "release", "vmm"],
)
def test_a_changed_host_says_what_changed(module_server, path, value, words):
    sandbox, snapshot = suspended_with_checkpoint(module_server)
    with sandbox:
        pretend_saved_with(module_server, path, value)
        assert_memory_is_refused(module_server, sandbox, snapshot, "host_changed", words)
        assert_stops_with_its_files(module_server, sandbox)


def test_on_another_cpu_a_sandbox_starts_from_its_disk(module_server):
    sandbox, _ = suspended_with_checkpoint(module_server)
    with sandbox:
        pretend_saved_with(module_server, "cpu", "Example 9000")
        failure = sandbox.attempt("wake")
        assert_fails(failure, "host_changed", "it ran on the CPU Example 9000")
        assert "'start' boots the sandbox from its disk" in failure["terminal_error"]["message"]
        sandbox.act("start")
        assert marks.read(sandbox) == (None, "saved")

        marks.write(sandbox, "again")
        sandbox.act("suspend")
        sandbox.act("wake")
        assert marks.read(sandbox) == ("again", "again")


def test_an_earlier_vmm_that_no_longer_runs_here_is_blamed(module_server):
    server = module_server
    sandbox, snapshot = suspended_with_checkpoint(server)
    with sandbox:
        manifest = stored.states_by_owner(server)[snapshot] / "manifest.json"
        today = server.data_dir / json.loads(manifest.read_text())["blueprint"]["pinned"][0]
        earlier = today.with_name("earlier")
        shutil.copytree(today, earlier, copy_function=os.link)
        os.chown(earlier, today.stat().st_uid, today.stat().st_gid)
        with open(shutil.which("false"), "rb") as failing:
            replace(earlier / "program", lambda file: file.write(failing.read()))
        pretend_saved_with(server, "pinned[0]", "pinned/earlier")

        assert_fails(sandbox.attempt("wake"), "host_changed", "pinned/earlier")
        assert_stops_with_its_files(server, sandbox)
