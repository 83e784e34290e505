"""Build tools that call an MCP server, and follow the changes of its list.

The tools are listed at start-up over a connection that then closes. A command's first call opens a
lasting one, so a worker that never calls a server keeps no process for it.
"""

import asyncio
import logging
from base64 import b64decode
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from contextvars import Context as Variables
from functools import partial

from mcp import MCPError
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import CallToolResult

from pentabus.agents.tools.sources.mcp.calls import Calls
from pentabus.agents.tools.sources.mcp.connection import START_SECONDS, Connection
from pentabus.agents.tools.sources.mcp.entry import McpEntry
from pentabus.agents.tools.sources.parameters import CONTEXT, signature_of
from pentabus.agents.tools.toolbox.context import Context
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.shared.errors import InputError, PentabusError, ToolError, UnknownOutcomeError
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.settings import Settings
from pentabus.shared.users import is_guest
from pentabus.shared.values import Json, dump, load

_LIST_EVERY_SECONDS = 300  # for a server that does not tell of changes
_LIST_WAIT_SECONDS = 2
_MOST_IDLE = 32  # users' connections
_log = logging.getLogger("pentabus")


class McpServer:
    def __init__(self, entry: McpEntry, settings: Settings) -> None:
        self._entry = entry
        self._calls = Calls(str(entry))
        self._connect = partial(Connection, entry, settings, self._calls.on_question)
        self._connection = self._connect()  # the operator's, over which the tools are listed
        self._by_user: dict[str, Connection] = {}  # the least recently used first
        self._calling = Counter[str | None]()
        self._on_change: Callable[[list[Tool]], Awaitable[None]] | None = None
        self._stale = self._called = False
        self._listing: asyncio.Task[None] | None = None
        with closing(BackgroundLoop()) as background:
            try:
                self._listed = background.call(self._list())
            except ToolError as error:
                raise InputError(str(error)) from None
            finally:
                background.call(self._connection.close())
        entry.check([listed["name"] for listed in self._listed])
        self.tools = self._build(self._listed)

    async def follow(self, on_change: Callable[[list[Tool]], Awaitable[None]]) -> None:
        """Keep `tools` up to date until cancelled. `on_change` gets those that were replaced."""
        self._on_change, self._connection.on_change = on_change, self._list_soon
        try:
            while True:
                if self._entry.url or self._connection.is_open:
                    await self.refresh()
                await asyncio.sleep(_LIST_EVERY_SECONDS)
        finally:
            self._on_change = None
            if not self._called:  # a worker closes only the handlers that it has used
                await self.close()

    async def refresh(self) -> None:
        if self._on_change:
            await asyncio.wait([self._list_soon()])

    async def close(self) -> None:
        self._connection.on_change = None
        if self._listing:
            self._listing.cancel()
        self._calls.close()
        await asyncio.gather(*(one.close() for one in (self._connection, *self._by_user.values())))

    def _list_soon(self) -> asyncio.Task[None]:
        self._stale = True
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._list_again(), context=Variables())
        return self._listing

    async def _list_again(self) -> None:
        while self._stale:
            self._stale = False
            try:
                if (listed := await self._list()) != self._listed and self._on_change:
                    self._listed = listed
                    old, self.tools = self.tools, self._build(listed)
                    await self._on_change(old)
            except PentabusError as error:
                _log.warning("%s; its tools stay as they were", error)
                return

    async def _list(self) -> list[Json]:
        listed: list[Json] = []
        try:
            async with asyncio.timeout(START_SECONDS):
                client, cursor = await self._connection.client(), None
                while True:
                    page = await client.list_tools(cursor=cursor)
                    listed += [entry.model_dump(by_alias=False) for entry in page.tools]
                    if not (cursor := page.next_cursor):
                        return list(load(self._connection.secrets.json(dump(listed))))
        except (MCPError, OAuthError, TimeoutError, ValueError) as error:
            why = self._connection.explain(error)
            raise ToolError(f"{self._entry} did not list its tools: {why}") from None

    def _build(self, listed: list[Json]) -> list[Tool]:
        return self._entry.build({one["name"]: partial(self._tool, one) for one in listed})

    def _tool(self, listed: Json, options: dict[str, Json]) -> Tool:
        async def call(**arguments: Json) -> Json:
            ctx = arguments.pop(CONTEXT)
            return _output(await self._call(listed["name"], arguments, ctx), ctx)

        description = listed["description"] or ""
        signature = signature_of(options["name"], listed["input_schema"], description)
        signature.returns, signature.context = listed["output_schema"], CONTEXT
        trusted = self._entry.trust_hints and options.get("idempotent", True)
        hints = (trusted and listed["annotations"]) or {}
        hinted = {key: hints.get(f"{key}_hint") is True for key in ("read_only", "idempotent")}
        options = hinted | options
        tool = Tool(call, signature, **options)
        tool.url = self._entry.url or ""
        return tool

    def _connection_of(self, user: str | None) -> Connection:
        if (
            not (user and is_guest(user) and self._connection.may_log_in)
            or self._entry.oauth.shared
        ):
            return self._connection
        known = self._by_user.pop(user, None)
        self._by_user[user] = known or self._connect(user)
        return self._by_user[user]

    async def _close_idle(self) -> None:
        busy = {*self._calling, *self._calls.users()}
        idle = [user for user in self._by_user if user not in busy][:-_MOST_IDLE]
        await asyncio.gather(*(self._by_user.pop(user).close() for user in idle))

    async def _call(self, name: str, arguments: dict[str, Json], ctx: Context) -> CallToolResult:
        connection, self._called = self._connection_of(ctx.user), True
        self._calling += Counter([ctx.user])
        try:
            await self._close_idle()
            result = await self._calls.call(connection.client, name, arguments, ctx)
        except ConnectionClosedError:
            raise UnknownOutcomeError(f"{self._entry} went away during the call") from None
        except OAuthError as error:
            raise ToolError(f"{self._entry} refused: {connection.explain(error)}") from None
        except MCPError as error:
            raise ToolError(connection.explain(error)) from None
        finally:
            self._calling -= Counter([ctx.user])
        # A model's next turn must see what this call changed, and the news of it may come late.
        if connection.may_change and ctx.attempt.assignment.by_model:
            self._list_soon()
        if self._listing and not self._listing.done():
            await asyncio.wait([self._listing], timeout=_LIST_WAIT_SECONDS)
        text = result.model_dump_json(by_alias=True)
        hidden = connection.secrets.json(text)
        return result if hidden == text else CallToolResult.model_validate_json(hidden)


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


def _output(result: CallToolResult, ctx: Context) -> Json:
    text = "\n".join(_text(getattr(part, "resource", part), ctx) for part in result.content)
    if result.is_error:
        raise ToolError(text or "the tool failed, and gave no reason")
    if result.structured_content is not None:
        return result.structured_content
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return load(text)
    return text
