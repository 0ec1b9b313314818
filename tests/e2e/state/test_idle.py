"""Idle rules: what becomes of a sandbox that nobody uses, and what wakes it."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest

from harness import Sandbox, counter, expect, ports, wait_until


def policy(*stages, wake=()):
    """Each stage is a source, a time and an action."""
    return {
        "wake": {"on": list(wake)},
        "condition_sets": {
            f"{source}_idle": {"kind": "inactivity", "activity_source": source}
            for source, _, _ in stages
        },
        "stages": [
            {"condition_set": f"{source}_idle", "at": at, "action": action}
            for source, at, action in stages
        ],
    }


def set_rules(sandbox, *stages, wake=()):
    change = {"mode": "set", "policy": policy(*stages, wake=wake)}
    sandbox.api.operate("PATCH", sandbox.path, json={"auto_lifecycle": change})


def set_timeout(sandbox, timeout, status=200):
    response = sandbox.api.post(f"{sandbox.path}:set_timeout", json={"timeout": timeout})
    return expect(response, status)


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def expiry(sandbox):
    return seconds(sandbox.get()["expires_at"])


def touch(sandbox, status=200):
    """Access that is no command."""
    return expect(sandbox.api.post(f"{sandbox.path}/files:stat", json={"path": "/"}), status)


def await_state(sandbox, state):
    wait_until(lambda: sandbox.state == state, f"the state {state}")


def await_deletion(sandbox):
    wait_until(lambda: sandbox.api.get(sandbox.path).status_code == 404, "the deletion")


def automatic(sandbox):
    """The audit's events that no client asked for, oldest first."""
    events = sandbox.api.pages("/v1/audit", sandbox_id=sandbox.id)
    return [event for event in reversed(events) if "reason" in event]


def story(sandbox):
    return [(event["action"].split(".")[1], event["reason"]) for event in automatic(sandbox)]


def test_by_default_it_sleeps_after_six_hours_and_stays_asleep(fresh_sandbox):
    sandbox = fresh_sandbox
    before = time.time()
    touch(sandbox)
    shown = sandbox.get()
    assert (shown["idle_timeout"], shown["idle_action"]) == ("21600s", "suspend")
    assert shown["auto_lifecycle"] == policy(("access", "21600s", "suspend"))
    assert before - 0.001 <= seconds(shown["expires_at"]) - 21600 <= time.time()
    assert sandbox.get() == shown, "looking at a sandbox is no use of it"

    assert set_timeout(sandbox, "1s")["idle_timeout"] == "1s"
    await_state(sandbox, "suspended")
    touch(sandbox, 409)
    assert set_timeout(sandbox, "1h")["expires_at"] is None
    assert sandbox.state == "suspended"
    assert story(sandbox) == [("suspend", "idle")]


def test_a_timeout_suspends_and_a_command_wakes(make_sandbox):
    sandbox = make_sandbox(idle_timeout="1h")
    counter.start(sandbox)
    set_timeout(sandbox, "1s")
    await_state(sandbox, "suspended")
    set_timeout(sandbox, "1h")
    assert counter.step(sandbox) == 2
    assert story(sandbox) == [("suspend", "idle"), ("wake", "command")]


def test_a_timeout_can_delete(make_sandbox):
    sandbox = make_sandbox(idle_timeout="1s", idle_action="delete")
    await_deletion(sandbox)
    assert story(sandbox) == [("delete", "idle")]


def test_stages_follow_each_other_and_none_comes_early(fresh_sandbox):
    sandbox = fresh_sandbox
    before = time.time()
    set_rules(sandbox, ("access", "1s", "pause"), ("access", "1d", "delete"))
    assert sandbox.get()["idle_timeout"] is None
    assert set_timeout(sandbox, "1h", 412)["code"] == "failed_precondition"
    await_state(sandbox, "paused")
    assert seconds(automatic(sandbox)[0]["time"]) >= before + 0.999
    assert expiry(sandbox) >= before + 86399

    set_rules(sandbox, ("access", "1s", "suspend"), ("command", "1d", "delete"))
    await_state(sandbox, "suspended")
    set_rules(sandbox, ("command", "1s", "stop"), wake=["access"])
    await_state(sandbox, "stopped")
    touch(sandbox, 409)
    set_rules(sandbox, ("access", "1s", "pause"), ("access", "2s", "delete"))
    await_deletion(sandbox)
    assert [action for action, _ in story(sandbox)] == ["pause", "suspend", "stop", "delete"]


@pytest.mark.slow
def test_a_busy_guest_puts_a_stage_off_but_only_so_far(make_sandbox):
    def busy(command, extension):
        sandbox = make_sandbox()
        sandbox.sh(f"{command} yes >/dev/null 2>&1 &")
        rules = {
            "wake": {"on": []},
            "condition_sets": {
                "guest_activity": {"kind": "guest_activity", "max_guest_idle_extension": extension}
            },
            "stages": [{"condition_set": "guest_activity", "at": "1s", "action": "pause"}],
        }
        change = {"auto_lifecycle": {"mode": "set", "policy": rules}}
        sandbox.api.operate("PATCH", sandbox.path, json=change)
        assert sandbox.get()["auto_lifecycle"] == rules
        return sandbox

    def paused_at(sandbox):
        await_state(sandbox, "paused")
        return seconds(automatic(sandbox)[0]["time"])

    before = time.time()
    finite, endless = busy("timeout 9", None), busy("", "4s")
    assert paused_at(endless) >= before + 4.999
    assert paused_at(finite) >= before + 10


def test_rules_can_be_removed_and_reset(make_sandbox):
    sandbox = make_sandbox(auto_lifecycle={})
    shown = sandbox.get()
    assert (shown["expires_at"], shown["idle_timeout"], shown["idle_action"]) == (None, None, None)
    set_timeout(sandbox, "1h", 412)

    reset = {"auto_lifecycle": {"mode": "inherit_template_default"}}
    sandbox.api.operate("PATCH", sandbox.path, json=reset)
    assert sandbox.get()["idle_timeout"] == "21600s"
    first = set_timeout(sandbox, "4294967295s")
    time.sleep(0.01)
    assert set_timeout(sandbox, "4294967295s")["expires_at"] > first["expires_at"]
    set_timeout(sandbox, "4294967296s", 400)


def test_only_commands_count_for_rules_about_commands(make_sandbox):
    rules = policy(("command", "3600s", "suspend"), wake=["command"])
    sandbox = make_sandbox(auto_lifecycle=rules)
    first = expiry(sandbox)
    touch(sandbox)
    assert expiry(sandbox) == first
    sandbox.output(["true"])
    assert expiry(sandbox) > first

    sandbox.act("pause")
    touch(sandbox, 409)
    assert sandbox.sh("echo awake") == "awake"

    (child,) = sandbox.fork(1)
    with child:
        assert child.get()["auto_lifecycle"] == rules


def test_a_wake_restarts_the_clocks(make_sandbox):
    sandbox = make_sandbox(auto_lifecycle=policy(("command", "1h", "pause"), wake=["access"]))
    first = expiry(sandbox)
    sandbox.act("pause")
    touch(sandbox)
    assert expiry(sandbox) > first


def test_a_silent_command_keeps_it_awake_while_a_client_listens(fresh_sandbox):
    sandbox = fresh_sandbox
    with sandbox.stream(["sh", "-c", "echo; sleep 999"]) as events:
        next(event for event in events if event.type == "stdout")
        set_rules(sandbox, ("command", "1s", "pause"), ("access", "1s", "pause"))
        time.sleep(2)
        assert sandbox.state == "running"
        left = time.time()
    await_state(sandbox, "paused")
    assert seconds(automatic(sandbox)[0]["time"]) >= left + 0.999


def test_ports_wake_it_and_keep_it_awake_but_not_for_strangers(server, cli, make_sandbox):
    sandbox = ports.start_site(make_sandbox(idle_timeout="1h"))
    by_session = ports.Way.by_session(server, ports.port_session(sandbox))
    by_headers = ports.Way.by_headers(server, sandbox.id)

    sandbox.act("suspend")
    assert by_headers.get().status_code == 403
    assert sandbox.state == "suspended"
    assert by_session.get().status_code == 200

    ports.expose(sandbox, visibility="public")
    sandbox.act("pause")
    assert by_headers.get().status_code == 200

    echo = ports.PORTS["echo"]
    with ports.forwarding(cli, sandbox, echo) as (_, addresses):
        sandbox.act("suspend")
        with ports.dial(addresses[echo]) as connection:
            connection.sendall(b"x")
            assert connection.recv(1) == b"x"
            set_timeout(sandbox, "1s")
            time.sleep(2)
            assert story(sandbox) == [("wake", "access")] * 3
        await_state(sandbox, "suspended")


def test_deadlines_survive_a_restart_and_a_crash_makes_none_early(make_server):
    server = make_server()
    sandbox = server.create(idle_timeout="1h")

    def stored():
        with closing(sqlite3.connect(server.data_dir / "airlock.db")) as database:
            return database.execute("SELECT accessed_at FROM sandboxes").fetchone()

    writes = {stored() for _ in range(20) if touch(sandbox)}
    assert len(writes) <= 3, "requests do not each write to the store"

    promised = expiry(sandbox)
    server.restart()
    sandbox = Sandbox(server.api, sandbox.id)
    assert expiry(sandbox) == promised

    touch(sandbox)
    promised = expiry(sandbox)
    wait_until(lambda: stored()[0] / 1000 >= promised - 3600, "the use to be stored")
    server.kill()
    server.start()
    sandbox = Sandbox(server.api, sandbox.id)
    assert promised <= expiry(sandbox) <= promised + 31

    set_rules(sandbox, ("access", "1s", "pause"), ("access", "2s", "suspend"))
    server.kill()
    time.sleep(2)
    server.start()
    await_state(Sandbox(server.api, sandbox.id), "suspended")


@pytest.mark.slow
def test_an_action_that_fails_is_tried_again_later(make_server):
    server = make_server()
    sandbox = server.create()
    states, aside = server.data_dir / "states", server.data_dir / "aside"
    states.rename(aside)
    states.touch()

    set_timeout(sandbox, "1s")
    (first,) = wait_until(lambda: automatic(sandbox), "a try")
    assert server.api.finished(first["target"])["state"] == "failed"
    states.unlink()
    aside.rename(states)

    await_state(sandbox, "suspended")
    assert seconds(automatic(sandbox)[1]["time"]) - seconds(first["time"]) > 4


def test_a_wake_that_is_refused_says_why(server):
    tenant = server.tenant("sleepy")
    with Sandbox.create(tenant, idle_timeout="1h") as sleeper:
        sleeper.act("suspend")
        expect(server.api.put("/v1/tenants/sleepy/quota", json={"vcpu": 1}))
        with Sandbox.create(tenant):
            for _ in range(5):
                refusal = touch(sleeper, 429)
                assert refusal["code"] == "quota_exceeded"
                assert refusal["message"].startswith("cannot wake the sandbox: ")
            assert len(automatic(sleeper)) < 5
        wait_until(lambda: tenant.get(f"{sleeper.path}/processes").status_code == 200, "a wake")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--idle-timeout 900 --idle-action delete", ["900s", "delete", None]),
        (
            "--idle-timeout never --rolling 1h --keep 2",
            [None, None, {"interval": "3600s", "keep": 2}],
        ),
    ],
)
def test_the_flags_of_create(api, cli, flags, expected):
    shown = json.loads(cli.output("create", "--json", *flags.split()))
    with Sandbox(api, shown["id"]):
        assert [shown["idle_timeout"], shown["idle_action"], shown["rolling_snapshots"]] == expected


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--idle-action delete", 2, "needs a time"),
        ("--idle-timeout never --idle-action delete", 2, "needs a time"),
        ("--keep 2", 2, "needs --rolling"),
        ("--rolling 1h --keep 0", 2, "positive"),
        ("--idle-timeout soon", 1, "idle_timeout"),
        ("--rolling often", 1, "interval"),
    ],
)
def test_a_bad_flag_leaves_no_sandbox(cli, flags, status, cause):
    before = cli.output("ls", "-q")
    assert cause in cli.complaint(status, "create", *flags.split())
    assert cli.output("ls", "-q") == before
