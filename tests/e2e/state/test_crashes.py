"""The server is killed between two steps of an operation, and the next one sees it through."""

import itertools
import os
import random
import signal
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import pytest

from harness import Sandbox, deadline, expect, stored, wait_until
from harness.model import TABLE, Model
from harness.settings import SEED

SAMPLE_SIZE = 4
STEPS_MAX = 16
POLICY = {"egress": {"default_action": "deny", "allow": [{"domain": "api.example.com"}]}}
BODIES = {"checkpoint": {"name": "new"}, "rollback": {"snapshot_name": "old"}, "fork": {"count": 2}}


@dataclass
class Scenario:
    verb: str
    state: str
    body: dict = field(default_factory=dict)
    variant: str = ""

    def __str__(self):
        return "-".join(filter(None, (self.verb, self.state, self.variant)))


SCENARIOS = [
    *(
        Scenario(verb, state, BODIES.get(verb, {}))
        for verb, row in TABLE.items()
        for state, outcome in row.items()
        if outcome != state or verb in BODIES
    ),
    Scenario("rollback", "running", {"snapshot_name": "old", "auto_restart": True}, "restart"),
    Scenario("fork", "running", {"count": 2}, "child"),
    Scenario("update", "running", {"network_policy": {"mode": "inherit_template_default"}}),
    *(Scenario("create", "running", variant=source) for source in ("base", "pool", "snapshot")),
]


def prepare(server, scenario):
    """A sandbox in the scenario's state, with a network and a checkpoint of an earlier mark."""
    sandbox, model = server.create(network_policy=POLICY), Model()
    if scenario.verb in ("rollback", "delete") or scenario.variant == "snapshot":
        model.mark(sandbox, "old")
        sandbox.checkpoint(name="old")
        model.apply("checkpoint", {"name": "old"})
    model.mark(sandbox, "new")

    verb = {"paused": "pause", "suspended": "suspend", "stopped": "stop"}.get(scenario.state)
    if verb:
        sandbox.act(verb)
        model.apply(verb, {})
    if scenario.state == "failed":
        os.kill(server.jails()[sandbox.id], signal.SIGKILL)
        wait_until(lambda: sandbox.state == "failed", "the sandbox to fail")
        model.state, model.memory = "failed", None
    return sandbox, model


def request_for(server, scenario, sandbox):
    if scenario.verb == "create":
        snapshots = server.api.pages(f"{sandbox.path}/snapshots")
        return "POST", "/v1/sandboxes", {"template": snapshots[0]["id"] if snapshots else "base"}
    if scenario.verb in ("update", "delete"):
        return "PATCH" if scenario.body else "DELETE", sandbox.path, scenario.body or None
    return "POST", f"{sandbox.path}:{scenario.verb}", scenario.body or None


def interrupt(server, scenario, sandbox, step):
    """The operation once it has ended, and whether the server died after that step of it."""
    method, path, body = request_for(server, scenario, sandbox)
    headers = {"Idempotency-Key": str(uuid.uuid4())}

    def perform():
        accepted = expect(server.api.request(method, path, json=body, headers=headers), 202)
        return server.api.finished(accepted["operation_id"])

    kind = "create" if scenario.variant == "child" else scenario.verb
    server.env = {"AIRLOCK_CRASH_AT": f"{kind}:{step}"}
    server.flags = ["--pool", f"base={int(scenario.variant == 'pool')}"]
    seen = len(server.log)
    server.restart()
    if scenario.variant == "pool":
        wait_until(lambda: "waits in the pool" in server.log[seen:], "the pool")

    died = True
    with suppress(httpx.TransportError):
        perform()
        died = False
    if died:
        process, server.process = server.process, None
        assert process.wait(deadline()) == -signal.SIGKILL, server.log
    server.env, server.flags = {}, ["--pool", "base=0"]
    server.restart()
    return perform(), died


def check_offspring(server, scenario, operation, parent, model):
    """A create or a fork may fail. Then no child is left, and a new sandbox is `failed`."""
    others = [one for one in server.api.pages("/v1/sandboxes") if one["id"] != parent.id]
    if operation["state"] == "failed":
        assert "the server ended" in operation["terminal_error"]["message"]
        assert [one["state"] for one in others] == ["failed"] * (scenario.verb == "create")
        return
    assert len(others) == scenario.body.get("count", 1)
    for other in others:
        made = Sandbox(server.api, other["id"])
        if scenario.verb == "fork":
            model.child().check(server, made)
        else:
            inherited = "old" if scenario.variant == "snapshot" else ""
            assert made.sh("cat /dev/shm/* 2>/dev/null || true") == inherited


def survive(server, scenario, step):
    """Returns False if the operation has fewer steps."""
    print(f"{scenario}, step {step}")
    sandbox, model = prepare(server, scenario)
    operation, died = interrupt(server, scenario, sandbox, step)

    if scenario.verb in ("create", "fork"):
        check_offspring(server, scenario, operation, sandbox, model)
    else:
        assert operation["state"] == "succeeded", operation
    if scenario.verb in TABLE:
        model.apply(scenario.verb, scenario.body)
    stored.assert_tidy(server)
    model.check_woken(server, sandbox)
    if scenario.verb == "update":
        expect(server.api.get(f"{sandbox.path}/network-policy"), 404)
    elif model.state == "running":
        wait_until(lambda: sandbox.id in server.jails("gateway"), "the sandbox's gateway")

    for listed in server.api.pages("/v1/sandboxes"):
        Sandbox(server.api, listed["id"]).delete()
    stored.assert_tidy(server)
    assert not stored.states_by_owner(server)
    return died


@pytest.mark.parametrize("scenario", random.Random(SEED).sample(SCENARIOS, SAMPLE_SIZE), ids=str)
def test_a_crash_at_some_step_loses_nothing(make_server, scenario):
    server = make_server()
    step = random.Random(f"{SEED} {scenario}").randrange(STEPS_MAX // 2)
    while not survive(server, scenario, step):
        assert step > 0, "the server never died"
        step //= 2


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_a_crash_at_any_step_loses_nothing(make_server, scenario):
    server = make_server()
    crashes = next(step for step in itertools.count() if not survive(server, scenario, step))
    assert 2 <= crashes <= STEPS_MAX
