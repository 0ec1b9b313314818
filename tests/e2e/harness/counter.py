"""A process that holds a number only in its memory, behind a listening socket."""

from .wait import wait_until

PORT = 7070
PROGRAM = f"""
import os, socket
server = socket.create_server(("127.0.0.1", {PORT}))
count = 0
while True:
    with server.accept()[0] as client:
        count += 1
        client.sendall(b"%d %d" % (count, os.getpid()))
"""
ASK = ["bash", "-c", f"cat < /dev/tcp/127.0.0.1/{PORT}"]


def start(sandbox):
    """Leaves it at 1."""
    sandbox.output(["sh", "-c", 'setsid python3 -c "$0" >/dev/null 2>&1 &', PROGRAM])
    wait_until(lambda: sandbox.run(ASK).exit_code == 0, "the counter to listen")


def ask(sandbox):
    """Counts on, and gives the new number and the process's pid."""
    count, pid = sandbox.output(ASK).split()
    return int(count), int(pid)


def step(sandbox):
    return ask(sandbox)[0]


def is_gone(sandbox):
    return sandbox.run(ASK).exit_code != 0
