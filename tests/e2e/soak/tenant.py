"""What all tenants do: they make sandboxes, keep track of them, and leave none behind."""

import math
import random

from harness import wait_until
from harness.model import FAILED, RUNNING, Model
from harness.settings import SEED

from .client import Client
from .deck import Deck
from .faults import DISK, NETWORK, SERVER, VM, now
from .tracked import Tracked, cause_of


class Tenant:
    """A thread calls `step` again and again, and `finish` once the faults have ended."""

    DEEDS = ()  # each is counted in the journal once it has been done to its end

    def __init__(self, name, stage):
        self.name = name
        self.stage = stage
        self.faults, self.journal = stage.faults, stage.journal
        self.client = Client(stage.server.tenant(name), stage.faults, stage.journal)
        self.rng = random.Random(f"{SEED} {name}")
        self.deck = Deck(self.DEEDS, self.rng)
        self.sandboxes = []

    def new_word(self):
        return f"{self.rng.getrandbits(32):08x}"

    def tracker(self, *arguments):
        return Tracked(*arguments)

    def track(self, sandbox_id, models, born):
        self.faults.tracked.add(sandbox_id)
        self.sandboxes.append(self.tracker(self.client, sandbox_id, models, born))
        return self.sandboxes[-1]

    def create(self, models=None, born=None, **fields):
        """The new sandbox, or None if a fault has prevented it."""
        began = now()
        operation = self.client.operate("POST", "/v1/sandboxes", {"template": "base", **fields})
        sandbox = self.track(operation["target_id"], models or [Model()], born or began)
        if operation["state"] == "succeeded":
            self.journal.count("create", sandbox.id)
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

    def sweep(self):
        """Deletes the sandboxes that it does not track, such as a broken call has left."""

        def are_gone():
            listed = {one["id"] for one in self.client.listed("/v1/sandboxes")}
            strays = listed - {sandbox.id for sandbox in self.sandboxes}
            for stray in strays:
                self.client.change("DELETE", f"/v1/sandboxes/{stray}", 404)
            return not strays

        wait_until(are_gone, f"the strays of {self.name} to go", timeout=180)

    def is_gone(self, sandbox_id):
        return self.client.change("GET", f"/v1/sandboxes/{sandbox_id}", 404).status_code == 404

    def await_own_end(self, sandbox_id, born):
        """Whether the server has deleted it, as is due. A full disk or a dead VM puts that off."""

        def is_decided():
            return self.is_gone(sandbox_id) or self.faults.since(born, DISK, VM, victim=sandbox_id)

        wait_until(is_decided, f"the time of {sandbox_id} to be up", timeout=120)
        has_ended = self.is_gone(sandbox_id)
        self.sweep()
        return has_ended

    def next_deed(self):
        """First those that faults have prevented so far, so that a slow host gets round to all."""
        undone = [name for name in self.DEEDS if name not in self.journal.tally]
        return self.rng.choice(undone) if undone else self.deck.draw()

    def perform(self, *arguments):
        """Its next deed. That is a method, which returns False if a fault was in the way."""
        name = self.next_deed()
        self.journal.note("begins", name)
        if getattr(self, name)(*arguments) is not False:
            self.journal.count(name)

    def check_list(self):
        listed = {one["id"] for one in self.client.listed("/v1/sandboxes")}
        tracked = {sandbox.id for sandbox in self.sandboxes}
        assert listed == tracked, f"{self.name} has {listed}, and not {tracked}"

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
                    sandbox.verify(self.rng, files=math.inf)
                    return
        raise AssertionError(f"{sandbox.id} does not come back")
