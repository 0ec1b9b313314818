"""A tenant that is a model, with the official MCP SDK as its host."""

from mcp import MCPError

from harness import Cli, mcp_host

from .client import Setback, as_setbacks
from .visitor import Visitor

SUCCESS = "[exit code 0]"
OVER_STDIO = 0.2  # of the calls, since each then starts a program


class McpUser(Visitor):
    DEEDS = ("mcp_rollback", "mcp_fork", "mcp_code", "mcp_lists")

    def connection(self):
        server, key = self.stage.server, self.client.api.key
        if self.rng.random() < OVER_STDIO:
            return mcp_host.over_stdio(Cli(server.client_env).having(AIRLOCK_API_KEY=key))
        return mcp_host.over_http(server, key, mode=self.rng.choice(["auto", "legacy"]))

    def try_call(self, tool, **arguments):
        """A broken connection ends the SDK's session, so each call has its own."""
        with as_setbacks(ExceptionGroup, RuntimeError, MCPError), self.connection() as host:
            return host.begin(tool, **arguments).result()

    def call(self, tool, sandbox=None, **arguments):
        if sandbox:
            arguments["sandbox_id"] = sandbox.id
        if (result := self.try_call(tool, **arguments)).is_error:
            raise Setback(f"{tool}: {mcp_host.text_of(result)}")
        return result

    def text(self, tool, sandbox, **arguments):
        return mcp_host.text_of(self.call(tool, sandbox, **arguments))

    def make(self):
        return self.call("create_sandbox").structured_content["sandbox_id"]

    def end(self, sandbox):
        return not self.is_gone(sandbox.id) and self.call("delete_sandbox", sandbox)

    def run(self, sandbox, command):
        text = self.text("run_command", sandbox, command=command, timeout_seconds=600)
        return text.removesuffix(SUCCESS)

    def write_file(self, sandbox, path, text):
        self.call("write_file", sandbox, path=path, content=text)

    def read_file(self, sandbox, path):
        return self.text("read_file", sandbox, path=path)

    def mcp_rollback(self, sandbox):
        for old in sandbox.checkpoints:
            sandbox.delete_checkpoint(old)
        name = self.new_word()
        if not sandbox.act_through(
            lambda: self.call("checkpoint_sandbox", sandbox, name=name), "checkpoint", name=name
        ):
            return False
        sandbox.write(self.new_word())
        return sandbox.act_through(
            lambda: self.call("rollback_sandbox", sandbox, checkpoint=name),
            "rollback",
            snapshot_name=name,
            auto_restart=True,
        )

    def mcp_fork(self, parent):
        def fork():
            return self.call("fork_sandbox", parent, count=1).structured_content["sandbox_ids"][0]

        return self.obtain(fork, parent)

    def mcp_code(self, sandbox):
        word = self.new_word()
        cell = {"code": f"print({word!r} * 2)", "timeout_seconds": 600}
        assert word * 2 in self.client.persist(lambda: self.text("run_code", sandbox, **cell))

    def mcp_lists(self, sandbox):
        listed = self.client.persist(lambda: self.call("list_sandboxes")).structured_content
        assert [one["sandbox_id"] for one in listed["sandboxes"]] == [sandbox.id]
        assert "mark" in self.client.persist(lambda: self.text("list_files", sandbox, path="."))
