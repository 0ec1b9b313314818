"""The client commands, on real pipes and a real terminal. test_cli_copy.py has `cp`."""

import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import termios
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import Cli, deadline, expect, wait_until

NOT_UTF8 = os.fsdecode(b"\xff")


def names(api):
    return [listed["name"] for listed in api.pages("/v1/sandboxes")]


def finish(process):
    """The exit status, and what was still to come on stdout and stderr."""
    stdout, stderr = process.communicate(timeout=deadline())
    return process.returncode, stdout, stderr


def test_help_and_version(cli):
    assert cli.output("--version").startswith("airlock 0.")
    assert "key create" in cli.output("--help")
    assert "--copy DIR" in cli.output("run", "--help")
    assert "--copy" not in cli.output("exec", "-h")
    assert "Revoke" in cli.complaint(2, "key")


@pytest.mark.parametrize(
    ("status", "cause", "words"),
    [
        (2, "no command", ["frobnicate"]),
        (2, "too many", ["ls", "extra"]),
        (2, "missing", ["rm"]),
        (2, "not a size", ["create", "--memory", "lots"]),
        (1, "memory_mib", ["create", "--memory", "1m"]),
        (1, "--tenant", ["key", "create"]),
        (125, "no option --frob", ["run", "--frob", "true"]),
        (125, "needs a value", ["run", "-e"]),
        (125, "command to run is missing", ["run", "--"]),
        (125, "UTF-8", ["run", "echo", NOT_UTF8]),
        (125, "not a TTY", ["run", "-it", "true"]),
        (125, "No such file", ["run", "--copy", "/absent", "true"]),
        (125, "absent", ["run", "--template", "absent", "true"]),
        (125, "no sandbox", ["exec", "absent", "true"]),
    ],
)
def test_a_mistake_is_named(cli, status, cause, words):
    assert cause in cli.complaint(status, *words)


def test_the_environment_chooses_the_server(cli, server, tmp_path):
    assert "base" in cli.having(AIRLOCK_URL=f" {server.url}/\r\n").output("template", "ls")
    assert "AIRLOCK_API_KEY" in cli.having(AIRLOCK_API_KEY=None).complaint(1, "ls")
    assert "key" in cli.having(AIRLOCK_API_KEY="e2b_00").complaint(125, "run", "true")
    assert "must look like" in cli.having(AIRLOCK_URL="example.com").complaint(1, "ls")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert url in cli.having(AIRLOCK_URL=url).complaint(125, "run", "true")
        assert "base" in cli.having(http_proxy=url, no_proxy=None).output("template", "ls")

    local = cli.having(AIRLOCK_URL=None, AIRLOCK_API_KEY=None)
    assert "base" in local.having(AIRLOCK_DATA_DIR=server.data_dir).output("template", "ls", "-q")
    assert "airlock serve" in local.having(AIRLOCK_DATA_DIR=tmp_path).complaint(1, "ls")


def test_a_tenant_creates_lists_and_removes(cli):
    key = json.loads(cli.output("key", "create", "--tenant", "cli", "--name", "laptop", "--json"))
    assert any(key["id"] in row and "laptop" in row for row in cli.output("key", "ls").split("\n"))
    tenant = cli.having(AIRLOCK_API_KEY=key["key"])

    name = "né\x1b[2J"
    first = tenant.output("create", "--name", name, "-e", "A=1", "--memory=1G", "--disk", "8192")
    assert tenant.output("exec", name, "printenv", "A") == "1"
    second = json.loads(tenant.output("create", "--name", name, "--vcpu", "1", "--json"))
    listed = json.loads(tenant.output("ls", "--json"))
    assert [each["id"] for each in listed] == [second["id"], first]
    assert listed[1]["resources"] == {"vcpu": None, "memory_mib": 1024, "disk_mib": 8192}
    heading, row, _ = tenant.output("ls").split("\n")
    assert row[heading.index("NAME") :].split()[:2] == ["né?[2J", "running"]
    assert heading.index("STATE") == row.index("running")
    assert "use an ID" in tenant.complaint(1, "rm", name)

    done = tenant("rm", "absent", first, name)
    assert (done.returncode, done.stdout.decode().split()) == (1, [first, second["id"]])
    assert tenant.output("ls", "-q") == ""
    assert json.loads(cli.output("key", "rm", "--json", key["id"])) == [{"id": key["id"]}]
    tenant.complaint(1, "ls")


def test_a_list_spans_pages(cli, api):
    body = {"tenant": "cli-pages"}
    made = [expect(api.post("/v1/keys", json=body), 201)["id"] for _ in range(101)]
    assert set(made) < set(cli.output("key", "ls", "-q").split())
    assert cli.output("key", "rm", *made).split() == made


def test_exec_keeps_the_streams_apart_and_takes_options(cli, sandbox):
    script = 'cat; echo "$PWD $(whoami) $A $B ${C-unset} $1"; echo problem >&2; exit 3'
    options = ["-w", "/etc", "-e", "A=x=y", sandbox.id, "-uroot", "-eB", "--env", "C"]
    done = cli.having(B="ours")("exec", *options, "sh", "-c", script, "sh", "-i", input=b"unread")
    assert (done.returncode, done.stderr) == (3, b"problem\n")
    assert done.stdout == b"/etc root x=y ours unset -i\n"


@pytest.mark.parametrize(
    ("status", "said", "words"),
    [
        (124, "timed out", ["--timeout", "0.2", "sleep", "300"]),
        (125, "working directory", ["-w", "/absent", "true"]),
        (126, "Permission denied", ["--", "/etc/passwd"]),
        (127, "absent", ["absent"]),
        (137, "", ["sh", "-c", "kill -9 $$"]),
    ],
)
def test_exit_statuses(cli, sandbox, status, said, words):
    assert said in cli.complaint(status, "exec", sandbox.id, *words)


def test_input_flows_until_the_command_has_had_enough(cli, sandbox):
    data = os.urandom(4_000_000)
    done = cli("exec", "-i", sandbox.id, "cat", input=data)
    assert done.returncode == 0
    assert done.stdout == data
    with open("/dev/zero", "rb") as endless:
        script = "head -c 100000 | wc -c; exec <&-; sleep 0.2; exit 4"
        with cli.start("exec", "-i", sandbox.id, "sh", "-c", script, stdin=endless) as process:
            assert finish(process) == (4, b"100000\n", b"")
    assert cli.output("shell", sandbox.id, input=b"echo ${BASH_VERSION:+bash}\n") == "bash"


def test_a_closed_output_ends_the_command(cli, sandbox):
    with cli.start("exec", sandbox.id, "yes", "cli-pipe") as process:
        assert process.stdout.readline() == b"cli-pipe\n"
        process.stdout.close()
        assert (process.wait(deadline()), process.stderr.read()) == (141, b"")
    wait_until(lambda: sandbox.run(["pgrep", "-f", "yes cli-pipe"]).exit_code == 1)


def test_a_signal_overtakes_stalled_input_and_output(cli, sandbox):
    script = "trap 'touch /tmp/cli-signalled; exit 9' TERM; yes & wait"
    with (
        open("/dev/zero", "rb") as endless,
        cli.start("exec", "-i", sandbox.id, "sh", "-c", script, stdin=endless) as process,
    ):
        assert process.stdout.readline() == b"y\n"
        process.terminate()
        sandbox.sh("until [ -e /tmp/cli-signalled ]; do sleep 0.1; done")
        assert finish(process)[0] == 9


def test_run_forwards_an_interrupt_and_deletes_its_sandbox(cli, api):
    script = "echo ready; exec sleep 300"
    with cli.start("run", "--name", "interrupted", "sh", "-c", script) as process:
        assert process.stdout.readline() == b"ready\n"
        assert "interrupted" in names(api)
        process.send_signal(signal.SIGINT)
        assert finish(process) == (130, b"", b"")
    assert "interrupted" not in names(api)


def test_run_leaves_a_stubborn_command_at_the_third_interrupt(cli, api):
    script = "trap 'echo no' INT; sleep 300 & echo no; while :; do wait; done"
    with cli.start("run", "--name", "stubborn", "sh", "-c", script) as process:
        for _ in range(3):
            assert process.stdout.readline() == b"no\n"
            process.send_signal(signal.SIGINT)
        assert finish(process)[0] == 130
    assert "stubborn" not in names(api)


def test_run_that_is_interrupted_while_it_copies_deletes_its_sandbox(cli, api, tmp_path):
    with (tmp_path / "large").open("wb") as large:
        large.truncate(2**32)
    with cli.start("run", "--name", "copying", "--copy", tmp_path, "echo", "ran") as process:
        wait_until(lambda: "copying" in names(api))
        process.terminate()
        assert finish(process) == (143, b"", b"")
    assert "copying" not in names(api)


def test_run_returns_the_verdict_of_a_projects_tests(cli, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").write_text("def total(prices):\n    return sum(prices)\n")
    (tmp_path / "test_shop.py").write_text(
        "import os, unittest, shop\n"
        "class Totals(unittest.TestCase):\n"
        "    def test_total(self):\n"
        "        self.assertEqual(shop.total([1, 2]), int(os.environ['TOTAL']))\n"
    )
    unittest = ["--", "python3", "-m", "unittest"]
    passed = cli("run", "--copy", ".", "-e", "TOTAL=3", *unittest, cwd=tmp_path)
    assert passed.returncode == 0
    assert b"Ran 1 test" in passed.stderr
    assert "3 != 4" in cli.complaint(1, "run", "--copy", tmp_path, "-e", "TOTAL=4", *unittest)
    assert not list(tmp_path.rglob("__pycache__"))


def test_exec_says_when_its_sandbox_is_deleted(cli, fresh_sandbox):
    with cli.start("exec", fresh_sandbox.id, "sh", "-c", "echo ready; sleep 300") as process:
        assert process.stdout.readline() == b"ready\n"
        fresh_sandbox.delete()
        status, _, stderr = finish(process)
    assert status == 125
    assert b"deleted" in stderr


def test_run_says_when_its_vm_dies(cli, server):
    with cli.start("run", "--name", "doomed", "sh", "-c", "echo ready; sleep 300") as process:
        assert process.stdout.readline() == b"ready\n"
        (doomed,) = [each for each in server.api.pages("/v1/sandboxes") if each["name"] == "doomed"]
        os.kill(server.jails()[doomed["id"]], signal.SIGKILL)
        assert finish(process) == (125, b"", b"airlock: the sandbox's VM has failed\n")
    assert "doomed" not in names(server.api)


def test_run_outlives_a_crash_of_the_server(make_server):
    server = make_server()
    server.flags += ["--listen", urlsplit(server.url).netloc]
    script = "echo ready; for i in $(seq 20); do echo $i; sleep 0.02; done; cat; exit 5"
    with Cli(server.client_env).start(
        "run", "-i", "sh", "-c", script, stdin=subprocess.PIPE, bufsize=0
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        server.kill()
        server.start()
        stdout, stderr = process.communicate(b"typed\n", timeout=deadline())
    assert (process.returncode, stderr) == (5, b"")
    assert stdout.decode().split() == [*map(str, range(1, 21)), "typed"]
    assert names(server.api) == []


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.shown = b""

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        while text.encode() not in self.shown:
            assert select.select([self.master], [], [], deadline())[0], self.shown
            self.shown += os.read(self.master, 4096)
        self.shown = self.shown.partition(text.encode())[2]


@contextmanager
def on_terminal(cli, *words):
    terminal = Terminal()
    termios.tcsetwinsize(terminal.master, (30, 100))
    before = termios.tcgetattr(terminal.slave)
    with cli.start(
        *words,
        **dict.fromkeys(["stdin", "stdout", "stderr"], terminal.slave),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        yield terminal, process
    assert termios.tcgetattr(terminal.slave) == before
    os.close(terminal.master)
    os.close(terminal.slave)


def test_a_shell_gets_a_raw_terminal_that_follows_ours(cli, sandbox):
    with on_terminal(cli, "shell", sandbox.id) as (terminal, process):
        terminal.expect("$ ")
        assert not termios.tcgetattr(terminal.slave)[3] & (termios.ICANON | termios.ISIG)
        terminal.type("stty size\r")
        terminal.expect("30 100\r\n")
        termios.tcsetwinsize(terminal.master, (41, 132))
        terminal.type("stty size; sh -c 'echo $((6 * 7))≤; exec sleep 300'\r")
        terminal.expect("41 132\r\n42≤")
        terminal.type("\x03")
        terminal.expect("$ ")
        terminal.type("exit\r")
        assert process.wait(deadline()) == 130


def test_the_terminal_is_restored_after_a_signal(cli, sandbox):
    words = ["exec", "-it", sandbox.id, "sh", "-c", "tty; exec sleep 300"]
    with on_terminal(cli, *words) as (terminal, process):
        terminal.expect("/dev/pts/")
        process.terminate()
        assert process.wait(deadline()) == 143
    assert cli.output("exec", "-t", sandbox.id, "stty", "size") == "24 80\r"


def processes_with(variable):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if variable.encode() in environment.read_bytes().split(b"\0"):
                found.append(environment.parent.name)
    return found


def test_an_embedded_run_leaves_nothing_running(embedded):
    alone, unstarted = embedded
    data_dir = unstarted.home
    script = "uname -r; cat; exit 6"
    with alone.start("run", "-i", "sh", "-c", script, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline().decode().strip() not in ("", os.uname().release)
        (jail,) = unstarted.jails().values()
        assert len(processes_with(f"AIRLOCK_DATA_DIR={data_dir}")) > 1
        assert finish(process) == (6, b"", b"")
    assert not Path(f"/proc/{jail}").exists()
    assert list(unstarted.data_dir.glob("vms/*")) == []
    assert processes_with(f"AIRLOCK_DATA_DIR={data_dir}") == []


def test_an_embedded_server_that_is_still_booting_is_taken_back(cli, make_server):
    data_dir = make_server(start=False, seeded=False).data_dir
    alone = cli.having(AIRLOCK_URL=None, AIRLOCK_API_KEY=None, AIRLOCK_DATA_DIR=data_dir)
    with alone.start("run", "echo", "ran") as process:
        wait_until(lambda: list(data_dir.glob("embedded/vms/*/jail")))
        process.send_signal(signal.SIGINT)
        assert finish(process) == (130, b"", b"")
    assert processes_with(f"AIRLOCK_DATA_DIR={data_dir}") == []
