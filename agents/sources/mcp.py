"""Build tools that call an MCP server, over stdio or streamable HTTP.

The tools are listed at start-up over a connection that then closes. The first call opens a lasting
one, so a worker that never calls a server keeps no process for it.
"""

import asyncio
import logging
import os
import re
import shlex
import threading
from base64 import b64decode
from collections import deque
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from pentabus.agents.sources.parameters import CONTEXT, Builder, signature_of
from pentabus.agents.toolbox.context import Context
from pentabus.agents.toolbox.definition import Tool
from pentabus.agents.toolbox.secrets import Secrets
from pentabus.shared.errors import InputError, ToolError, UnknownOutcomeError, describe
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump, load, shorten

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

_START_SECONDS = 120  # npx and uvx may have to download the server first
_URL_SECRETS = re.compile(r"(?<=//)[^/]*@|\?.*")  # a URL's login and its query
_log = logging.getLogger("pentabus")


class McpServer:
    def __init__(self, words: list[str], env: dict[str, str], settings: Settings) -> None:
        self._url = words[0] if words[0].startswith(("http://", "https://")) else None
        try:
            self._command = shlex.split(words[0]) if len(words) == 1 and not self._url else words
            self._name = f'the MCP server "{_URL_SECRETS.sub("", self._command[0])}"'
        except (ValueError, IndexError):
            raise InputError("mcp must be a URL or a command, with its quotes closed") from None
        self._env = env
        self._settings = settings
        self._secrets = Secrets(settings)
        self._stderr_tail: deque[str] = deque(maxlen=5)
        self._connection: asyncio.Task[None] | None = None

    def builders(self, trust_hints: bool) -> dict[str, Builder]:
        try:
            import_module("mcp")
        except ImportError:
            raise InputError("MCP servers need the extra: pip install 'pentabus[mcp]'") from None
        # The SDK logs what a server sent, secrets and all. Whatever matters is also raised.
        logging.getLogger("mcp").addHandler(logging.NullHandler())
        with closing(BackgroundLoop()) as background:
            try:
                listed = load(self._secrets.json(dump(background.call(self._list()))))
            except ToolError as error:
                raise InputError(str(error)) from None
        return {entry["name"]: partial(self._tool, entry, trust_hints) for entry in listed}

    async def close(self) -> None:
        if connection := self._connection:
            self._disconnect()
            await asyncio.wait([connection])

    def _tool(self, entry: Json, trust_hints: bool, options: dict[str, Json]) -> Tool:
        async def call(**arguments: Json) -> Json:
            ctx = arguments.pop(CONTEXT)
            return _output(await self._call(entry["name"], arguments), ctx)

        signature = signature_of(options["name"], entry["input_schema"], entry["description"] or "")
        signature.returns, signature.context = entry["output_schema"], CONTEXT
        hints = (trust_hints and options.get("idempotent", True) and entry["annotations"]) or {}
        hinted = {key: hints.get(f"{key}_hint") is True for key in ("read_only", "idempotent")}
        options = hinted | options
        return Tool(call, signature, **options)

    async def _list(self) -> list[Json]:
        from mcp import MCPError

        listed: list[Json] = []
        try:
            async with asyncio.timeout(_START_SECONDS):
                client, cursor = await self._client(), None
                while True:
                    page = await client.list_tools(cursor=cursor)
                    listed += [entry.model_dump(by_alias=False) for entry in page.tools]
                    if not (cursor := page.next_cursor):
                        return listed
        except (MCPError, TimeoutError, ValueError) as error:
            raise ToolError(f"{self._name} did not list its tools: {describe(error)}") from None
        finally:
            await self.close()

    async def _call(self, name: str, arguments: dict[str, Json]) -> "CallToolResult":
        from mcp.shared.exceptions import ConnectionClosedError

        client = await self._client()
        try:
            return await client.call_tool(name, arguments)
        except ConnectionClosedError:
            raise UnknownOutcomeError(f"{self._name} went away during the call") from None

    async def _client(self) -> "Client":
        """Return a live client. Ping an old connection first, since a call is never sent twice."""
        from mcp import MCPError
        from mcp.types import METHOD_NOT_FOUND

        if (connection := self._connection) and not connection.done():
            client = await self._connected()
            try:
                await client.session.send_ping()
                return client
            except MCPError as error:
                if error.code == METHOD_NOT_FOUND:  # the newest protocol has no ping
                    return client
            if self._connection is connection:
                self._disconnect()
        if self._connection is None or self._connection.done():
            self._opened: asyncio.Future[Client | str] = asyncio.Future()
            self._closing = asyncio.Event()
            self._connection = asyncio.create_task(self._hold(self._opened, self._closing))
        return await self._connected()

    async def _connected(self) -> "Client":
        opened = await asyncio.shield(self._opened)
        if isinstance(opened, str):
            raise ToolError(f"cannot connect to {self._name}: {opened}")
        return opened

    def _disconnect(self) -> None:
        if self._connection and not self._opened.done():
            self._connection.cancel()
        self._closing.set()
        self._connection = None

    async def _hold(self, opened: "asyncio.Future[Client | str]", closing: asyncio.Event) -> None:
        """Hold one connection open. The SDK requires that the task that opened it closes it."""
        reason = "it was closed"
        try:
            async with AsyncExitStack() as stack, asyncio.timeout(_START_SECONDS) as limit:
                opened.set_result(await self._open(stack))
                limit.reschedule(None)
                await closing.wait()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            reason = "\n".join([describe(cause), *self._stderr_tail])
        finally:
            if not opened.done():
                opened.set_result(reason)

    async def _open(self, stack: AsyncExitStack) -> "Client":
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        from pentabus.agents.builtin.web.fetch import named

        if self._url:
            host = named(httpx2.URL(self._url), self._settings.toolbox.hosts)
            timeout = httpx2.Timeout(None, connect=10)  # a tool's own timeout bounds its call
            headers = host.headers if host else {}
            http = httpx2.AsyncClient(headers=headers, timeout=timeout, trust_env=False)
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                self._url, http_client=http, keep_open_on_network_error=True
            )
            return await stack.enter_async_context(Client(transport))
        command, *args = self._command
        program = StdioServerParameters(
            command=command, args=args, env=self._env, cwd=self._settings.folder
        )
        reading, writing = os.pipe()
        threading.Thread(target=self._read_stderr, args=(reading,), daemon=True).start()
        with os.fdopen(writing, "w") as errors:
            return await stack.enter_async_context(Client(stdio_client(program, errors)))

    def _read_stderr(self, pipe: int) -> None:
        with os.fdopen(pipe, errors="replace") as lines:
            for line in lines:
                self._stderr_tail.append(shorten(self._secrets.text(line.rstrip()), 500))
                _log.debug("%s: %s", self._name, self._stderr_tail[-1])


def _text(part: Json, ctx: Context) -> str:
    """Describe one part of a result. An image or a PDF is attached, for a model to see."""
    if getattr(part, "type", None) == "resource_link":
        return f"[{part.name}]({part.uri})"
    if (text := getattr(part, "text", None)) is not None:
        return str(text)
    name = str(getattr(part, "uri", None) or f"image {len(ctx.media) + 1}")
    try:
        ctx.attach(name, b64decode(getattr(part, "blob", None) or part.data))
    except (ToolError, ValueError):
        return "[left out: not text, or too large]"
    return f"[attached: {name}]"


def _output(result: "CallToolResult", ctx: Context) -> Json:
    text = "\n".join(_text(getattr(part, "resource", part), ctx) for part in result.content)
    if result.is_error:
        raise ToolError(text or "the tool failed, and gave no reason")
    if result.structured_content is not None:
        return result.structured_content
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return load(text)
    return text
