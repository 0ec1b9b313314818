"""A tenant that leaves its sandbox to idle rules and rolling checkpoints."""

from harness import wait_until
from harness.model import PAUSED, RUNNING, SUSPENDED

from .faults import DISK, VM, now
from .tenant import Tenant
from .tracked import cause_of

ROLLING = {"interval": "2s", "keep": 2}


def rules(action, at):
    policy = {
        "wake": {"on": ["access"]},
        "condition_sets": {"access_idle": {"kind": "inactivity", "activity_source": "access"}},
        "stages": [{"condition_set": "access_idle", "at": at, "action": action}],
    }
    return {"auto_lifecycle": {"mode": "set", "policy": policy}}


class Idler(Tenant):
    DEEDS = ("idle_suspend", "idle_pause", "idle_delete", "rolling_checkpoints")

    def step(self):
        self.in_only_sandbox(self.perform, idle_timeout="1h")
        self.stage.ended.wait(self.rng.uniform(0, 10))

    def operate(self, sandbox, method, suffix="", body=None):
        """Until it has succeeded."""
        began = now()
        operation = self.client.operate(method, sandbox.path + suffix, body)
        if operation["state"] != "succeeded":
            assert self.faults.since(began, DISK), cause_of(operation)
            self.operate(sandbox, method, suffix, body)

    def await_server(self, sandbox, condition, what):
        """After a failure the server may take minutes to try again."""
        began = now()

        def is_decided():
            is_dead = self.faults.since(sandbox.unharmed_at, VM, victim=sandbox.id)
            return condition() or is_dead or self.faults.since(began, DISK)

        wait_until(is_decided, f"{what} of {sandbox.id}", timeout=120)

    def doze(self, sandbox, verb, state):
        """It must come to rest by itself, and a command must wake it."""
        sandbox.may_have(verb)
        self.await_server(
            sandbox, lambda: self.client.read(sandbox.path).json()["state"] == state, f"a {verb}"
        )
        self.operate(sandbox, "PATCH", body=rules("suspend", "1h"))
        sandbox.settle()
        if sandbox.observe() != state:
            return False
        sandbox.may_have("wake")
        sandbox.verify(self.rng)
        return sandbox.observe() == RUNNING

    def idle_suspend(self, sandbox):
        self.client.change("POST", f"{sandbox.path}:set_timeout", json={"timeout": "1s"})
        return self.doze(sandbox, "suspend", SUSPENDED)

    def idle_pause(self, sandbox):
        self.operate(sandbox, "PATCH", body=rules("pause", "1s"))
        return self.doze(sandbox, "pause", PAUSED)

    def idle_delete(self, _):
        began, body = now(), {"template": "base", "idle_timeout": "1s", "idle_action": "delete"}
        made = self.client.operate("POST", "/v1/sandboxes", body)["target_id"]
        return self.await_own_end(made, began)

    def rolling_checkpoints(self, sandbox):
        """Nothing is written while they are taken, so each must hold the present."""
        for old in sandbox.checkpoints:
            sandbox.delete_checkpoint(old)
        seen = set()

        def one_is_replaced():
            seen.update(sandbox.snapshot_ids())
            return len(seen) > ROLLING["keep"]

        self.operate(sandbox, "POST", ":enable_snapshots", ROLLING)
        self.await_server(sandbox, one_is_replaced, "rolling checkpoints")
        self.operate(sandbox, "POST", ":disable_snapshots")
        sandbox.settle()
        for name in (kept := list(sandbox.snapshot_ids())):
            for model in sandbox.models:
                model.apply("checkpoint", {"name": name})
        if not kept:
            return False
        sandbox.write(self.new_word())
        is_back = sandbox.act("rollback", snapshot_name=kept[-1], auto_restart=True)
        return bool(is_back) and len(seen) > len(kept)
