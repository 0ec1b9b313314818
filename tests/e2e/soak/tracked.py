"""One sandbox, and all that it may be after what was acknowledged and what was done to it.

A kill can strike at any moment, so there is a list of models. Faults add to it, observations strike
from it, and if it runs empty then something was lost. A model's `memory` and `disk` are the text of
two files, to which each write adds a word.
"""

import random
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace

from harness import marks, wait_until
from harness.model import FAILED, HAS_MEMORY, PAUSED, RUNNING, STATES, STOPPED, Model

from .client import Command, Setback
from .faults import DISK, NETWORK, SERVER, VM, now

HOME = "/home/user"
FILE_SIZE_MAX = 1 << 20
APPEND = f"""
cd {HOME}
sync "$0" .
printf '%s ' "$0" | tee -a {marks.IN_MEMORY} >>{marks.ON_DISK}
sync {marks.ON_DISK} .
"""
HAS_DISK_ERRORS = "dmesg | grep -c 'I/O error' || true"
READ = f"for mark in {marks.IN_MEMORY} {marks.ON_DISK}; do ! test -e $mark || cat $mark; echo; done"


def cause_of(operation):
    return (operation["terminal_error"] or {}).get("message", "")


class Tracked:
    """`born` is when the first of its ancestors was asked for."""

    def __init__(self, client, sandbox_id, models, born):
        self.client, self.faults, self.journal = client, client.faults, client.journal
        self.id = sandbox_id
        self.path = f"/v1/sandboxes/{sandbox_id}"
        self.models = models
        self.born = born
        self.booted = born  # its guest can have seen writes fail only since then
        self.unharmed_at = 0  # no kill before then can still show
        self.connected_at = 0  # the same for its network
        self.is_torn = False  # a write was not acknowledged, so it may be on the disk or not
        self.allowed_host = None
        self.metadata = {}
        self.has_public_port = False

    def _allow_for_kills(self):
        is_hit = self.faults.since(self.unharmed_at, VM, victim=self.id)
        for model in list(self.models):
            is_lost = model.state == FAILED or (is_hit and model.state in (RUNNING, PAUSED))
            # It is stopped if no server saw it die.
            for state in (FAILED, STOPPED) if is_lost else ():
                if (dead := replace(deepcopy(model), state=state, memory=None)) not in self.models:
                    self.models.append(dead)

    def _narrow(self, fits, seen):
        fitting = list(filter(fits, self.models))
        assert fitting, f"{self.id} shows {seen!r}, but can only be one of {self.models}"
        self.models = fitting

    def observe(self):
        """Its state, once all that the server says of it is checked."""

        def at_rest():
            shown = self.client.read(self.path).json()
            return shown if shown["state"] in STATES else None

        began = now()
        shown = wait_until(at_rest, f"{self.id} to come to rest")
        self._allow_for_kills()
        self._narrow(lambda model: model.state == shown["state"], shown)
        if shown["state"] not in (RUNNING, PAUSED):
            self.unharmed_at = began
        assert shown["metadata"] == self.metadata, shown
        names = list(self.snapshot_ids())
        self._narrow(lambda model: [name for name, *_ in model.checkpoints] == names, names)
        return shown["state"]

    def snapshot_ids(self):
        """By name, oldest first. One that has no name goes by its id."""
        listed = self.client.listed(f"{self.path}/snapshots")
        ids = {one["label"] or one["id"]: one["id"] for one in reversed(listed)}
        assert len(ids) == len(listed), f"a checkpoint was taken twice: {listed}"
        return ids

    @property
    def checkpoints(self):
        return [name for name, *_ in self.models[0].checkpoints]

    def delete_checkpoint(self, name):
        within = random.Random(name).choice(["/v1", self.path])
        self.client.change("DELETE", f"{within}/snapshots/{self.snapshot_ids()[name]}", 404)
        for model in self.models:
            model.checkpoints = [one for one in model.checkpoints if one[0] != name]

    def is_explained(self, began):
        """Whether an operation that began then may have failed."""
        return self.faults.since(began, DISK) or self.faults.since(
            self.unharmed_at, VM, NETWORK, victim=self.id
        )

    def _after(self, verb, body):
        return [model for model in deepcopy(self.models) if model.apply(verb, body) is None]

    def children(self):
        """All that a copy of it may be."""
        return [model.child() for model in self.models if model.state in HAS_MEMORY]

    def clones(self, name):
        """The same, for a copy of that checkpoint."""
        checkpoints = [one for model in self.models for one in model.checkpoints]
        return [Model(RUNNING, *past) for label, *past in checkpoints if label == name]

    def may_have(self, verb, **body):
        self.models += [model for model in self._after(verb, body) if model not in self.models]

    def settle(self):
        """Waits until whatever is queued has ended for good. That takes its network away.

        A change of policy waits for its turn, and leaves every state as it is.
        """
        self.faults.outwait(SERVER, DISK)
        none = {"mode": "inherit_template_default"}
        self.client.operate("PATCH", self.path, {"network_policy": none})

    def act(self, verb, **body):
        """For an action that its last seen state allows. Gives the result, or None if it failed."""
        began = now()
        operation = self.client.operate("POST", f"{self.path}:{verb}", body or None)
        self._allow_for_kills()
        if verb == "rollback":
            self.booted = self.born

        if operation["state"] != "succeeded":
            self.journal.count("failed operation", self.id, verb, cause_of(operation))
            lost_a_child = verb == "fork" and self.faults.since(began, SERVER, VM, NETWORK)
            assert lost_a_child or self.is_explained(began), operation
            if verb == "rollback":  # it may be only the wake that failed
                self.may_have(verb, **body | {"auto_restart": False})
            return None
        self.journal.count(verb, self.id, body)
        self._acknowledged(verb, body, began)
        return operation["result"]

    def act_through(self, call, verb, **body):
        """Whether it was acknowledged. The call has no key, so it cannot be asked for again."""
        began = now()
        if verb == "rollback":
            self.booted = self.born
        try:
            call()
        except Setback as setback:
            self.journal.count("failed call", self.id, verb, setback)
            assert self.faults.since(began, SERVER) or self.is_explained(began), setback
            self.settle()
            self._allow_for_kills()
            self.may_have(verb, **body)
            if verb == "rollback":
                self.may_have(verb, **body | {"auto_restart": False})
            return False
        self.journal.note(verb, self.id, body)
        self._allow_for_kills()
        self._acknowledged(verb, body, began)
        return True

    def _acknowledged(self, verb, body, began):
        if all(model.state in (STOPPED, FAILED) for model in self.models) and verb != "rollback":
            self.booted = began
        self.models, before = self._after(verb, body), self.models
        assert self.models, f"a {verb} of {self.id} cannot follow any of {before}"
        self.is_torn &= verb != "rollback"

    @contextmanager
    def in_guest(self):
        """A setback ends the block. The VM must be dead then, or its disk have failed it."""
        try:
            yield
        except Setback as setback:
            self.journal.count("setback in a guest", self.id, setback)
            if self.faults.since(self.booted, DISK) and self._has_disk_errors():
                self.act("kill")  # its file system may be read-only until the next boot
            elif self.faults.since(self.unharmed_at, VM, victim=self.id):
                wait_until(lambda: self.observe() != RUNNING, f"{self.id} to be found dead")
            else:
                raise

    def _has_disk_errors(self):
        argv = ["sh", "-c", HAS_DISK_ERRORS]
        try:
            return Command(self.client, self.id, argv, user="root", cwd="/").text() != "0\n"
        except Setback as setback:
            self.journal.note("cannot ask for disk errors", self.id, setback)
            return False

    def sh(self, script, *arguments):
        return Command(self.client, self.id, ["sh", "-ec", script, *arguments]).text()

    def upload(self, path, content):
        self.client.change("PUT", f"{self.path}/files?path={path}", content=content)

    def download(self, path):
        return self.client.read(f"{self.path}/files", path=path).content

    def append(self, word):
        self.sh(APPEND, word)

    def content_of(self, word):
        rng = random.Random(word)
        return rng.randbytes(rng.randrange(FILE_SIZE_MAX))

    def write(self, word):
        """Uploads a file of that name, and adds the word to both marks."""
        self.upload(f"{HOME}/{word}", self.content_of(word))
        self.is_torn = True
        self.append(word)
        self.is_torn = False
        for model in self.models:
            model.memory = f"{model.memory or ''}{word} "
            model.disk = f"{model.disk or ''}{word} "

    def verify(self, rng, files=1):
        """Compares a running sandbox's marks, and some of its files. Gives the words in memory."""
        began = now()
        memory, disk, _ = self.sh(READ).split("\n")

        def fits(model):
            kept = disk[: len(model.disk or "")] if self.is_torn else disk
            return (model.state, model.memory or "", model.disk or "") == (RUNNING, memory, kept)

        self._narrow(fits, (memory, disk))
        self.models = [replace(self.models[0], disk=disk)]
        self.unharmed_at, self.is_torn = began, False

        words = disk.replace("\0", " ").split()
        for word in rng.sample(words, min(files, len(words))):
            is_whole = self.download(f"{HOME}/{word}") == self.content_of(word)
            assert is_whole, f"{word} of {self.id} has changed"
        self.journal.count("verify", self.id)
        return memory.split()
