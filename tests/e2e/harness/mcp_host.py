"""An MCP host for tests without an event loop: the official SDK, in a thread."""

import tempfile
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from .server import SANITIZER_REPORT
from .wait import deadline


def text_of(result):
    return "".join(block.text for block in result.content if block.type == "text")


class Host:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def begin(self, tool, **arguments):
        """A future of the result. Canceling it cancels the call."""
        return self.portal.start_task_soon(partial(self.client.call_tool, tool, arguments))

    def call(self, tool, **arguments):
        """The result of a call that must succeed."""
        result = self.begin(tool, **arguments).result()
        assert not result.is_error, result
        return result

    def text(self, tool, **arguments):
        return text_of(self.call(tool, **arguments))

    def complaint(self, tool, **arguments):
        """The text of a call that must fail."""
        result = self.begin(tool, **arguments).result()
        assert result.is_error, result
        return text_of(result)

    def create(self, **arguments):
        return self.call("create_sandbox", **arguments).structured_content["sandbox_id"]

    def listed(self):
        sandboxes = self.call("list_sandboxes").structured_content["sandboxes"]
        return [sandbox["sandbox_id"] for sandbox in sandboxes]


@contextmanager
def connected(transport, mode):
    client = Client(transport, mode=mode, read_timeout_seconds=deadline(180))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Host(portal, client)


def over_http(server, key=None, mode="auto"):
    """With the mode "legacy" the SDK begins with a handshake, as hosts did until 2026."""

    @asynccontextmanager
    async def transport():
        headers = {"Authorization": f"Bearer {key or server.key}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=deadline(180), trust_env=False) as http,
            streamable_http_client(f"{server.url}/mcp", http_client=http) as streams,
        ):
            yield streams

    return connected(transport(), mode)


@contextmanager
def over_stdio(cli, *flags, mode="auto"):
    command, *words = map(str, [*cli.program, "mcp", *flags])
    env = {name: str(value) for name, value in cli.env.items()}
    with tempfile.TemporaryFile("w+") as log:
        bridge = stdio_client(StdioServerParameters(command=command, args=words, env=env), log)
        with connected(bridge, mode) as host:
            yield host
        log.seek(0)
        assert not SANITIZER_REPORT.search(said := log.read()), said
