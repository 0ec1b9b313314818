"""A tenant that comes through E2B's API or MCP, and checks by the native API what became of it.

Those calls have no idempotency keys. One that is broken off may have taken effect or not.
"""

import random
import shlex

from harness import marks, wait_until
from harness.model import RUNNING, Model

from .client import Setback
from .faults import DISK, SERVER, now
from .tenant import Tenant
from .tracked import HOME, Tracked

SANDBOXES_MAX = 2
DEEDS_PER_WRITE = 3
TEXT_SIZE_MAX = 30_000  # within one page of MCP's read_file
# It may be run again while an earlier try still runs. Linux reports a failed flush only once,
# perhaps to that try, so each writes the files anew before it flushes them.
APPEND_ONCE = f"""
cd {HOME}
exec 9>/dev/shm/lock
flock 9
flush() {{ dd if="$1" of="$1" bs=1M conv=notrunc,fsync status=none; }}
flush "$0"
for mark in {marks.IN_MEMORY} {marks.ON_DISK}; do
    grep -qs "$0" $mark || printf '%s ' "$0" >>$mark
done
flush {marks.ON_DISK}
sync .
"""


class Visited(Tracked):
    """Its commands and files go through its tenant's `run`, `write_file` and `read_file`."""

    def __init__(self, visitor, *arguments):
        super().__init__(*arguments)
        self.visitor = visitor

    def sh(self, script, *arguments):
        command = shlex.join(["sh", "-ec", script, *arguments])
        return self.client.persist(lambda: self.visitor.run(self, command))

    def upload(self, path, content):
        self.client.persist(lambda: self.visitor.write_file(self, path, content))

    def download(self, path):
        return self.client.persist(lambda: self.visitor.read_file(self, path))

    def append(self, word):
        self.sh(APPEND_ONCE, word)

    def content_of(self, word):
        rng = random.Random(word)
        return rng.randbytes(rng.randrange(1, TEXT_SIZE_MAX // 2)).hex()


class Visitor(Tenant):
    """Its deeds are given a running sandbox. `make` and `end` create and delete one."""

    def tracker(self, *arguments):
        return Visited(self, *arguments)

    def step(self):
        self.check_list()
        if not self.sandboxes:
            self.obtain(self.make)
        elif len(self.sandboxes) >= SANDBOXES_MAX:
            self.discard(self.sandboxes[0])
        elif self.revive(sandbox := self.sandboxes[0]):
            with sandbox.in_guest():
                sandbox.verify(self.rng)
                sandbox.write(self.new_word())
                for _ in range(DEEDS_PER_WRITE):
                    self.perform(sandbox)
                    if len(self.sandboxes) > 1 or sandbox.observe() != RUNNING:
                        break

    def attempt(self, call, parent=None):
        """The id of the new sandbox that the call gives, or None if a fault has prevented it."""
        began = now()
        try:
            return call()
        except Setback as setback:
            self.journal.count("failed call", "for a sandbox", setback)
            assert (
                self.faults.since(began, SERVER, DISK)
                or self.faults.hit_a_stranger(began)
                or (parent and parent.is_explained(began))
            ), setback
            if parent:
                parent.settle()
            self.sweep()
            return None

    def obtain(self, call, parent=None):
        """Whether it now tracks one more sandbox, which is a copy of any `parent`."""
        began = now()
        if not (made := self.attempt(call, parent)):
            return False
        models, born = (parent.children(), parent.born) if parent else ([Model()], began)
        sandbox = self.track(made, models, born)
        sandbox.metadata = self.client.read(sandbox.path).json()["metadata"]
        self.journal.count("create", made)
        return True

    def discard(self, sandbox):
        self.sandboxes.remove(sandbox)
        if self.client.persist(lambda: self.end(sandbox)):
            wait_until(lambda: self.is_gone(sandbox.id), f"{sandbox.id} to go")
            self.journal.count("delete", sandbox.id)
        else:  # an earlier try has done it, or the sandbox has failed
            self.sweep()
