"""Runs in a guest, as `python3 -c THIS LANGUAGE CODE`, and hands the code to the interpreter.

So the interpreter's HTTP and JSON are parsed here, and never by the server. All text goes to
standard output, and each image to standard error as a line of base64. Killing this process closes
its connection, which interrupts the cell.
"""

import binascii
import json
import os
import socket
import sys
from collections.abc import Iterable

INTERPRETER = ("127.0.0.1", 49999)
SCRIPT_RUNNERS = {
    "python": ["python3", "-uc"],
    "javascript": ["node", "-e"],
    "bash": ["bash", "-c"],
}


def write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.flush()


def run_as_script(language: str, code: str) -> None:
    program, option = SCRIPT_RUNNERS[language]
    write("[no code interpreter runs in this sandbox, so this is a script: it keeps no variables, ")
    write("and shows only what it prints]\n")
    os.dup2(1, 2)
    try:
        os.execvp(program, [program, option, code])
    except FileNotFoundError:
        sys.exit(f"this sandbox has no {program}")


def request(language: str, code: str) -> bytes:
    """In HTTP/1.0, so that the reply is not chunked."""
    body = json.dumps({"language": language, "code": code})
    variables = binascii.b2a_base64(json.dumps(dict(os.environ)).encode(), newline=False).decode()
    fields = f"Airlock-Environment: {variables}\r\nContent-Length: {len(body)}\r\n"
    return f"POST /execute HTTP/1.0\r\nHost: localhost\r\n{fields}\r\n{body}".encode()


def show(lines: Iterable[bytes]) -> bool:
    """Returns whether the cell has succeeded."""
    has_failed = False
    for line in map(json.loads, lines):
        kind = line.get("type")
        image = line.get("png") or line.get("jpeg")
        if kind in ("stdout", "stderr"):
            write(line["text"])
        elif kind == "result" and image:
            print("".join(image.split()), file=sys.stderr, flush=True)
            write("[image]\n")
        elif kind == "result":
            write(f"{line.get('markdown') or line.get('text', '')}\n")
        elif kind == "error":
            has_failed = True
            write(line["traceback"] or f"{line['name']}: {line['value']}")
            write("\n")
        elif kind == "end_of_execution":
            return not has_failed
        elif kind is None:
            write(f"the code interpreter refused: {line.get('message')}\n")
            return False
    write("the code interpreter ended before the cell did\n")
    return False


def main(language: str, code: str) -> None:
    connection = socket.socket()
    if connection.connect_ex(INTERPRETER) != 0:
        run_as_script(language, code)
    connection.sendall(request(language, code))
    reply = connection.makefile("rb")
    while reply.readline().strip():
        pass
    sys.exit(not show(reply))


main(*sys.argv[1:])
