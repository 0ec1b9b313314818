"""The Debian package under systemd, from its installation to its purge."""

import json
import os
import pwd
import shutil
import signal
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from system import BUILT, run, show

from harness import Api, Sandbox, counter, host, mcp_host, metrics, wait_until
from harness.server import start_time
from harness.settings import CACHE

SERVER = "airlock.service"
LAUNCHER = "airlock-launcher.service"
CONFIG = Path("/etc/airlock/airlock.conf")
DATA = Path("/var/lib/airlock")
EXAMPLES = Path("/usr/share/doc/airlock/examples")
URL = "http://127.0.0.1:8080"
UPSTREAM = "10.9.8.7"
SETTINGS = f"pool = base=0\nallow-private = {UPSTREAM}/32\n"


def install():
    run("dpkg", "--install", *BUILT.glob("airlock_*.deb"))


def admin_key():
    return (DATA / "admin.key").read_text().strip()


def main_pid(unit):
    return int(show(unit, "MainPID"))


def launcher_pid():
    (pid,) = host.children(main_pid(LAUNCHER))
    return pid


def jail_pid(sandbox):
    return int((DATA / "vms" / sandbox.id / "jail").read_text().split()[0])


def assert_limited(sandbox):
    cgroup = host.cgroup_of(jail_pid(sandbox))
    assert cgroup == Path("/sys/fs/cgroup/system.slice", LAUNCHER, sandbox.id)
    assert int((cgroup / "memory.max").read_text()) == 1280 << 20


def fetch(sandbox):
    return sandbox.sh(f"curl -sS http://{UPSTREAM}/")


def is_ready(api):
    try:
        return api.get("/healthz").status_code == 200
    except httpx.TransportError:
        return False


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The data gets a real file system, and the cache what a host with a network would fetch."""
    # dpkg would take minutes to read the lists of all other packages' files.
    database = tmp_path_factory.mktemp("dpkg")
    (database / "updates").mkdir()
    run("cp", "--parents", "status", "info/format", database, cwd="/var/lib/dpkg")
    run("mount", "--bind", database, "/var/lib/dpkg")
    run("mount", "--mkdir", "--bind", tmp_path_factory.mktemp("data"), DATA)
    run("mount", "--mkdir", "--bind", CACHE, "/var/cache/airlock")
    install()


@pytest.fixture(scope="module")
def api(installed):
    CONFIG.write_text(CONFIG.read_text() + SETTINGS)
    run("systemctl", "enable", "--now", "airlock")
    with closing(Api(URL, admin_key())) as client:
        assert client.get("/healthz").status_code == 200, "systemd did not wait for readiness"
        yield client


@pytest.fixture(scope="module")
def box(api):
    """A sandbox with a counter in its memory, and a host that it may reach."""
    run("ip", "address", "add", UPSTREAM, "dev", "lo")
    with HTTPServer((UPSTREAM, 80), Greeter) as upstream:
        threading.Thread(target=upstream.serve_forever).start()
        try:
            sandbox = Sandbox(api, run("airlock", "create", "--name=box", "--allow", UPSTREAM))
            counter.start(sandbox)
            yield sandbox
        finally:
            upstream.shutdown()


@pytest.fixture
def survivor(box):
    """Checks that the test left the sandbox's VM, memory, limits and network as they were."""
    jail, (count, pid) = jail_pid(box), counter.ask(box)
    yield box
    assert (jail_pid(box), counter.ask(box)) == (jail, (count + 1, pid))
    assert_limited(box)
    assert fetch(box) == "hello"


def test_installing_starts_nothing_and_run_works(installed):
    assert show(SERVER, "ActiveState") == "inactive"
    assert run("dpkg", "--verify", "airlock") == ""
    assert run("man", "--where", "airlock") == "/usr/share/man/man1/airlock.1.gz"
    assert run("airlock", "run", "--", "whoami", cwd="/") == "user"


def test_the_server_has_no_privilege_and_the_jails_are_limited(box):
    server = host.status(main_pid(SERVER))
    assert set(server["Uid"].split()) == {str(pwd.getpwnam("airlock").pw_uid)}
    assert {int(server[name], 16) for name in host.CAPABILITY_SETS} == {0}
    assert (server["NoNewPrivs"], server["Seccomp"]) == ("1", "2")
    assert DATA.stat().st_mode & 0o777 == 0o700
    assert int(host.status(jail_pid(box))["Uid"].split()[0]) == 0x70000000 + jail_pid(box)
    assert box.get()["isolation"] == "kvm"
    assert_limited(box)
    assert fetch(box) == "hello"
    # Of 10, where a unit with no hardening has 9.6.
    run("systemd-analyze", "security", "--threshold=20", SERVER)


def test_root_reaches_the_service_with_no_settings(box):
    assert run("airlock", "run", "--", "hostname") != run("airlock", "exec", "box", "hostname")
    assert [one["id"] for one in json.loads(run("airlock", "ls", "--json"))] == [box.id]
    run("airlock", "ls", status=1, env={**os.environ, "AIRLOCK_DATA_DIR": "/nonexistent"})


def test_the_installed_examples_run(api):
    assert run("sh", EXAMPLES / "undo.sh").endswith("a day of work")
    assert "Hello, 42" in run(sys.executable, EXAMPLES / "mcp_client.py")


def test_the_service_has_its_console_mcp_and_metrics(api, box):
    assert "<title>" in api.get("/console", follow_redirects=True).text
    with mcp_host.over_http(SimpleNamespace(url=URL), admin_key()) as model:
        assert "create_sandbox" in model.tools()
    assert metrics.objections(api.get("/metrics").text) == ""
    assert metrics.scrape(api)['sandboxes{state="running"}'] == 1


def test_the_service_builds_a_template(api, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM base\nRUN echo built >/home/user/mark\n")
    run("airlock", "template", "build", "marked", tmp_path)
    assert run("airlock", "run", "--template=marked", "--", "cat", "/home/user/mark") == "built"


def test_a_restart_of_the_server_keeps_sandboxes(survivor):
    server, launcher = main_pid(SERVER), launcher_pid()
    run("systemctl", "daemon-reload")
    run("systemctl", "restart", "airlock")
    assert main_pid(SERVER) != server
    assert launcher_pid() == launcher


@pytest.mark.parametrize(
    "victim", [lambda: main_pid(SERVER), launcher_pid], ids=["server", "launcher"]
)
def test_a_crash_is_mended_and_keeps_sandboxes(survivor, victim):
    server = main_pid(SERVER)
    os.kill(victim(), signal.SIGKILL)
    wait_until(lambda: start_time(server) is None, "the server's end")
    wait_until(lambda: is_ready(survivor.api), "a new server")
    with Sandbox.create(survivor.api) as another:
        assert_limited(another)


def test_an_upgrade_replaces_both_programs_and_keeps_sandboxes_and_settings(survivor):
    install()
    for pid, name in (main_pid(SERVER), "airlock"), (launcher_pid(), "airlock-launcher"):
        assert os.readlink(f"/proc/{pid}/exe") == f"/usr/libexec/airlock/{name}"  # not "(deleted)"
    assert CONFIG.read_text().endswith(SETTINGS)


def test_a_mistake_in_the_settings_is_named_and_keeps_sandboxes(survivor):
    good = CONFIG.read_text()
    CONFIG.write_text("colour = blue\n" + good)
    run("systemctl", "restart", "airlock", status=1)
    state = show(SERVER, "ActiveState")
    CONFIG.write_text(good)
    run("systemctl", "start", "airlock")
    assert state == "failed"
    assert f"{CONFIG}:1" in run("journalctl", "--unit=airlock")


def test_without_its_socket_the_server_starts_no_launcher_of_its_own(survivor):
    socket = DATA / "launcher.sock"
    socket.rename(DATA / "aside")
    run("systemctl", "restart", "airlock", status=1)
    assert not socket.exists()
    (DATA / "aside").rename(socket)
    run("systemctl", "restart", "airlock")


def test_stopping_the_launcher_ends_all_but_what_was_suspended(box):
    (child,) = box.fork(1)
    jail, count = jail_pid(child), counter.step(box)
    box.act("suspend")
    run("systemctl", "stop", "airlock-launcher")
    assert start_time(jail) is None
    assert (show(SERVER, "ActiveState"), show(LAUNCHER, "Result")) == ("inactive", "success")

    run("systemctl", "start", "airlock")
    wait_until(lambda: child.state != "running", "the server to miss the VM")
    child.delete()
    box.act("wake")
    assert counter.step(box) == count + 1


def test_a_backup_made_in_maintenance_brings_back_processes(box, tmp_path):
    count = counter.step(box)
    run("airlock", "maintenance", "begin")
    run("airlock", "backup", "create", "--data-dir", DATA, tmp_path / "backup")
    run("systemctl", "stop", "airlock", "airlock-launcher")
    run("find", DATA, "-mindepth", "1", "-delete")

    run("airlock", "backup", "restore", "--data-dir", DATA, tmp_path / "backup")
    run("systemctl", "start", "airlock")
    run("airlock", "maintenance", "end")
    assert counter.step(box) == count + 1


@pytest.mark.skipif(not shutil.which("firecracker"), reason="all of these tests have used QEMU")
def test_qemu_runs_under_the_same_units(survivor):
    CONFIG.write_text(CONFIG.read_text() + "runtime = qemu\n")
    run("systemctl", "restart", "airlock")
    with Sandbox.create(survivor.api) as other:
        assert (survivor.get()["runtime"], other.get()["runtime"]) == ("firecracker", "qemu")
        other.sh("echo kept >/dev/shm/mark")
        other.act("suspend")
        other.act("wake")
        assert other.sh("cat /dev/shm/mark") == "kept"


def test_a_purge_ends_everything_and_keeps_the_data(box):
    processes = [main_pid(SERVER), launcher_pid(), jail_pid(box)]
    run("umount", "--lazy", "/var/cache/airlock")
    run("dpkg", "--purge", "airlock")
    assert [start_time(pid) for pid in processes] == [None] * 3
    for directory in "/etc", "/usr/bin", "/usr/libexec", "/var/cache":
        assert not os.path.lexists(f"{directory}/airlock")
    assert not list(Path("/etc/systemd").rglob("airlock*"))
    assert (DATA / "airlock.db").exists()
