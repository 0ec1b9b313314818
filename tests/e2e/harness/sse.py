"""Reads server-sent events."""

import base64
import json
from dataclasses import dataclass
from functools import cached_property

from . import contract


@dataclass
class Event:
    type: str
    data: str
    id: str | None  # this event's own, not one inherited from an earlier event

    @cached_property
    def json(self):
        return json.loads(self.data)

    @property
    def payload(self):
        """The bytes of a `stdout` or `stderr` frame."""
        return base64.b64decode(self.json["data_base64"], validate=True)


def parse(lines):
    """Yields each event as soon as it is complete."""
    fields, data = {}, []
    for line in lines:
        name, _, value = line.partition(":")
        if name == "data":
            data.append(value.removeprefix(" "))
        elif name:
            fields[name] = value.removeprefix(" ")
        elif not line:
            if data:
                yield Event(fields.get("event", "message"), "\n".join(data), fields.get("id"))
            fields, data = {}, []
    assert not fields and not data, "the stream ended inside an event"


def checked(stream):
    """Holds the first event of each type against the OpenAPI document."""
    seen = set()
    for event in stream:
        if event.type not in seen:
            seen.add(event.type)
            contract.check_frame(event.json)
        yield event


def events(response):
    """The events of a streamed httpx response."""
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        raise AssertionError(f"no event stream, but {response.status_code} {response.read()!r}")
    return checked(parse(response.iter_lines()))
