"""Kernels that hand each cell to a child: node or bash."""

import json
import os
import select
import shlex
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ipykernel.kernelbase import Kernel

from .output import drain, streams


class Child:
    """Takes requests on its standard input, and writes lines of JSON to a descriptor of its own."""

    def __init__(self, command: list[str]) -> None:
        self.replies, writer = os.pipe()
        self.process = subprocess.Popen(
            [*command, str(writer)], stdin=subprocess.PIPE, pass_fds=[writer]
        )
        os.close(writer)
        # A background job may keep the pipe open after the child has ended.
        self.ended = os.pidfd_open(self.process.pid)
        self.unread = b""

    def send(self, request: str) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(request.encode(errors="replace") + b"\n")
            self.process.stdin.flush()

    def receive(self) -> dict[str, Any] | None:
        """None if the child has ended."""
        while b"\n" not in self.unread:
            ready = select.select([self.replies, self.ended], [], [])[0]
            data = os.read(self.replies, 1 << 16) if self.replies in ready else b""
            if not data:
                return None
            self.unread += data
        line, _, self.unread = self.unread.partition(b"\n")
        return dict(json.loads(line))

    def close(self) -> int:
        os.close(self.replies)
        os.close(self.ended)
        self.process.kill()
        self.process.communicate()
        return self.process.returncode


def failure(name: str, value: str) -> dict[str, Any]:
    return {"error": {"ename": name, "evalue": value, "traceback": []}}


class ForeignKernel(Kernel):
    """The child starts with the first cell, so its random numbers are not in the snapshot."""

    implementation = "airlock"
    implementation_version = "1"
    banner = ""
    child: Child | None = None

    def start_child(self) -> Child:
        raise NotImplementedError

    def evaluate(
        self, child: Child, code: str, lasting: dict[str, str], passing: dict[str, str]
    ) -> dict[str, Any] | None:
        """The cell's `result` or `error`, if it has one. None if the child has ended."""
        raise NotImplementedError

    def pre_handler_hook(self) -> None:
        # An interrupt goes to the whole process group, and is for the child to answer.
        self.saved_sigint_handler = signal.signal(signal.SIGINT, lambda *_: None)

    def do_execute(self, code: str, *_: Any, **__: Any) -> dict[str, Any]:
        request = self.get_parent("shell")
        lasting, passing = (request["metadata"].get(name, {}) for name in ("lasting", "passing"))
        for stream in streams():
            stream.set_parent(request)
        os.environ.update(lasting)

        self.child = self.child or self.start_child()
        outcome = self.evaluate(self.child, code, lasting, passing)
        if outcome is None:
            status, self.child = self.child.close(), None
            outcome = failure("ExitError", f"it exited with {status}, and its variables are lost")
        drain()

        count = {"execution_count": self.execution_count}
        if "error" in outcome:
            self.send_response(self.iopub_socket, "error", outcome["error"])
            return {"status": "error", **count, **outcome["error"]}
        if "result" in outcome:
            result = {"data": outcome["result"], "metadata": {}, **count}
            self.send_response(self.iopub_socket, "execute_result", result)
        return {"status": "ok", **count}


class JavaScriptKernel(ForeignKernel):
    def start_child(self) -> Child:
        return Child(["node", str(Path(__file__).with_name("evaluate.js"))])

    def evaluate(
        self, child: Child, code: str, lasting: dict[str, str], passing: dict[str, str]
    ) -> dict[str, Any] | None:
        child.send(json.dumps({"code": code, "lasting": lasting, "passing": passing}))
        return child.receive()


class BashKernel(ForeignKernel):
    """Only an interactive shell gives up a whole command on an interrupt, and lives on."""

    def start_child(self) -> Child:
        # Its complaints about the missing terminal, and its prompts, go to /dev/null.
        start = 'exec bash --norc --noediting +o history +H -is "$0" 2>/dev/null'
        child = Child(["bash", "-c", start])
        report = """printf '{"status":%d,"cell":%d}\\n' $? "${__cell-0}" >&$__replies"""
        stderr = f"/proc/{os.getpid()}/fd/2"
        child.send(f"__replies=$1; shift; exec {{__stderr}}>{stderr}")
        child.send(f"PROMPT_COMMAND={shlex.quote(report)}")
        return child

    def evaluate(
        self, child: Child, code: str, lasting: dict[str, str], passing: dict[str, str]
    ) -> dict[str, Any] | None:
        def assignments(variables: dict[str, str]) -> str:
            named = (item for item in variables.items() if item[0].isidentifier())
            return " ".join(f"{name}={shlex.quote(value)}" for name, value in named)

        exports = f"export __cell={self.execution_count} {assignments(lasting)}; export -n __cell"
        with tempfile.NamedTemporaryFile("w", prefix="cell-", errors="replace") as script:
            script.write(code.replace("\r\n", "\n"))
            script.flush()
            child.send(
                f"{exports}; {assignments(passing)} source {script.name} </dev/null 2>&$__stderr"
            )
            # An interrupt between two cells also brings a prompt.
            while (reply := child.receive()) and reply["cell"] != self.execution_count:
                pass
        if reply is None:
            return None
        return failure("ExitStatus", str(reply["status"])) if reply["status"] else {}
