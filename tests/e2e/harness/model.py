"""The state table, written a second time, and what each action does to a sandbox's marks."""

from dataclasses import dataclass, field

from . import marks, stored

STATES = RUNNING, PAUSED, SUSPENDED, STOPPED, FAILED = (
    "running",
    "paused",
    "suspended",
    "stopped",
    "failed",
)
HAS_MEMORY = (RUNNING, PAUSED, SUSPENDED)

# From the states that allow each action, to those that it leaves.
TABLE = {
    "pause": dict.fromkeys((RUNNING, PAUSED), PAUSED),
    "resume": dict.fromkeys((RUNNING, PAUSED), RUNNING),
    "suspend": dict.fromkeys(HAS_MEMORY, SUSPENDED),
    "restore": dict.fromkeys((RUNNING, SUSPENDED), RUNNING),
    "wake": dict.fromkeys((*HAS_MEMORY, STOPPED), RUNNING),
    "stop": dict.fromkeys((*HAS_MEMORY, STOPPED), STOPPED),
    "kill": dict.fromkeys((*HAS_MEMORY, STOPPED), STOPPED),
    "start": dict.fromkeys((RUNNING, STOPPED, FAILED), RUNNING),
    "checkpoint": {state: state for state in HAS_MEMORY},
    "fork": {state: state for state in HAS_MEMORY},
    "rollback": dict.fromkeys(STATES, SUSPENDED),
    "delete": dict.fromkeys((*STATES, "deleted"), "deleted"),
}


@dataclass
class Model:
    state: str = RUNNING
    memory: str | None = None
    disk: str | None = None
    checkpoints: list = field(default_factory=list)  # of (name, memory, disk), oldest first

    def mark(self, sandbox, word):
        marks.write(sandbox, word)
        self.memory = self.disk = word

    def child(self):
        return Model(RUNNING, self.memory, self.disk)

    def apply(self, verb, body):
        """The code that the action must fail with, or None."""
        if self.state not in TABLE[verb]:
            return "conflict"
        if verb == "rollback":
            named = [past for name, *past in self.checkpoints if name == body["snapshot_name"]]
            if not named:
                return "not_found"
            self.memory, self.disk = named[-1]
        if verb == "checkpoint":
            self.checkpoints.append((body["name"], self.memory, self.disk))
        self.state = RUNNING if body.get("auto_restart") else TABLE[verb][self.state]
        if self.state == STOPPED:
            self.memory = None
        return None

    def check(self, server, sandbox):
        """Compares all that can be seen without changing the sandbox's state."""
        if self.state == "deleted":
            assert server.api.get(sandbox.path).status_code == 404
            return
        assert sandbox.state == self.state
        listed = server.api.pages(f"{sandbox.path}/snapshots")
        assert [one["label"] for one in reversed(listed)] == [one[0] for one in self.checkpoints]
        if self.state == RUNNING:
            assert marks.read(sandbox) == (self.memory, self.disk)
        if self.state == STOPPED:
            assert stored.read_stopped(server, sandbox, marks.ON_DISK).strip() == self.disk

    def check_woken(self, server, sandbox):
        """The same, and then the memory of one that is paused or suspended."""
        self.check(server, sandbox)
        if self.state in (PAUSED, SUSPENDED):
            sandbox.act("wake")
            self.apply("wake", {})
            self.check(server, sandbox)
