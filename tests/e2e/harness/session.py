"""One session of a sandbox, and the two ways to attach to it."""

import base64
import json
from contextlib import contextmanager

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from . import sse
from .api import expect
from .sandbox import Result
from .wait import deadline, wait_until


class Socket:
    """The client's end of a session's WebSocket. Output gathers in `stdout` and `stderr`."""

    def __init__(self, connection):
        self.connection = connection
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.last_seq = 0

    def send(self, kind, **members):
        self.connection.send(json.dumps({"type": kind, **members}))

    def write(self, data, seq=0):
        self.send("input", seq=seq, data_base64=base64.b64encode(data).decode())

    def receive(self):
        frame = json.loads(self.connection.recv(deadline()))
        if frame["type"] in ("stdout", "stderr"):
            getattr(self, frame["type"]).extend(base64.b64decode(frame["data_base64"]))
            self.last_seq = frame["seq"]
        return frame

    def until(self, kind):
        """The next frame of this type. An error on the way fails the test."""
        while (frame := self.receive())["type"] != kind:
            assert frame["type"] not in ("error", "resync_required"), frame
        return frame

    def until_output(self, text):
        while text not in self.stdout:
            self.until("stdout")

    def result(self):
        ending = self.until("process_exited")
        return Result(bytes(self.stdout), bytes(self.stderr), ending["exit_code"], ending["status"])

    def rest(self):
        """The frames up to the close, other than output."""
        frames = []
        try:
            while True:
                frames.append(self.receive())
        except ConnectionClosed:
            return [frame for frame in frames if frame["type"] not in ("stdout", "stderr")]


class Session:
    def __init__(self, sandbox, reply):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.reply = reply
        self.id = reply.get("session_id") or reply["id"]
        self.token = reply["attach"]["token"]
        self.path = f"{sandbox.path}/sessions/{self.id}"
        self.process_path = f"{sandbox.path}/processes/{self.id}"
        self.events_path = f"/v1/sessions/{self.id}/events"

    @classmethod
    def create(cls, sandbox, argv=None, route="commands", headers=None, **fields):
        """A session whose command has not started. `fields` are those of the request."""
        body = {"command": argv, **fields}
        response = sandbox.api.post(f"{sandbox.path}/{route}", json=body, headers=headers)
        return cls(sandbox, expect(response, 201))

    @property
    def authorization(self):
        return {"Authorization": f"Bearer {self.token}"}

    def get(self):
        return expect(self.api.get(self.path))

    def renew(self):
        self.token = expect(self.api.post(f"{self.path}:renew"))["attach"]["token"]

    def wait_detached(self):
        wait_until(lambda: self.get()["state"] != "open", "the server to notice a client leave")

    def wait_exited(self):
        """The process, once it has ended."""

        def poll():
            process = expect(self.api.get(self.process_path))
            return process if "state" in process else None

        return wait_until(poll, f"the end of {self.id}")

    @contextmanager
    def events(self, after=None):
        cursor = {} if after is None else {"Last-Event-ID": str(after)}
        with self.api.stream("GET", self.events_path, headers=self.authorization | cursor) as reply:
            yield sse.events(reply)

    def all_events(self, after=None):
        with self.events(after) as events:
            return list(events)

    def start(self):
        """Starts the command and leaves it running."""
        with self.events() as events:
            assert [next(events).type, next(events).type] == ["attached", "process_started"]
        self.wait_detached()
        return self

    @contextmanager
    def socket(self, headers=None, **options):
        """A WebSocket. Unless `headers` is given, the token goes in Authorization."""
        url = self.api.base_url.copy_with(scheme="ws", path=self.reply["attach"]["url"])
        with connect(
            str(url),
            additional_headers=self.authorization if headers is None else headers,
            open_timeout=deadline(),
            close_timeout=1,
            ping_interval=None,
            proxy=None,
            **options,
        ) as connection:
            yield Socket(connection)
