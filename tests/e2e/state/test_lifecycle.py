"""Pausing, suspending, stopping and their opposites."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

from harness import Sandbox, counter, expect, host, wait_until

DROP_CACHES = "sync; echo 3 > /proc/sys/vm/drop_caches"


def cpu_ticks(pid):
    with open(f"/proc/{pid}/stat") as stat:
        fields = stat.read().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def assert_refuses_commands(sandbox, state):
    refusal = expect(sandbox.api.post(f"{sandbox.path}/commands", json={"command": ["true"]}), 409)
    details = {detail["key"]: detail["value"] for detail in refusal["details"]}
    assert details == {"reason": "sandbox_not_running", "state": state}


def test_a_paused_sandbox_takes_no_cpu_and_goes_on_when_resumed(server, fresh_sandbox):
    sandbox = fresh_sandbox
    counter.start(sandbox)
    sandbox.sh("setsid sh -c 'while :; do :; done' >/dev/null 2>&1 &")
    assert sandbox.act("pause")["result"]["state"] == "paused"

    vmm = host.vmm_of(server.jails()[sandbox.id])
    before = cpu_ticks(vmm)
    time.sleep(0.5)
    assert cpu_ticks(vmm) - before <= 1
    assert_refuses_commands(sandbox, "paused")
    assert sandbox.act("pause")["result"]["controller_response"]["already_completed"]

    sandbox.act("resume")
    assert counter.step(sandbox) == 2


def test_waking_continues_processes_and_open_files(server, fresh_sandbox):
    sandbox = fresh_sandbox
    counter.start(sandbox)
    _, pid = counter.ask(sandbox)
    holder = sandbox.sh(
        "echo kept > f; exec 3< f; rm f; setsid sleep 999 >/dev/null 2>&1 & echo $!"
    )

    sandbox.act("suspend")
    assert sandbox.state == "suspended"
    assert sandbox.id not in server.jails()
    assert not (server.data_dir / "vms" / sandbox.id).exists()
    assert_refuses_commands(sandbox, "suspended")

    sandbox.act("wake")
    assert counter.ask(sandbox) == (3, pid)
    assert sandbox.sh(f"cat /proc/{holder}/fd/3") == "kept"


@pytest.mark.slow
def test_ten_rounds_of_changes_all_survive(fresh_sandbox):
    sandbox = fresh_sandbox
    sandbox.sh("cd /root; touch gone-0", user="root")
    for turn in range(1, 11):
        sandbox.sh(
            f"cd /root; echo {turn} > new-{turn}; echo {turn} > same; "
            f"rm gone-{turn - 1}; touch gone-{turn}",
            user="root",
        )
        sandbox.act("suspend")
        sandbox.act("restore")
        seen = sandbox.sh(f"{DROP_CACHES}; cd /root; cat new-* same; ls gone-*", user="root")
        assert sorted(seen.split()) == sorted(
            [*map(str, range(1, turn + 1)), str(turn), f"gone-{turn}"]
        )


def test_the_clock_is_corrected_on_waking(fresh_sandbox):
    fresh_sandbox.act("suspend")
    time.sleep(10)
    before = time.time()
    fresh_sandbox.act("wake")
    assert before - 1 <= float(fresh_sandbox.output(["date", "+%s.%N"])) <= time.time() + 1


@pytest.mark.guest_only
def test_a_guest_that_cannot_fork_is_flushed(fresh_sandbox):
    script = "echo kept > /unflushed; echo 20 > /proc/sys/kernel/threads-max"
    fresh_sandbox.sh(script, user="root")
    fresh_sandbox.act("stop")
    fresh_sandbox.act("start")
    assert fresh_sandbox.sh("cat /unflushed") == "kept"


def test_stopping_keeps_the_disk_and_nothing_else(server, fresh_sandbox):
    sandbox = fresh_sandbox
    counter.start(sandbox)
    identity = sandbox.sh("hostname; cat /etc/machine-id")
    digest = sandbox.sh("head -c 3000000 /dev/urandom | tee ~/file | sha256sum")

    sandbox.act("stop")
    assert os.listdir(server.data_dir / "vms" / sandbox.id) == ["disk"]
    assert_refuses_commands(sandbox, "stopped")
    sandbox.act("start")
    assert sandbox.sh("sha256sum < ~/file") == digest
    assert sandbox.sh("hostname; cat /etc/machine-id") == identity
    assert counter.is_gone(sandbox)

    # A sandbox that was booted has no base to be saved against.
    counter.start(sandbox)
    sandbox.act("suspend")
    sandbox.act("wake")
    assert counter.step(sandbox) == 2


@pytest.mark.slow
def test_start_does_not_discard_memory_that_could_be_woken(fresh_sandbox):
    sandbox = fresh_sandbox
    sandbox.sh("echo written > ~/file")
    sandbox.act("suspend")
    refused = sandbox.attempt("start")
    assert refused["terminal_error_code"] == "conflict"
    assert sandbox.state == "suspended"

    sandbox.act("stop")
    sandbox.act("wake")
    assert sandbox.sh("cat ~/file") == "written"


def test_an_action_in_the_wrong_state_fails_as_an_operation(fresh_sandbox):
    fresh_sandbox.act("kill")
    for verb in ("pause", "resume", "suspend", "restore", "checkpoint", "fork"):
        failed = fresh_sandbox.attempt(verb)
        assert failed["terminal_error_code"] == "conflict"
        assert failed["terminal_error"]["reason"] == "sandbox_not_running"
        assert failed["terminal_error"]["message"] == f"cannot {verb} a sandbox that is stopped"


def test_wakes_that_race_share_an_operation(fresh_sandbox):
    sandbox = fresh_sandbox
    expect(sandbox.api.post(f"{sandbox.path}:suspend"), 202)
    first, second = (expect(sandbox.api.post(f"{sandbox.path}:wake"), 202) for _ in range(2))
    assert first["operation_id"] == second["operation_id"]
    assert sandbox.sh("echo waited") == "waited"


def test_a_counter_survives_a_suspend_a_crash_and_a_wake_and_is_forked(make_server):
    server = make_server()
    parent = server.create()
    counter.start(parent)
    parent.act("suspend")
    server.kill()
    server.start()
    parent = Sandbox(server.api, parent.id)
    parent.act("wake")
    assert counter.step(parent) == 2

    children = parent.fork(8)
    assert counter.step(parent) == 3
    parent.delete()
    for index, child in enumerate(children):
        steps = 1 + index % 3
        assert [counter.step(child) for _ in range(steps)] == list(range(3, 3 + steps))
        child.delete()
    for folder in ("vms", "states", "merged"):
        wait_until(lambda f=folder: not os.listdir(server.data_dir / f), f"an empty {folder}")


@pytest.mark.slow
def test_a_start_that_cannot_be_recorded_fails(make_server):
    """If it succeeded, the next server would end the VM, or erase a new sandbox."""
    server = make_server()
    stopped = server.create()
    stopped.act("kill")
    with closing(sqlite3.connect(server.data_dir / "airlock.db")) as database:
        database.execute(
            "CREATE TRIGGER fault BEFORE UPDATE ON sandboxes WHEN NEW.state = 'running' "
            "BEGIN SELECT RAISE(ABORT, 'no more running'); END"
        )
    created = expect(server.api.post("/v1/sandboxes", json={"template": "base"}), 202)
    started = expect(server.api.post(f"{stopped.path}:start"), 202)
    for accepted in created, started:
        assert server.api.finished(accepted["operation_id"])["terminal_error_code"]
    assert Sandbox(server.api, created["sandbox_id"]).state == "failed"
    assert (stopped.state, server.jails()) == ("stopped", {})
