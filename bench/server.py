"""A server on a scratch data directory, and a client that adds as little as Python can."""

import base64
import copy
import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

BUILD = Path(__file__).resolve().parent.parent / "build"
TIMEOUT_SECONDS = 300


class Server:
    def __init__(self, home: Path, runtime: str, *flags: str, prefix: Sequence[str]) -> None:
        self.data = home / "data"
        self.log = home / "server.log"
        self.claimed = 0
        command = [*prefix, str(BUILD / "airlock"), "serve", "--listen", "127.0.0.1:0"]
        command += ["--data-dir", str(self.data), "--runtime", runtime, *flags]

        started = time.perf_counter()
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self.wait_for((self.data / "url").exists)
        self.address = urlsplit((self.data / "url").read_text().strip()).netloc
        self.key = (self.data / "admin.key").read_text().strip()
        self.connection = self.connect()
        self.wait_for(lambda: self.send("GET", "/healthz")[0] == http.client.OK)
        self.seconds_to_ready = time.perf_counter() - started

    def wait_for(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.terminate()
                self.process.wait()
                raise SystemExit(f"the server failed:\n{self.log.read_text()}")
            time.sleep(0.02)

    def connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(self.address, timeout=TIMEOUT_SECONDS)
        connection.connect()
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def request(
        self, method: str, path: str, body: object = None, accept: str = "application/json"
    ) -> http.client.HTTPResponse:
        headers = {
            "Authorization": f"Bearer {self.key}",
            "Content-Type": "application/json",
            "Accept": accept,
            "Prefer": "wait=60",
        }
        content = None if body is None else json.dumps(body).encode()
        self.connection.request(method, path, content, headers)
        return self.connection.getresponse()

    def send(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        response = self.request(method, path, body)
        return response.status, json.loads(response.read())

    def operate(self, method: str, path: str, body: object = None) -> Any:
        """The result of the operation, which must succeed."""
        _, reply = self.send(method, path, body)
        if reply.get("operation", {}).get("state") != "succeeded":
            raise SystemExit(f"{method} {path} gave {reply}\n{self.log.read_text()}")
        return reply["operation"]["result"]

    def act(self, sandbox: str, verb: str, **body: object) -> Any:
        return self.operate("POST", f"/v1/sandboxes/{sandbox}:{verb}", body or None)

    def another_client(self) -> "Server":
        """For a second thread."""
        other = copy.copy(self)
        other.connection = self.connect()
        return other

    def create(self, **fields: object) -> str:
        self.claimed += 1
        result = self.operate("POST", "/v1/sandboxes", {"template": "base", **fields})
        return str(result["sandbox_id"])

    def delete(self, sandbox: str) -> None:
        self.operate("DELETE", f"/v1/sandboxes/{sandbox}")

    def first_output(self, sandbox: str, command: list[str]) -> float:
        """Runs the command to its end, and returns the moment when its first output came."""
        path = f"/v1/sandboxes/{sandbox}/commands"
        response = self.request("POST", path, {"command": command}, "text/event-stream")
        moments = [time.perf_counter() for line in response if line == b"event: stdout\n"]
        if not moments:
            raise SystemExit(f"{command} printed nothing")
        return moments[0]

    def output(self, sandbox: str, command: list[str]) -> str:
        """What the command prints. It must succeed."""
        path = f"/v1/sandboxes/{sandbox}/commands"
        response = self.request("POST", path, {"command": command}, "text/event-stream")
        frames = [json.loads(line[5:]) for line in response if line.startswith(b"data:")]
        text = b"".join(base64.b64decode(f.get("data_base64", "")) for f in frames).decode()
        if not any(frame.get("exit_code") == 0 for frame in frames):
            raise SystemExit(f"{command} failed:\n{text}")
        return text

    def aim_sdk(self) -> None:
        """From now on E2B's SDK talks to this server, and to nothing else."""
        for name in list(os.environ):
            if name.startswith("E2B_") or name.lower().endswith("_proxy"):
                del os.environ[name]
        ours = {"AIRLOCK_URL": f"http://{self.address}", "AIRLOCK_API_KEY": self.key}
        printed = subprocess.check_output([BUILD / "airlock", "env", "--json"], env=ours)
        os.environ.update(json.loads(printed))

    def wait_for_full_pool(self, size: int) -> None:
        wanted = self.claimed + size if size else 0
        self.wait_for(lambda: self.log.read_text().count("waits in the pool") >= wanted)

    def manifest(self) -> Any:
        return json.loads(next(self.data.glob("bases/*/manifest.json")).read_text())

    def pid(self, sandbox: str, part: str) -> int:
        return int((self.data / "vms" / sandbox / part).read_text().split()[0])

    def jail(self, sandbox: str) -> tuple[int, int]:
        """The pids of the sandbox's keeper and VMM."""
        keeper = self.pid(sandbox, "jail")
        return keeper, int(Path(f"/proc/{keeper}/task/{keeper}/children").read_text())

    def close(self) -> None:
        if self.process.poll() is None:
            self.connection = self.connect()
            for sandbox in self.send("GET", "/v1/sandboxes?limit=1000")[1]["data"]:
                self.delete(sandbox["id"])
        self.process.terminate()
        self.process.wait()


@contextmanager
def serve(home: Path, runtime: str, *flags: str, prefix: Sequence[str] = ()) -> Iterator[Server]:
    server = Server(home, runtime, *flags, prefix=prefix)
    try:
        yield server
    finally:
        server.close()
