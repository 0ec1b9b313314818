"""An `airlock serve` process with its own data directory."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from .api import Api, expect
from .sandbox import Sandbox, delete_all
from .settings import AIRLOCK, DELEGATED_CGROUP, RUNTIME
from .wait import deadline, wait_until

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: ")
ROLES = ("jail", "gateway", "dialer")
REUSABLE_DIRECTORIES = ("authority", "bases", "pinned")


def start_time(pid):
    """When a live process started, in the kernel's ticks; None once it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == "Z" else fields[19]


def in_own_cgroup(command):
    if not DELEGATED_CGROUP:
        return command
    cgroup = tempfile.mkdtemp(dir=DELEGATED_CGROUP)
    return ["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', cgroup, *command]


class Server:
    """`flags` are added to the command line; `pool` is the size of base's pool, None the default.

    `client` holds options for httpx, such as `verify`, and `prefix` a command that executes the
    server's. `close` leaves nothing behind.
    """

    def __init__(self, *flags, pool=None, env=None, client=None, prefix=()):
        self.prefix = prefix
        self.program = AIRLOCK
        self.flags = [*flags, *([] if pool is None else ["--pool", f"base={pool}"])]
        self.env = env or {}
        # Not below pytest's own directory, which a server that has given up root cannot enter.
        self.home = Path(tempfile.mkdtemp(prefix="airlock-"))
        self.home.chmod(0o755)
        self.data_dir = self.home / "data"
        self.log_path = self.home / "server.log"
        self.log_path.touch()
        self.process = self.url = self.key = self.api = None
        self._client_options = client or {}
        self._clients = []

    def seed_from(self, other):
        """Shares another server's bases, by hard links if it can, to spare this one a boot."""
        owner = other.data_dir.stat()
        self.data_dir.mkdir(mode=owner.st_mode)
        os.chown(self.data_dir, owner.st_uid, owner.st_gid)
        sources = [other.data_dir / name for name in REUSABLE_DIRECTORIES]
        way = "--link" if self.data_dir.stat().st_dev == owner.st_dev else "--sparse=auto"
        subprocess.run(["cp", "--archive", way, *sources, self.data_dir], check=True)

    @property
    def command(self):
        fixed = ["--listen", "127.0.0.1:0", "--data-dir", self.data_dir, "--runtime", RUNTIME]
        return [*self.prefix, self.program, "serve", *fixed, *self.flags]

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def client_env(self):
        """The environment in which the CLI talks to this server."""
        return {**os.environ, "AIRLOCK_URL": self.url, "AIRLOCK_API_KEY": self.key}

    def start(self, ready=True):
        """Returns once sandboxes can be created or, without `ready`, once the server listens."""
        assert not self.process, "the server is running already"
        url_path = self.data_dir / "url"
        url_path.unlink(missing_ok=True)
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                in_own_cgroup(self.command),
                env={**os.environ, **self.env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.url = self._await(lambda: url_path.exists() and url_path.read_text().strip(), "a URL")
        self.key = (self.data_dir / "admin.key").read_text().strip()
        self.api = self.api or self.client(self.key)
        for client in self._clients:
            client.base_url = self.url
        if ready:
            self.wait_ready()
        return self

    def refusal(self, *flags):
        """What a server that must fail to start says."""
        done = subprocess.run(
            [*self.command, *flags], capture_output=True, text=True, timeout=deadline()
        )
        assert done.returncode == 1, done
        return done.stderr

    def wait_ready(self):
        self._await(lambda: self.api.get("/healthz").status_code == 200, "readiness")

    def _await(self, condition, what):
        def while_alive():
            assert self.process.poll() is None, f"the server has ended:\n{self.log}"
            return condition()

        return wait_until(while_alive, f"{what} from the server", timeout=180)

    def stop(self):
        """Asks the server to exit, which it must do cleanly. Its sandboxes go on."""
        status = self._end(signal.SIGTERM)
        assert status == 0, f"the server's exit status was {status}:\n{self.log}"

    def kill(self):
        status = self._end(signal.SIGKILL)
        assert status == -signal.SIGKILL, f"the server had ended with {status}:\n{self.log}"

    def _end(self, number):
        process, self.process = self.process, None
        process.send_signal(number)
        try:
            return process.wait(deadline())
        finally:
            process.kill()
            process.wait()

    def restart(self, ready=True):
        """Starts anew on the same directory, on another port. Existing clients follow."""
        if self.process:
            self.stop()
        return self.start(ready)

    def client(self, key=None):
        """Another client, with this key or with none."""
        self._clients.append(Api(self.url, key, **self._client_options))
        return self._clients[-1]

    def tenant(self, name):
        """A client with a new key of the tenant `name`."""
        created = expect(self.api.post("/v1/keys", json={"tenant": name, "name": "test"}), 201)
        return self.client(created["key"])

    def create(self, **fields):
        return Sandbox.create(self.api, **fields)

    def jails(self, role="jail"):
        """The first process of each live jail, pooled ones included, by its name in vms/."""
        found = {}
        for record in self.data_dir.glob(f"vms/*/{role}"):
            with suppress(FileNotFoundError, ValueError):  # being written or removed
                pid, _version, _id, started, *_ = record.read_text().split()
                if start_time(pid) == started:
                    found[record.parent.name] = int(pid)
        return found

    def pooled(self, count):
        """The ids of all VMs that have entered a pool, once there have been this many."""

        def entered():
            ids = re.findall(r"(sbx_\S+) waits in the pool", self.log)
            return ids if len(ids) >= count else None

        return wait_until(entered, f"{count} VMs to enter the pool")

    def check_logs(self):
        """Fails if the server or a program that it started has written a sanitizer's report."""
        for path in [self.log_path, *self.data_dir.glob("vms/*/*log")]:
            with suppress(FileNotFoundError):
                text = path.read_text(errors="replace")
                assert not SANITIZER_REPORT.search(text), f"{path}:\n{text}"

    def kill_jails(self):
        def living():
            return [pid for role in ROLES for pid in self.jails(role).values()]

        for pid in living():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not living(), "the end of the jails")

    def close(self):
        """Ends everything, whatever state a test has left it in."""
        with ExitStack() as steps:  # run last to first, each even if another fails
            steps.callback(shutil.rmtree, self.home)
            steps.callback(self.check_logs)
            steps.callback(self.kill_jails)
            for client in self._clients:
                steps.callback(client.close)
            if self.process:
                steps.callback(self.stop)
                if self.api and self.process.poll() is None:
                    steps.callback(delete_all, self.api)
            self.check_logs()  # a keeper's log goes with its sandbox
