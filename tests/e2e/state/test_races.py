"""Requests that meet a sandbox on its way from one state to another."""

from contextlib import contextmanager

import pytest

from harness import Result, Sandbox, expect, host
from harness.session import Session


def accept(sandbox, verb, **body):
    return expect(sandbox.api.post(f"{sandbox.path}:{verb}", json=body or None), 202)


def outcomes(api, accepted):
    operations = [api.finished(one["operation_id"]) for one in accepted]
    return [one["terminal_error_code"] or one["result"]["state"] for one in operations]


@contextmanager
def held_up(server, sandbox):
    """Meanwhile no operation on its VM gets anywhere."""
    with host.stopped(server.jails()[sandbox.id]):
        yield


def test_operations_run_in_order_and_an_illegal_one_fails_alone(server, fresh_sandbox):
    verbs = ["pause", "suspend", "pause", "suspend", "wake", "resume"]
    with held_up(server, fresh_sandbox):
        accepted = [accept(fresh_sandbox, verb) for verb in verbs]
    expected = ["paused", "suspended", "conflict", "suspended", "running", "running"]
    assert outcomes(server.api, accepted) == expected


def test_actions_and_a_command_may_follow_a_create_at_once(api):
    created = expect(api.post("/v1/sandboxes", json={"template": "base"}), 202)
    with Sandbox(api, created["sandbox_id"]) as sandbox:
        accepted = [created, accept(sandbox, "suspend"), accept(sandbox, "wake")]
        assert sandbox.sh("echo waited") == "waited"
        assert outcomes(api, accepted) == ["running", "suspended", "running"]


@pytest.mark.parametrize(
    ("verb", "state"), [("pause", "pausing"), ("suspend", "suspending"), ("stop", "stopping")]
)
def test_a_command_is_refused_on_the_way_to_rest(server, fresh_sandbox, verb, state):
    with held_up(server, fresh_sandbox):
        accept(fresh_sandbox, verb)
        assert fresh_sandbox.state == state
        reply = server.api.post(f"{fresh_sandbox.path}/commands", json={"command": ["true"]})
    details = {detail["key"]: detail["value"] for detail in expect(reply, 409)["details"]}
    assert details == {"reason": "sandbox_not_running", "state": state}


@pytest.mark.parametrize(
    ("verbs", "state"), [(["checkpoint"], "suspending"), (["pause", "resume"], "pausing")]
)
def test_a_command_waits_for_a_sandbox_that_will_run(server, fresh_sandbox, verbs, state):
    with held_up(server, fresh_sandbox):
        for verb in verbs:
            accept(fresh_sandbox, verb)
        assert fresh_sandbox.state == state
        session = Session.create(fresh_sandbox, ["echo", "waited"])
    assert Result.collect(session.all_events()).stdout == b"waited\n"


def test_a_suspend_behind_a_wake_refuses_the_attach_and_spares_the_command(server, fresh_sandbox):
    sandbox = fresh_sandbox
    sandbox.act("pause")
    with held_up(server, sandbox):
        accept(sandbox, "wake")
        session = Session.create(sandbox, ["echo", "late"])
        with session.events() as events:
            suspend = accept(sandbox, "suspend")
            assert "about to be suspended" in list(events)[-2].json["message"]
        expect(server.api.get(session.events_path, headers=session.authorization), 409)
    assert outcomes(server.api, [suspend]) == ["suspended"]

    sandbox.act("wake")
    assert Result.collect(session.all_events()).stdout == b"late\n"


def test_a_delete_waits_its_turn_and_ends_what_is_queued_behind_it(server, fresh_sandbox):
    sandbox, api = fresh_sandbox, server.api
    with held_up(server, sandbox):
        accepted = [accept(sandbox, "checkpoint"), expect(api.delete(sandbox.path), 202)]
        accepted += [accept(sandbox, "wake"), expect(api.delete(sandbox.path), 202)]
    assert outcomes(api, accepted) == ["running", "deleted", "conflict", "deleted"]
    expect(api.delete(sandbox.path), 404)
    assert sandbox.id not in [snapshot["sandbox_id"] for snapshot in api.pages("/v1/snapshots")]


def test_a_repeated_fork_makes_no_more_children(api, fresh_sandbox):
    def fork():
        return api.operate("POST", f"{fresh_sandbox.path}:fork", headers={"Idempotency-Key": "k"})

    first = fork()
    with Sandbox(api, first["result"]["results"][0]["sandbox_id"]):
        assert fork() == first
