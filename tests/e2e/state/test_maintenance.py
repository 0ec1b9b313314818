"""Stopping the server, and suspending everything for the host's sake."""

import json
import time

from harness import Cli, Sandbox, counter, expect, stored, wait_until


def maintenance(server, verb):
    return json.loads(Cli(server.client_env).output("maintenance", verb, "--json"))


def test_a_stop_finishes_what_is_under_way_and_leaves_the_rest_running(make_server):
    server = make_server()
    running, suspending = server.create(), server.create()
    with running.stream(["sh", "-c", "echo up; sleep 600"]) as events:
        next(event for event in events if event.type == "stdout")
        accepted = expect(server.api.post(f"{suspending.path}:suspend"), 202)
        server.stop()

    assert set(server.jails()) == {running.id}
    sql = f"SELECT state FROM operations WHERE id = '{accepted['operation_id']}'"
    assert stored.query(server, sql) == [("succeeded",)]
    server.start()
    assert running.sh("cat /proc/[0-9]*/comm | grep -cx sleep") == "1"


def test_maintenance_leaves_no_vm_and_brings_back_the_same_sandboxes(make_server):
    server = make_server(pool=1)
    running, paused, asleep, finished = (server.create() for _ in range(4))
    theirs = Sandbox.create(server.tenant("acme"))
    counter.start(running)
    paused.act("pause")
    asleep.act("suspend")
    expect(theirs.api.put("/v1/maintenance"), 403)

    status = maintenance(server, "begin")
    assert (status["state"], status["live"], status["returning"]) == ("on", 0, 4)
    wait_until(lambda: not server.jails(), "the pool to empty")
    finished.act("suspend")

    server.kill()
    server.start(ready=False)
    refusal = expect(server.api.post("/v1/sandboxes", json={"template": "base"}), 503)
    assert {"key": "reason", "value": "maintenance"} in refusal["details"]
    assert "in maintenance" in running.attempt("wake")["terminal_error"]["message"]
    assert "in maintenance" in expect(server.api.get("/healthz"), 503)["message"]
    wait_until(lambda: maintenance(server, "status")["state"] == "on", "the take-over")
    assert maintenance(server, "status")["began_at"] == status["began_at"]
    assert not server.jails()

    status = maintenance(server, "end")
    assert (status["state"], status["live"], status["failures"]) == ("off", 3, [])
    states = [sandbox.state for sandbox in (running, theirs, paused, asleep, finished)]
    assert states == ["running", "running", "paused", "suspended", "suspended"]
    assert counter.step(running) == 2
    expect(server.api.get("/healthz"))
    wait_until(lambda: len(server.jails()) == 4, "the pool to fill again")
    theirs.delete()


def test_no_timeout_acts_until_maintenance_has_ended(make_server):
    server = make_server()
    sandbox = server.create(idle_timeout="1h", idle_action="delete")
    sandbox.act("suspend")
    maintenance(server, "begin")
    expect(server.api.post(f"{sandbox.path}:set_timeout", json={"timeout": "1s"}), 200)
    time.sleep(1.5)  # only time shows that nothing happens
    assert sandbox.state == "suspended"
    maintenance(server, "end")
    wait_until(lambda: server.api.get(sandbox.path).status_code == 404, "the timeout")


def test_sandboxes_that_stay_behind_are_named(make_server):
    server = make_server()
    sandbox = server.create()
    cli, states = Cli(server.client_env), server.data_dir / "states"

    states.chmod(0o500)
    done = cli("maintenance", "begin")
    assert done.returncode == 1 and f"{sandbox.id}: cannot create" in done.stderr.decode()
    assert sandbox.state == "running"
    states.chmod(0o700)
    assert maintenance(server, "begin")["live"] == 0

    (delta,) = states.glob("*/memory.delta")
    delta.unlink()
    done = cli("maintenance", "end")
    assert done.returncode == 1 and f"{sandbox.id}: the saved state is dam" in done.stderr.decode()
    assert sandbox.state == "suspended"
    assert maintenance(server, "status")["state"] == "off"
