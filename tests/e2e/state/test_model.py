"""Clients race with random actions. The outcome must be that of the order they were accepted in."""

import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sandbox, expect, stored
from harness.model import TABLE, Model
from harness.settings import SEED

CLIENTS = 4
ACTIONS_PER_ROUND = 12
SANDBOXES_MIN, SANDBOXES_MAX = 2, 4
# What leads to a boot is rare, since that takes seconds.
WEIGHTS = dict.fromkeys(TABLE, 6) | {"wake": 12, "stop": 1, "kill": 1, "delete": 1, "fork": 3}


def random_action(rng, sandbox_ids):
    (verb,) = rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
    bodies = {
        "checkpoint": {"name": rng.choice("ab")},
        "rollback": {"snapshot_name": rng.choice("ab"), "auto_restart": rng.random() < 0.5},
        "fork": {"count": rng.randint(1, 2)},
    }
    return rng.choice(sandbox_ids), verb, bodies.get(verb, {})


class World:
    def __init__(self, server, seed):
        self.server = server
        self.rng = random.Random(seed)
        self.models = {}

    def sandbox(self, sandbox_id):
        return Sandbox(self.server.api, sandbox_id)

    def submit(self, action):
        """The id of its operation, or None if the sandbox is gone already."""
        sandbox_id, verb, body = action
        path = self.sandbox(sandbox_id).path
        method, path = ("DELETE", path) if verb == "delete" else ("POST", f"{path}:{verb}")
        response = self.server.api.request(method, path, json=body or None)
        return None if response.status_code == 404 else expect(response, 202)["operation_id"]

    def in_order_of_acceptance(self, operation_ids):
        """A wake that shares an earlier one's operation counts once."""
        targets = [event.get("target") for event in self.server.api.pages("/v1/audit")]
        return [target for target in dict.fromkeys(reversed(targets)) if target in operation_ids]

    def follow(self, action, operation, crashed):
        sandbox_id, verb, body = action
        model = self.models[sandbox_id]
        error = operation["terminal_error"] or {}
        print(sandbox_id, model.state, verb, body, operation["state"], error.get("message", ""))

        expected = model.apply(verb, body)
        if crashed and verb == "fork" and "the server ended" in error.get("message", ""):
            return
        assert operation["terminal_error_code"] == expected
        if not expected and verb == "fork":
            for result in operation["result"]["results"]:
                self.models[result["sandbox_id"]] = model.child()
        elif not expected:
            assert operation["result"]["state"] == model.state

    def populate(self):
        self.models = {
            name: model for name, model in self.models.items() if model.state != "deleted"
        }
        while len(self.models) > SANDBOXES_MAX:
            self.sandbox(self.models.popitem()[0]).delete()
        while len(self.models) < SANDBOXES_MIN:
            self.models[self.server.create().id] = Model()
        for sandbox_id, model in self.models.items():
            if model.state == "running":
                model.mark(self.sandbox(sandbox_id), uuid.uuid4().hex)

    def play_round(self, crashes):
        self.populate()
        actions = [random_action(self.rng, list(self.models)) for _ in range(ACTIONS_PER_ROUND)]
        with ThreadPoolExecutor(CLIENTS) as clients:
            accepted = dict(zip(clients.map(self.submit, actions), actions, strict=True))
        accepted.pop(None, None)
        if crashes:
            time.sleep(self.rng.random() / 2)
            self.server.kill()
            self.server.start()

        order = self.in_order_of_acceptance(accepted)
        assert len(order) == len(accepted)
        for operation_id in order:
            self.follow(accepted[operation_id], self.server.api.finished(operation_id), crashes)
        stored.assert_tidy(self.server)
        for sandbox_id, model in self.models.items():
            model.check(self.server, self.sandbox(sandbox_id))
        assert {listed["id"] for listed in self.server.api.pages("/v1/sandboxes")} == {
            name for name, model in self.models.items() if model.state != "deleted"
        }


@pytest.mark.parametrize(
    ("seed", "rounds"),
    [(SEED, 4), *(pytest.param(SEED + more, 12, marks=pytest.mark.slow) for more in (1, 2, 3))],
)
def test_racing_actions_follow_the_state_table(make_server, seed, rounds):
    world = World(make_server(), seed)
    for number in range(rounds):
        world.play_round(crashes=number % 2 == 1)
    for sandbox_id, model in world.models.items():
        model.check_woken(world.server, world.sandbox(sandbox_id))
