"""Serves E2B's interpreter protocol. The host has checked the caller's token."""

import asyncio
import base64
import json
import os
import re
from contextlib import suppress
from typing import Any

from tornado.iostream import StreamClosedError
from tornado.web import Application, HTTPError, RequestHandler

from .context import Cell, Context
from .lines import Line

PORT = 49999
HOME = "/home/user"
CONTEXTS_MAX = 32
HEAD_MAX = 1 << 20
BODY_MAX = 64 << 20
ENVIRONMENT_HEADER = "Airlock-Environment"
LANGUAGES = {"python": "python", "javascript": "javascript", "js": "javascript", "bash": "bash"}

contexts: dict[str, Context] = {}  # by id, oldest first
defaults: dict[str, Context] = {}  # by language


class Refusal(HTTPError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(status)
        self.message = message


def language_named(name: str | None) -> str:
    language = LANGUAGES.get((name or "python").strip().lower())
    if not language:
        raise Refusal(400, f"there is no kernel for '{name}'; use python, javascript or bash")
    return language


def add_context(language: str, cwd: str) -> Context:
    if len(contexts) >= CONTEXTS_MAX:
        raise Refusal(409, f"a sandbox has at most {CONTEXTS_MAX} contexts; remove one")
    context = Context(language, cwd)
    contexts[context.id] = context
    return context


def default_context(language: str) -> Context:
    if language not in defaults or defaults[language].id not in contexts:
        defaults[language] = add_context(language, HOME)
    return defaults[language]


def find_context(context_id: str) -> Context:
    if context_id not in contexts:
        raise Refusal(404, f"there is no context '{context_id}'")
    return contexts[context_id]


def describe(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": context.language, "cwd": context.cwd}


def text_field(body: dict[str, Any], name: str) -> str | None:
    value = body.get(name)
    if value is not None and not isinstance(value, str):
        raise Refusal(400, f"`{name}` must be a string")
    return value


def cell_variables(body: dict[str, Any]) -> dict[str, str]:
    variables = body.get("env_vars") or {}
    if not isinstance(variables, dict):
        raise Refusal(400, "`env_vars` must be an object")
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise Refusal(400, f"`env_vars`: '{name}' is no name for a variable")
        if not isinstance(value, str) or "\0" in value:
            raise Refusal(400, f"`env_vars`: {name} must be a string without NUL")
    return variables


class Handler(RequestHandler):
    def body(self) -> dict[str, Any]:
        try:
            body = json.loads(self.request.body or b"{}")
        except ValueError as error:
            raise Refusal(400, f"the body is not JSON: {error}") from error
        if not isinstance(body, dict):
            raise Refusal(400, "the body must be a JSON object")
        return body

    def reply(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(json.dumps(value))

    def write_error(self, status: int, **details: Any) -> None:
        error = details["exc_info"][1]
        self.reply({"code": status, "message": getattr(error, "message", str(error))})


class Health(Handler):
    def get(self) -> None:
        self.reply("OK")


class Contexts(Handler):
    def get(self) -> None:
        self.reply([describe(context) for context in contexts.values()])

    async def post(self) -> None:
        body = self.body()
        language = language_named(text_field(body, "language"))
        cwd = os.path.join(HOME, text_field(body, "cwd") or HOME)
        if not os.path.isdir(cwd) or not os.access(cwd, os.X_OK):
            raise Refusal(400, f"`cwd`: {cwd} is no directory that the user can enter")
        context = add_context(language, cwd)
        try:
            await context.start()
        except Exception:
            contexts.pop(context.id, None)
            raise
        self.reply(describe(context))


class OneContext(Handler):
    async def delete(self, context_id: str) -> None:
        await contexts.pop(find_context(context_id).id).close()


class Restart(Handler):
    async def post(self, context_id: str) -> None:
        await find_context(context_id).restart()


class Execute(Handler):
    def initialize(self) -> None:
        self.abandoned = asyncio.Event()

    def on_connection_close(self) -> None:
        self.abandoned.set()

    async def send(self, line: Line) -> None:
        # In ASCII, since the JavaScript SDK decodes each piece of the reply on its own.
        self.write(json.dumps(line) + "\n")
        with suppress(StreamClosedError):
            await self.flush()

    def sandbox_variables(self) -> dict[str, str]:
        encoded = self.request.headers.get(ENVIRONMENT_HEADER)
        return dict(json.loads(base64.b64decode(encoded))) if encoded else {}

    async def post(self) -> None:
        body = self.body()
        code = text_field(body, "code")
        context_id = text_field(body, "context_id")
        language = text_field(body, "language")
        if code is None:
            raise Refusal(400, "`code` is missing")
        if context_id and language:
            raise Refusal(400, "give `context_id` or `language`, not both")
        cell = Cell(code, self.send, cell_variables(body), self.sandbox_variables(), self.abandoned)
        context = (
            find_context(context_id) if context_id else default_context(language_named(language))
        )

        self.set_header("Content-Type", "application/x-ndjson")
        self.flush()
        await context.execute(cell)
        await self.send({"type": "end_of_execution"})


async def warm_up() -> None:
    """All that happens before the port opens is in the snapshot, and costs a sandbox nothing."""

    async def check(line: Line) -> None:
        if line["type"] == "error":
            raise SystemExit(f"cannot warm up: {line['value']}\n{line['traceback']}")

    code = f"__import__('runpy').run_module('{__package__}.warm_up') and None"
    await default_context("python").execute(Cell(code, check, is_counted=False))
    await default_context("javascript").start()


async def main() -> None:
    await warm_up()
    routes = [
        ("/health", Health),
        ("/execute", Execute),
        ("/contexts", Contexts),
        ("/contexts/([^/]+)", OneContext),
        ("/contexts/([^/]+)/restart", Restart),
    ]
    Application(routes, log_function=lambda _: None).listen(
        PORT, "127.0.0.1", max_header_size=HEAD_MAX, max_body_size=BODY_MAX
    )
    await asyncio.Event().wait()


asyncio.run(main())
