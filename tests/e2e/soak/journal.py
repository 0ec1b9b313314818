"""What everybody did, in order, for whoever has to explain a failure."""

import threading
from collections import Counter
from datetime import UTC, datetime


class Journal:
    """Its times are those of the server's log."""

    def __init__(self, file):
        self.tally = Counter()
        self._file = file
        self._lock = threading.Lock()

    def note(self, *words):
        with self._lock:
            time = datetime.now(UTC).isoformat(timespec="milliseconds")
            print(time, threading.current_thread().name, *words, file=self._file, flush=True)

    def count(self, deed, *words):
        """For something that has been done to its end."""
        self.note(deed, *words)
        with self._lock:
            self.tally[deed] += 1
