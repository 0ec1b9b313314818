"""A client that repeats a request, under the same key, while a fault explains the failure."""

import uuid
from contextlib import contextmanager

import httpx

from harness import Sandbox, deadline, sse, wait_until
from harness.api import PREFER_WAIT
from harness.session import Session

from .faults import DISK, SERVER, now

HANG_SECONDS = 120


class Setback(Exception):
    """A request was refused, or broken off."""


def new_key():
    return {"Idempotency-Key": str(uuid.uuid4())}


def granted(response, *also):
    if not response.is_success and response.status_code not in also:
        request = response.request
        raise Setback(f"{request.method} {request.url}: {response.status_code} {response.read()}")
    return response


@contextmanager
def as_setbacks(*kinds):
    """For a library that reports a refusal and a hang alike. No fault explains the second."""
    began = now()
    try:
        yield
    except kinds as problem:
        assert now() - began < deadline(HANG_SECONDS), f"it hung until {problem!r}"
        raise Setback(repr(problem)) from problem


class Client:
    def __init__(self, api, faults, journal):
        self.api = api
        self.faults = faults
        self.journal = journal

    def persist(self, attempt, despite=(SERVER, DISK)):
        while True:
            began = now()
            try:
                return attempt()
            except httpx.TimeoutException:
                raise  # no fault explains a hang
            except (httpx.TransportError, Setback) as setback:
                if not self.faults.since(began, *despite):
                    raise Setback(repr(setback)) from setback
                self.journal.count("repeated request", repr(setback))
                self.faults.outwait(*despite)

    def read(self, path, /, **query):
        """A full disk is no reason to refuse this."""
        return self.persist(lambda: granted(self.api.get(path, params=query)), despite=(SERVER,))

    def listed(self, path):
        return self.read(path, limit=1000).json()["data"]

    def change(self, method, path, *also, **options):
        """`also` are statuses that will do, such as the 404 of a repeated DELETE."""
        key = new_key()
        return self.persist(
            lambda: granted(self.api.request(method, path, headers=key, **options), *also)
        )

    def operate(self, method, path, body=None):
        """The operation, once it has ended in any way."""
        headers, began, ids = new_key() | PREFER_WAIT, now(), set()

        def ask():
            reply = granted(self.api.request(method, path, json=body, headers=headers)).json()
            ids.add(reply["operation_id"])
            assert len(ids) == 1, f"one key has led to {ids}"
            return reply.get("operation")

        operation = wait_until(lambda: self.persist(ask), f"{method} {path}", timeout=300)
        if operation["state"] != "succeeded" and self.faults.since(began, DISK):
            # An end that found no room in the database is not final until there is room.
            self.faults.outwait(DISK)
            operation = wait_until(lambda: self.persist(ask), f"{method} {path}", timeout=300)
        return operation


class Command:
    """It must run once, and none of its output be lost, however often the server goes away."""

    def __init__(self, client, sandbox_id, argv, *, floods=False, **fields):
        self.client = client
        self.sandbox = Sandbox(client.api, sandbox_id)
        self.request = {"json": {"command": argv, "timeout": "10m", **fields}, "headers": new_key()}
        self.floods = floods  # then it outruns the guest's journal, and its output is dropped
        self.session = None
        self.cursor = {}
        self.output = bytearray()
        self.printed = 0

    def until(self, kind):
        """The next frame of this type."""
        return self.client.persist(lambda: self._attach(kind))

    def text(self):
        """All that it prints. It must succeed."""
        if (ending := self.until("process_exited"))["exit_code"] != 0:
            raise Setback(f"{ending}: {self.output[-1000:]}")
        return self.output.decode(errors="replace")

    def _attach(self, kind):
        api = self.client.api
        reply = granted(api.post(f"{self.sandbox.path}/commands", **self.request)).json()
        earlier, self.session = self.session, Session(self.sandbox, reply)
        assert not earlier or earlier.id == self.session.id, "one key has led to two sessions"

        headers = self.session.authorization | self.cursor
        with api.stream("GET", self.session.events_path, headers=headers) as response:
            for event in sse.events(granted(response)):
                assert self.floods or event.type != "resync_required", event.data
                if event.type == kind:
                    return event.json
                if event.type in ("error", "closed"):
                    raise Setback(f"{self.session.id}: {event.data}")
                if event.type in ("stdout", "stderr"):
                    self.cursor = {"Last-Event-ID": event.id}
                    self.printed += len(event.payload)
                    self.output += b"" if self.floods else event.payload
        raise Setback(f"{self.session.id}: the stream has ended")
