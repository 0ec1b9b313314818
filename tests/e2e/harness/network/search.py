"""Looks for bytes in files and in processes. Each function returns those that it found."""

import os
import re
from contextlib import suppress
from pathlib import Path

PAGE = os.sysconf("SC_PAGE_SIZE")
STEP = 1 << 22
# In the last byte of each of pagemap's entries, the two top bits mean present and swapped.
IN_USE = re.compile(rb"[\x40-\xff]+")


def in_range(fd, start, end, needles):
    overlap = max(map(len, needles))
    pieces = (os.pread(fd, min(STEP + overlap, end - at), at) for at in range(start, end, STEP))
    return {needle for piece in pieces for needle in needles if needle in piece}


def in_files(paths, *needles):
    found = set()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            fd, end = file.fileno(), 0
            while (start := next_data(fd, end)) is not None:
                end = os.lseek(fd, start, os.SEEK_HOLE)
                found |= in_range(fd, start, end, needles)
    return found


def next_data(fd, offset):
    with suppress(OSError):
        return os.lseek(fd, offset, os.SEEK_DATA)
    return None


def in_memory(pid, *needles):
    """Reads each writable page that the process has touched. A VMM's include its guest's."""
    found = set()
    with open(f"/proc/{pid}/mem", "rb") as memory, open(f"/proc/{pid}/pagemap", "rb") as pagemap:
        maps = Path(f"/proc/{pid}/maps").read_text()
        for bounds in re.findall(r"(?m)^(\w+)-(\w+) rw(?!.*anon_inode)", maps):
            start, end = (int(bound, 16) for bound in bounds)
            if end - start > 1 << 33:  # AddressSanitizer's shadow
                continue
            entries = os.pread(pagemap.fileno(), (end - start) // PAGE * 8, start // PAGE * 8)
            for run in IN_USE.finditer(entries[7::8]):
                first, last = (start + page * PAGE for page in run.span())
                found |= in_range(memory.fileno(), first, last, needles)
    return found
