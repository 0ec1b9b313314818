"""Calls Airlock's MCP tools as a host does for its model. It needs no running server."""

import asyncio
import json
import os

from mcp import Client, StdioServerParameters
from mcp.types import TextContent


async def main() -> None:
    settings = {name: value for name, value in os.environ.items() if name.startswith("AIRLOCK_")}
    bridge = StdioServerParameters(command="airlock", args=["mcp"], env=settings)
    async with Client(bridge) as client:

        async def call(tool: str, **arguments: str) -> str:
            result = await client.call_tool(tool, arguments)
            text = "".join(block.text for block in result.content if isinstance(block, TextContent))
            if result.is_error:
                raise RuntimeError(text)
            return text

        box = json.loads(await call("create_sandbox"))["sandbox_id"]
        await call("write_file", sandbox_id=box, path="hello.sh", content="echo Hello, $((6 * 7))")
        print(await call("run_command", sandbox_id=box, command="sh hello.sh"))
        await call("delete_sandbox", sandbox_id=box)


asyncio.run(main())
