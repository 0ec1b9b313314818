"""Python programs that take all that a guest has."""

FORK_BOMB = """
import os
while True:
    try:
        if os.fork() == 0:
            os.setpgid(0, 0)
    except BlockingIOError:
        os.write(1, b"full")
        os.close(1)
        os.open("/dev/null", os.O_WRONLY)
"""
# In a guest of 512 MiB no step ends near the limit, where it would crawl instead of being killed.
MEMORY_HOG = """
import mmap
held = []
while True:
    held.append(mmap.mmap(-1, 2**26, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
"""
