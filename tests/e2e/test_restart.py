"""Sandboxes outlive the server and the launcher, and the next server takes them over."""

import os
import signal

from harness import Sandbox, deadline, expect, host, wait_until


def test_a_new_server_adopts_sandboxes_and_collects_the_rest(make_server):
    server = make_server(pool=1)
    kept, lost = server.create(), server.create()
    kept.sh("echo before > /tmp/file")
    wait_until(lambda: len(server.jails()) == 3, "the pool to refill")

    server.kill()
    os.kill(server.jails()[lost.id], signal.SIGKILL)
    server.flags = ["--pool", "base=0"]
    server.start()

    assert kept.sh("cat /tmp/file") == "before"
    wait_until(lambda: lost.state == "stopped", "the lost sandbox to be noticed")
    vms = server.data_dir / "vms"
    wait_until(lambda: set(os.listdir(vms)) == {kept.id, lost.id}, "remains to be collected")
    assert os.listdir(vms / lost.id) == ["disk"]


def test_without_its_launcher_the_server_ends_and_a_new_pair_carries_on(make_server):
    server = make_server()
    sandbox = server.create()
    (launcher,) = host.children(server.pid)

    os.kill(launcher, signal.SIGKILL)
    process, server.process = server.process, None
    assert process.wait(deadline()) == 1
    assert "the launcher has ended" in server.log

    server.start()
    assert sandbox.sh("echo alive") == "alive"
    sandbox.delete()
    assert server.jails() == {}


def accept_slow_create(server, disk_mib):
    """A create that has to boot a new shape first."""
    body = {"template": "base", "resources": {"disk_mib": disk_mib}}
    return expect(server.api.post("/v1/sandboxes", json=body), 202)


def test_a_create_that_a_crash_cut_short_fails_and_leaves_nothing(make_server):
    server = make_server()
    bases = set(os.listdir(server.data_dir / "bases"))
    accepted = accept_slow_create(server, 777)
    wait_until(server.jails, "the boot to begin")
    server.kill()
    server.start()

    operation = server.api.finished(accepted["operation_id"])
    assert operation["state"] == "failed"
    assert "the server ended" in operation["terminal_error"]["message"]
    wait_until(lambda: not os.listdir(server.data_dir / "vms"), "remains to be collected")
    assert set(os.listdir(server.data_dir / "bases")) <= bases


def test_deleting_cancels_a_create_that_waits_for_a_boot(make_server):
    server = make_server()
    accepted = accept_slow_create(server, 778)
    Sandbox(server.api, accepted["sandbox_id"]).delete()
    assert server.api.finished(accepted["operation_id"])["state"] == "canceled"
    server.stop()
    assert os.listdir(server.data_dir / "vms") == []


def test_a_damaged_base_is_built_again(make_server):
    server = make_server(start=False)
    for state in server.data_dir.glob("bases/*/state"):
        state.unlink()
    server.start(ready=False)
    wait_until(lambda: "booting the template" in server.log, "a new boot")
    expect(server.api.get("/healthz"), 503)


def test_a_data_directory_takes_one_server(server):
    assert "another server is using the data directory" in server.refusal()
    expect(server.api.get("/healthz"))
    assert (server.data_dir / "url").exists()
