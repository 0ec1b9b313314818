"""The MCP tools, through the official SDK."""

import base64
import json
import re
import socket
from contextlib import ExitStack
from pathlib import Path

import jsonschema
import pytest
from mcp import MCPError

from harness import ROOT, Cli, Sandbox, delete_all, expect, wait_until
from harness.mcp_host import over_http, over_stdio
from harness.network.records import store_secret

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module")
def api(server):
    """A tenant whose sandboxes all go with this module."""
    tenant = server.tenant("mcp")
    yield tenant
    delete_all(tenant)


@pytest.fixture(scope="module")
def cli(cli, api):
    return cli.having(AIRLOCK_API_KEY=api.key)


@pytest.fixture(scope="module")
def host(server, api):
    with over_http(server, api.key) as connected:
        yield connected


@pytest.fixture(scope="module")
def box(host, api):
    """A sandbox of `host`, as the native API sees it."""
    return Sandbox(api, host.create(note="shared"))


def is_sleeping(box):
    return box.run(["sh", "-c", "grep -qsx sleep /proc/[0-9]*/comm"]).exit_code == 0


@pytest.mark.parametrize(
    "transport, mode, version",
    [
        ("http", "auto", "2026-07-28"),
        ("http", "legacy", "2025-11-25"),
        ("stdio", "auto", "2026-07-28"),
        ("stdio", "legacy", "2025-11-25"),
    ],
)
def test_each_transport_and_era_calls_and_cancels(server, cli, box, transport, mode, version):
    """The server and the bridge have the same options, so these hosts all share `box`."""
    key = box.api.key
    opened = over_http(server, key, mode) if transport == "http" else over_stdio(cli, mode=mode)
    with opened as host:
        assert host.client.protocol_version == version
        assert host.client.server_info.name == "airlock"
        assert "checkpoint" in host.client.instructions

        slow = host.begin(
            "run_command", sandbox_id=box.id, command="setsid sleep 900 & wait", timeout_seconds=900
        )
        wait_until(lambda: is_sleeping(box), "the command to start")
        assert host.text("run_command", sandbox_id=box.id, command="echo ü") == "ü\n[exit code 0]"
        slow.cancel()
        wait_until(lambda: not is_sleeping(box), "the command to end", 10)


def test_tools_are_described(host):
    tools = host.tools()
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
    readers = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
    assert readers == {"list_sandboxes", "read_file", "list_files"}
    assert re.search("has no network.* 16 sandboxes.* 60 min", tools["create_sandbox"].description)
    documented = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/mcp.md").read_text(), re.MULTILINE)
    assert set(documented) == set(tools)


def test_a_command_reports_how_it_ended(host, box):
    def failed(command, **more):
        return host.complaint("run_command", sandbox_id=box.id, command=command, **more)

    script = r"[[ -d . ]] && pwd; printf '\033[31mred\033[0m \0\377' >&2; exit 3"
    assert failed(script, cwd="/tmp") == "/tmp\n[stderr]\nred ??\n[exit code 3]"
    assert "[stopped after 1 s" in failed("sleep 60", timeout_seconds=1)
    assert "/nowhere" in failed("true", cwd="/nowhere")


def test_long_output_keeps_both_ends(host, box):
    command = "echo first; yes € | tr -d '\\n' | head -c 999999; echo last"
    text = host.text("run_command", sandbox_id=box.id, command=command)
    head, cut, tail = re.fullmatch(
        r"(first\n€+)\n\[(\d+) of 1000010 bytes were cut here\]\n(€+last\n)\[exit code 0\]", text
    ).groups()
    assert len(f"{head}{tail}".encode()) == 1000010 - int(cut) <= 16384


def test_without_the_interpreter_code_runs_as_a_script(host, box):
    text = host.complaint("run_code", sandbox_id=box.id, code="print('≤', 6 * 7)\n1 / 0")
    assert re.fullmatch(r"\[no code interpreter.*\]\n≤ 42\nTraceback.*by zero\n", text, re.DOTALL)


def test_a_cell_gives_at_most_eight_images_and_only_real_ones(host, api):
    """A stand-in for the interpreter, which is slow to boot, answers once with these lines."""
    pictures = [b"no image", *(PNG + bytes([number]) for number in range(9))]
    lines = [{"type": "result", "png": base64.b64encode(each).decode()} for each in pictures]
    reply = "".join(f"{json.dumps(line)}\n" for line in [*lines, {"type": "end_of_execution"}])
    stand_in = """if True:
        import os, socket, sys
        listener = socket.create_server(("127.0.0.1", 49999))
        if os.fork() == 0:
            client = listener.accept()[0]
            client.sendall(f"HTTP/1.1 200 OK\\r\\n\\r\\n{sys.argv[1]}".encode())
            while client.recv(65536):
                pass"""
    with Sandbox(api, host.create()) as box:
        box.output(["python3", "-c", stand_in, reply])
        text, *images = host.call("run_code", sandbox_id=box.id, code="plot()").content
    assert [base64.b64decode(image.data) for image in images] == pictures[1:9]
    assert "images were left out" in text.text


def test_files_are_written_listed_and_read_in_pages(host, box):
    text = "\ufeffa\r\n" + "€" * 20000
    host.call("write_file", sandbox_id=box.id, path="~/notes/a b/$(c).txt", content=text)
    host.call("write_file", sandbox_id=box.id, path="notes/empty", content="")
    assert host.text("list_files", sandbox_id=box.id, path="notes", depth=2).splitlines() == [
        "/home/user/notes/a b/",
        "/home/user/notes/a b/$(c).txt (60006 bytes)",
        "/home/user/notes/empty (0 bytes)",
    ]

    where = {"sandbox_id": box.id, "path": "/home/user/notes/a b/$(c).txt"}
    first, notice = host.call("read_file", **where).content
    offset = int(re.fullmatch(r"\[cut: .* 60006 bytes; go on at offset (\d+)\]", notice.text)[1])
    assert first.text + host.text("read_file", **where, offset=offset) == text
    assert "has 0 bytes" in host.text("read_file", sandbox_id=box.id, path="notes/empty")
    assert "missing" in host.complaint("read_file", sandbox_id=box.id, path="missing")
    assert "denied" in host.complaint("write_file", sandbox_id=box.id, path="/etc/x", content="x")


def test_files_that_are_not_text(host, box):
    def read(how, content):
        expect(box.api.put(f"{box.path}/files?path=bytes", content=content))
        return how("read_file", sandbox_id=box.id, path="bytes")

    picture = PNG + bytes(range(256)) * 400
    (image,) = read(host.call, picture).content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", picture)
    assert "scale it down" in read(host.complaint, PNG + bytes(3 << 20))
    assert "neither text nor an image" in read(host.complaint, b"\x7fELF\0")
    assert read(host.text, b"caf\xe9") == "caf?[bytes that are not UTF-8 are shown as ?]"


@pytest.mark.parametrize(
    "tool, arguments, problem",
    [
        ("create_sandbox", {"network_policy": {}}, "no parameter `network_policy`"),
        ("create_sandbox", {"secrets": {"A": "b"}}, "no parameter `secrets`"),
        ("create_sandbox", {"template": "other"}, "no parameter `template`"),
        ("run_command", {"sandbox_id": "x"}, "`command` is required"),
        ("run_command", {"sandbox_id": "x", "command": ["ls"]}, "`command` must be a string"),
        ("run_code", {"sandbox_id": "x", "code": "1", "language": "r"}, "python, javascript, bash"),
        ("fork_sandbox", {"sandbox_id": "x", "count": 0}, "`count` must be from 1 to 100"),
        ("list_files", {"sandbox_id": "x"}, "there is no sandbox x"),
    ],
)
def test_the_model_hears_of_bad_arguments(host, tool, arguments, problem):
    assert problem in host.complaint(tool, **arguments)


def test_checkpoints_and_forks_within_the_limit(cli, api):
    with over_stdio(cli, "--max-sandboxes", "3", "-e", "TEST=forks") as host:
        parent = host.create()
        host.call("write_file", sandbox_id=parent, path="state", content="before")
        host.call("checkpoint_sandbox", sandbox_id=parent, name="clean")
        host.call("write_file", sandbox_id=parent, path="state", content="after")
        assert "dirty" in host.complaint("rollback_sandbox", sandbox_id=parent, checkpoint="dirty")
        host.call("rollback_sandbox", sandbox_id=parent, checkpoint="clean")

        racing = [host.begin("fork_sandbox", sandbox_id=parent, count=2) for _ in range(2)]
        (forked,) = [call.result() for call in racing if not call.result().is_error]
        children = forked.structured_content["sandbox_ids"]
        assert host.listed() == [parent, *children]
        assert "you may have 3 sandboxes, and have 3" in host.complaint("create_sandbox")

        host.call("delete_sandbox", sandbox_id=parent)
        assert api.get(f"/v1/sandboxes/{parent}").status_code == 404
        Sandbox(api, children[0]).act("suspend")
        told = host.text("run_command", sandbox_id=children[0], command="echo $TEST; cat state")
        assert told == "forks\nbefore\n[exit code 0]"


def test_a_model_reaches_only_what_its_key_and_options_have_made(server, cli, host, box):
    arguments = {
        "run_command": {"command": "true"},
        "run_code": {"code": "1"},
        "read_file": {"path": "/etc/hostname"},
        "write_file": {"path": "x", "content": "x"},
        "rollback_sandbox": {"checkpoint": "x"},
    }
    names = [n for n, tool in host.tools().items() if "sandbox_id" in tool.input_schema["required"]]
    assert len(names) == 9
    with ExitStack() as stack:
        native = stack.enter_context(Sandbox.create(box.api))
        other_key = stack.enter_context(over_http(server, server.tenant("mcp").key))
        other_options = stack.enter_context(over_stdio(cli, "--allow", "api.example.com"))
        for stranger, target in ((host, native), (other_key, box), (other_options, box)):
            assert target.id not in stranger.listed()
            for name in names:
                said = stranger.complaint(name, sandbox_id=target.id, **arguments.get(name, {}))
                assert said.startswith("there is no sandbox"), name
    assert host.call("list_sandboxes").structured_content["sandboxes"][0]["note"] == "shared"


def test_a_forgotten_sandbox_is_deleted(cli, api, box):
    stages = box.get()["auto_lifecycle"]["stages"]
    assert {(stage["at"], stage["action"]) for stage in stages} == {
        ("600s", "suspend"),
        ("3600s", "delete"),
    }
    with over_stdio(cli, "--idle-timeout", "1", "-e", "TEST=idle") as host:
        path = f"/v1/sandboxes/{host.create()}"
        wait_until(lambda: api.get(path).status_code == 404, "the deletion")


def log_in_memory(embedded_server):
    with socket.socket(socket.AF_UNIX) as lease:
        lease.connect(str(embedded_server.data_dir / "lease.sock"))
        pid = lease.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
    return Path(f"/proc/{pid}/fd/2").read_text()


def test_the_embedded_server_ends_with_the_bridge(embedded):
    alone, unstarted = embedded
    with over_stdio(alone) as host:
        made = host.create()
        host.call("run_command", sandbox_id=made, command="true")
        assert list(unstarted.jails()) == [made]
        assert "request_id" not in log_in_memory(unstarted)
    wait_until(lambda: not list(unstarted.data_dir.glob("vms/*")), "the end of the sandbox")
    wait_until(lambda: not (unstarted.data_dir / "url").exists(), "the end of the server")


def test_the_options_of_the_server_hold_until_they_are_narrowed(make_server):
    server = make_server("--mcp-allow=api.example.com", "--mcp-secret=KEY=demo")
    with over_http(server) as host:
        assert "no secret has that name" in host.complaint("create_sandbox")
        store_secret(server.api, "demo", "not-a-real-key", "api.example.com")
        box = Sandbox(server.api, host.create())
    policy = expect(server.api.get(f"{box.path}/network-policy"))
    assert policy["egress"]["allow"] == [{"domain": "api.example.com"}]
    assert box.sh("echo $KEY") == expect(server.api.get("/v1/secrets/demo"))["placeholder"]

    server.flags.remove("--mcp-secret=KEY=demo")
    with over_http(server.restart()) as host:
        assert "there is no sandbox" in host.complaint("list_files", sandbox_id=box.id)


def test_a_restart_ends_calls_and_keeps_sandboxes(make_server):
    server = make_server()
    with over_stdio(Cli(server.client_env)) as host:
        box = Sandbox(server.api, host.create())
        waiting = host.begin("run_command", sandbox_id=box.id, command="sleep 60")
        wait_until(lambda: box.api.pages(f"{box.path}/processes"), "the command to start")
        server.stop()
        assert "stopping" in str(waiting.exception() or waiting.result())
        with pytest.raises(MCPError, match=f"the call to {server.url} failed"):
            host.listed()

        server.flags += ["--listen", server.url.removeprefix("http://")]
        server.start()
        assert host.listed() == [box.id]
