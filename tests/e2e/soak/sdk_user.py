"""A tenant that works through E2B's SDK."""

import time

from harness import wait_until
from harness.model import RUNNING, STOPPED, SUSPENDED
from harness.network.world import API
from harness.sdk import e2b_id, native_id

from .faults import DISK, NETWORK, SERVER, now
from .sdk import Sdk
from .visitor import Visitor

SECRET = "key"
HOURS = (10, 20)


class SdkUser(Visitor):
    DEEDS = ("sdk_pause", "sdk_reboot", "sdk_fork", "sdk_snapshot", "sdk_timeout", "sdk_expiry")
    DEEDS += ("sdk_input", "sdk_terminal", "sdk_watch", "sdk_network")

    def __init__(self, name, stage):
        super().__init__(name, stage)
        self.sdk = Sdk(stage, self.client.api.key)

    def make(self, *arguments):
        return native_id(self.sdk.create(*arguments or ["base"]))

    def end(self, sandbox):
        return self.sdk.kill(e2b_id(sandbox.id))

    def run(self, sandbox, command):
        return self.sdk.run(e2b_id(sandbox.id), command)

    def write_file(self, sandbox, path, text):
        self.sdk.write_file(e2b_id(sandbox.id), path, text)

    def read_file(self, sandbox, path):
        return self.sdk.read_file(e2b_id(sandbox.id), path)

    def with_new_word(self, call, sandbox):
        """The word of the try that was not broken off, and its outcome."""
        return self.client.persist(
            lambda: (word := self.new_word(), call(e2b_id(sandbox.id), word))
        )

    def rest(self, sandbox, mode, verb, state):
        name = e2b_id(sandbox.id)
        return (
            sandbox.act_through(lambda: self.sdk.pause(name, mode), verb)
            and sandbox.observe() == state
            and sandbox.act_through(lambda: self.sdk.connect(name), "wake")
            and sandbox.observe() == RUNNING
        )

    def sdk_pause(self, sandbox):
        return self.rest(sandbox, "full", "suspend", SUSPENDED)

    def sdk_reboot(self, sandbox):
        return self.rest(sandbox, "filesystem", "stop", STOPPED)

    def sdk_fork(self, parent):
        return self.obtain(lambda: native_id(self.sdk.fork(e2b_id(parent.id))), parent)

    def sdk_snapshot(self, source):
        def copy():
            self.sdk.snapshot(e2b_id(source.id), label := self.new_word())
            return self.make(label)

        is_copied = self.obtain(copy, source)
        self.client.persist(self.sdk.delete_snapshots)
        return is_copied

    def sdk_timeout(self, sandbox):
        name, seconds, began = e2b_id(sandbox.id), self.rng.randint(*HOURS) * 3600, time.time()
        self.client.persist(lambda: self.sdk.set_timeout(name, seconds))
        shown = self.client.persist(lambda: self.sdk.describe(name))
        assert began - 1 <= shown["end"] - seconds <= time.time() + 1, shown
        assert shown["listed"] == [name] or sandbox.is_explained(now()), shown

    def sdk_expiry(self, _):
        began = now()
        return bool(made := self.attempt(lambda: self.make("base", 1))) and self.await_own_end(
            made, began
        )

    def sdk_input(self, sandbox):
        word, outcome = self.with_new_word(self.sdk.converse, sandbox)
        assert outcome == [True, word]

    def sdk_terminal(self, sandbox):
        word, shown = self.with_new_word(self.sdk.type_in_terminal, sandbox)
        assert f"{word} 30 100" in shown

    def sdk_watch(self, sandbox):
        word, outcome = self.with_new_word(self.sdk.watch_files, sandbox)
        assert outcome == [["a"], ["b"], word]

    def sdk_network(self, sandbox):
        value, target, began = f"secret-{self.new_word()}", f"/{self.new_word()}", now()
        self.client.persist(lambda: self.sdk.inject(e2b_id(sandbox.id), SECRET, value, API))

        def is_answered():
            reply = sandbox.sh(
                'curl -fsS -m 100 "$0" 2>&1 || echo failed', f"https://{API}{target}"
            )
            assert value not in reply
            causes = (NETWORK, SERVER, DISK)
            is_explained = self.faults.since(began, *causes, victim=sandbox.id)
            assert is_explained or not reply.endswith("failed\n"), reply
            return not reply.endswith("failed\n")

        wait_until(is_answered, f"{API} to answer {sandbox.id}", timeout=90)
        arrived = [one for one in self.stage.world.allowed.requests if one.target == target]
        assert {request.headers["authorization"] for request in arrived} == {value}

    def finish(self):
        super().finish()
        self.sdk.destroy_secret(SECRET)
