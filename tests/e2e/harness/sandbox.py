"""One sandbox, seen through the native API."""

from contextlib import contextmanager
from dataclasses import dataclass

from . import sse
from .api import PREFER_WAIT, expect


@dataclass
class Result:
    stdout: bytes
    stderr: bytes
    exit_code: int
    status: str  # exited, signaled, timed_out or unknown

    @classmethod
    def collect(cls, events):
        """Reads a command's events to their end."""
        output = {"stdout": bytearray(), "stderr": bytearray()}
        ending = None
        for event in events:
            assert event.type not in ("error", "resync_required"), event.data
            if event.type in output:
                output[event.type] += event.payload
            elif event.type == "process_exited":
                ending = event.json
        assert ending, f"the stream ended before the process did: {output}"
        return cls(*map(bytes, output.values()), ending["exit_code"], ending["status"])


class Sandbox:
    """Deletes itself at the end of a `with` block."""

    def __init__(self, api, sandbox_id):
        self.api = api
        self.id = sandbox_id
        self.path = f"/v1/sandboxes/{sandbox_id}"

    @classmethod
    def create(cls, api, **fields):
        """A running sandbox. `fields` are those of the create request."""
        operation = api.operate("POST", "/v1/sandboxes", json={"template": "base", **fields})
        return cls(api, operation["target_id"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.delete_if_there()

    def get(self):
        return expect(self.api.get(self.path))

    def set_policy(self, policy):
        """None takes the network away."""
        change = (
            {"mode": "set", "policy": policy} if policy else {"mode": "inherit_template_default"}
        )
        self.api.operate("PATCH", self.path, json={"network_policy": change})

    @property
    def state(self):
        return self.get()["state"]

    def act(self, verb, **body):
        """The operation of an action such as "suspend", once it has succeeded."""
        return self.api.operate("POST", f"{self.path}:{verb}", json=body or None)

    def attempt(self, verb, **body):
        """The same, however it ended."""
        response = self.api.post(f"{self.path}:{verb}", json=body or None, headers=PREFER_WAIT)
        return self.api.finished(expect(response, 202)["operation_id"])

    def checkpoint(self, **body):
        """The id of the new snapshot."""
        return self.act("checkpoint", **body)["result"]["controller_response"]["snapshot_id"]

    def fork(self, count):
        results = self.act("fork", count=count)["result"]["results"]
        return [Sandbox(self.api, result["sandbox_id"]) for result in results]

    def delete(self):
        return self.api.operate("DELETE", self.path)

    def delete_if_there(self):
        response = self.api.delete(self.path, headers=PREFER_WAIT)
        if response.status_code != 404:
            self.api.succeeded(response)

    @contextmanager
    def stream(self, argv, **fields):
        """Starts a command and gives its events. `fields` are cwd, env, user, timeout and so on."""
        with self.api.stream(
            "POST",
            f"{self.path}/commands",
            json={"command": argv, **fields},
            headers={"Accept": "text/event-stream"},
        ) as response:
            yield sse.events(response)

    def run(self, argv, **fields):
        """Runs a command to its end, however it ends."""
        with self.stream(argv, **fields) as events:
            return Result.collect(events)

    def output(self, argv, **fields):
        """The text that a command prints, without its last newline. The command must succeed."""
        result = self.run(argv, **fields)
        assert result.exit_code == 0, f"{argv}: {result}"
        return result.stdout.decode().removesuffix("\n")

    def sh(self, script, **fields):
        """Like `output`, for a shell script that stops at its first failure."""
        return self.output(["sh", "-ec", script], **fields)


def delete_all(api):
    for listed in api.pages("/v1/sandboxes"):
        Sandbox(api, listed["id"]).delete_if_there()
