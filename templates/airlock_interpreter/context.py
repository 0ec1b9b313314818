"""A context is one Jupyter kernel, which runs one cell at a time."""

import asyncio
import sys
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from queue import Empty
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

from .lines import Line, error_line, line_of

KEEPALIVE_S = 5
START_TIMEOUT_S = 240
# A kernel ignores an interrupt that comes before the cell has begun, so it is repeated.
INTERRUPT_INTERVAL_S = 2
LIFE_CHECK_INTERVAL_S = 0.5


@dataclass
class Cell:
    code: str
    send: Callable[[Line], Awaitable[None]]
    variables: dict[str, str] = field(default_factory=dict)
    sandbox_variables: dict[str, str] = field(default_factory=dict)
    abandoned: asyncio.Event = field(default_factory=asyncio.Event)
    is_counted: bool = True


class KernelLost(Exception):
    pass


class Manager(AsyncKernelManager):
    language: str

    @property
    def kernel_spec(self) -> Any:
        # -P keeps a user's random.py from standing in for a module that the kernel needs.
        module = f"{__package__}.kernels"
        command = [sys.executable, "-P", "-m", module, self.language, "-f", "{connection_file}"]
        return KernelSpec(argv=command, language=self.language)


class Kernel:
    def __init__(self, language: str) -> None:
        path = f"/dev/shm/kernel-{uuid.uuid4()}"
        self.manager = Manager(transport="ipc", ip=path, connection_file=f"{path}.json")
        self.manager.language = language
        self.client: Any = None
        self.sandbox_variables: dict[str, str] = {}

    async def start(self, cwd: str) -> None:
        try:
            await self.manager.start_kernel(cwd=cwd)
            self.client = self.manager.client()
            self.client.start_channels(stdin=False, hb=False, control=False)
            await self.client.wait_for_ready(START_TIMEOUT_S)
        except (OSError, RuntimeError) as error:
            await self.close()
            raise KernelLost(f"the kernel did not start: {error}") from error

    async def kill(self) -> None:
        if self.manager.has_kernel:
            await self.manager.provisioner.kill()

    async def close(self) -> None:
        if self.client:
            self.client.shell_channel.close()
            self.client.iopub_channel.close()
        if self.manager.has_kernel:
            await self.manager.shutdown_kernel(now=True)

    def submit(self, cell: Cell) -> str:
        # Only what has changed is sent, so that a cell may overwrite a variable for good.
        lasting = dict(cell.sandbox_variables.items() - self.sandbox_variables.items())
        self.sandbox_variables.update(lasting)
        content = {
            "code": cell.code,
            "silent": False,
            "store_history": cell.is_counted,
            "allow_stdin": False,
            "stop_on_error": False,
        }
        metadata = {"lasting": lasting, "passing": cell.variables}
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        return str(request["msg_id"])

    async def next_output(self, request_id: str) -> dict[str, Any]:
        while True:
            try:
                message: dict[str, Any] = await self.client.get_iopub_msg(
                    timeout=LIFE_CHECK_INTERVAL_S
                )
            except Empty:
                if not await self.manager.is_alive():
                    raise KernelLost("the kernel has ended, and its variables are lost") from None
            else:
                if message["parent_header"].get("msg_id") == request_id:
                    return message

    async def interrupt_once_set(self, abandoned: asyncio.Event) -> None:
        await abandoned.wait()
        while await self.manager.is_alive():
            await self.manager.interrupt_kernel()
            await asyncio.sleep(INTERRUPT_INTERVAL_S)

    async def run(self, cell: Cell) -> None:
        request_id = self.submit(cell)
        interrupter = asyncio.create_task(self.interrupt_once_set(cell.abandoned))
        try:
            while True:
                message = await self.next_output(request_id)
                if message["content"].get("execution_state") == "idle":
                    break
                if line := line_of(message["msg_type"], message["content"], time.time_ns()):
                    await cell.send(line)
        finally:
            interrupter.cancel()
        # The replies repeat what the output has said.
        while await self.client.shell_channel.msg_ready():
            await self.client.get_shell_msg()


async def keep_alive(cell: Cell) -> None:
    while True:
        await asyncio.sleep(KEEPALIVE_S)
        await cell.send({"type": "keepalive"})


class Context:
    def __init__(self, language: str, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self.kernel: Kernel | None = None
        self.turn = asyncio.Lock()
        self.is_closed = False

    async def drop_kernel(self) -> None:
        kernel, self.kernel = self.kernel, None
        if kernel:
            await kernel.close()

    async def living_kernel(self) -> Kernel:
        if self.is_closed:
            raise KernelLost("the context has been removed")
        if not self.kernel:
            kernel = Kernel(self.language)
            await kernel.start(self.cwd)
            self.kernel = kernel
        return self.kernel

    async def start(self) -> None:
        async with self.turn:
            await self.living_kernel()

    async def stop(self) -> None:
        """Does not wait for a cell, which may never end."""
        kernel = self.kernel
        if kernel:
            await kernel.kill()
        async with self.turn:
            if self.kernel is kernel or self.is_closed:
                await self.drop_kernel()

    async def restart(self) -> None:
        await self.stop()
        await self.start()

    async def close(self) -> None:
        self.is_closed = True
        await self.stop()

    async def execute(self, cell: Cell) -> None:
        keeper = asyncio.create_task(keep_alive(cell))
        try:
            async with self.turn:
                try:
                    kernel = await self.living_kernel()
                    if not cell.abandoned.is_set():
                        await kernel.run(cell)
                except KernelLost as loss:
                    await self.drop_kernel()
                    await cell.send(error_line("DeadKernelError", str(loss), []))
        finally:
            keeper.cancel()
