"""What all tenants do: they make sandboxes, keep track of them, and leave none behind."""

import random

from harness.model import FAILED, RUNNING, Model
from harness.settings import SEED

from .client import Client
from .faults import DISK, NETWORK, SERVER, VM, now
from .tracked import Tracked, cause_of


class Tenant:
    """A thread calls `step` again and again, and `finish` once the faults have ended."""

    def __init__(self, name, stage):
        self.name = name
        self.stage = stage
        self.faults, self.journal = stage.faults, stage.journal
        self.client = Client(stage.server.tenant(name), stage.faults, stage.journal)
        self.rng = random.Random(f"{SEED} {name}")
        self.sandboxes = []

    def new_word(self):
        return f"{self.rng.getrandbits(32):08x}"

    def track(self, sandbox_id, model, born):
        self.sandboxes.append(Tracked(self.client, sandbox_id, [model], born))
        return self.sandboxes[-1]

    def create(self, model=None, born=None, **fields):
        """The new sandbox, or None if a fault has prevented it."""
        began = now()
        operation = self.client.operate("POST", "/v1/sandboxes", {"template": "base", **fields})
        sandbox = self.track(operation["target_id"], model or Model(), born or began)
        if operation["state"] == "succeeded":
            self.journal.count("create from a checkpoint" if model else "create", sandbox.id)
            return sandbox
        self.journal.count("failed operation", sandbox.id, "create", cause_of(operation))
        assert self.faults.since(began, SERVER, DISK) or self.faults.since(
            0, VM, NETWORK, victim=sandbox.id
        ), operation
        self.delete(sandbox)
        return None

    def delete(self, sandbox):
        began = now()
        while (operation := self.client.operate("DELETE", sandbox.path))["state"] != "succeeded":
            assert self.faults.since(began, DISK), operation
            began = now()
        self.sandboxes.remove(sandbox)
        self.journal.count("delete", sandbox.id)

    def check_list(self):
        listed = {one["id"] for one in self.client.listed("/v1/sandboxes")}
        assert listed == {sandbox.id for sandbox in self.sandboxes}

    def revive(self, sandbox):
        """Whether it runs. If it did not, this is one try to change that."""
        if (state := sandbox.observe()) == RUNNING:
            return True
        return bool(sandbox.act("start" if state == FAILED else "wake"))

    def in_only_sandbox(self, deed, **fields):
        """For a tenant with one sandbox, which first shows that it has kept the last write."""
        if not (self.sandboxes or self.create(**fields)):
            return
        (sandbox,) = self.sandboxes
        if self.revive(sandbox):
            with sandbox.in_guest():
                sandbox.verify(self.rng)
                sandbox.write(self.new_word())
                deed(sandbox)

    def finish(self):
        self.check_list()
        for sandbox in list(self.sandboxes):
            self.verify_at_last(sandbox)
            self.delete(sandbox)
        self.check_list()

    def verify_at_last(self, sandbox):
        for _ in range(3):  # the last fault may show only now
            if self.revive(sandbox):
                with sandbox.in_guest():
                    sandbox.verify(self.rng)
                    return
        raise AssertionError(f"{sandbox.id} does not come back")
