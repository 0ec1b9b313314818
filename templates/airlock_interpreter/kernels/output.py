"""Carries a kernel's output to its client, including what is written straight to a descriptor."""

import codecs
import os
import select
import sys
import threading
from typing import Any

import zmq
from ipykernel.iostream import OutStream

# No pipe holds more, unless root has raised the limit.
PIPE_MAX = 1 << 20


class Stream(OutStream):
    """ipykernel's own capture garbles a split character, and lets output trail its cell."""

    def __init__(self, session: Any, publisher: Any, name: str, **options: Any) -> None:
        super().__init__(session, publisher, name, **{**options, "watchfd": False})
        # A slow client holds the kernel back, where ZeroMQ would drop messages.
        publisher.schedule(lambda: publisher.socket.setsockopt(zmq.XPUB_NODROP, 1))

        self.descriptor = 1 if name == "stdout" else 2
        self.buffer = os.fdopen(self.descriptor, "wb", buffering=0, closefd=False)
        self.pipe, writer = os.pipe()
        os.dup2(writer, self.descriptor)
        os.close(writer)
        os.set_blocking(self.pipe, False)
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.reading = threading.Lock()
        threading.Thread(target=self.follow, daemon=True).start()

    def fileno(self) -> int:
        return self.descriptor

    def relay(self) -> bool:
        """Returns whether more may come."""
        with self.reading:
            try:
                data = os.read(self.pipe, PIPE_MAX)
            except BlockingIOError:
                return True
            if text := self.decoder.decode(data):
                self.write(text)
            return bool(data)

    def follow(self) -> None:
        while self.relay():
            self.flush()
            select.select([self.pipe], [], [])


def streams() -> list[Stream]:
    return [stream for stream in (sys.stdout, sys.stderr) if isinstance(stream, Stream)]


def drain() -> None:
    for stream in streams():
        stream.relay()
        stream.flush()
