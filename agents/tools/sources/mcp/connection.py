"""One connection to an MCP server, over stdio or streamable HTTP, which opens again if it drops."""

import asyncio
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from contextvars import Context

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.oauth import OAuthError
from mcp.client.session import ElicitationFnT
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

from pentabus.agents.tools.builtin.web.fetch import named
from pentabus.agents.tools.sources.mcp.entry import McpEntry
from pentabus.agents.tools.sources.mcp.login import Login, explain, uses_proxy
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.shared.errors import ToolError, describe
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten

START_SECONDS = 120  # npx and uvx may have to download the server first
_LISTEN_AGAIN_SECONDS = 10
_NETWORK_VARIABLE = re.compile(
    r"(?i)(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)
_log = logging.getLogger("pentabus")
# The SDK logs what a server sent, secrets and all. Whatever matters is also raised.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    def __init__(
        self,
        entry: McpEntry,
        settings: Settings,
        on_question: ElicitationFnT,
        user: str | None = None,
    ) -> None:
        self._user = user  # whose login it uses
        self.secrets = Secrets(settings)  # and the latest access tokens
        self.on_change: Callable[[], object] | None = None  # its tools may be different now
        self.may_change = False  # the server says that its tools can
        self._entry = entry
        self._settings = settings
        self._on_question = on_question
        self._tokens: deque[str] = deque(maxlen=4)
        self._stderr_tail: deque[str] = deque(maxlen=5)
        self._holding: asyncio.Task[None] | None = None
        self._closing_down: set[asyncio.Task[None]] = set()

    @property
    def is_open(self) -> bool:
        return self._holding is not None and not self._holding.done()

    @property
    def may_log_in(self) -> bool:
        """Not a command, nor a server whose key is in the settings."""
        url = httpx2.URL(self._entry.url or "")
        host = named(url, self._settings.toolbox.hosts)
        has_key = url.userinfo or (host and "authorization" in map(str.lower, host.headers))
        return bool(self._entry.url) and not has_key

    async def client(self) -> Client:
        """Return a live client. Ping an old connection first, since a call is never sent twice."""
        if self.is_open:
            holding, client = self._holding, await self._connected()
            try:
                await client.session.send_ping()
                return client
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND:  # the newest protocol has no ping
                    return client
            if self._holding is holding:
                self._drop()
        if not self.is_open:
            self._opened: asyncio.Future[Client | str] = asyncio.Future()
            self._closing = asyncio.Event()
            holder = self._hold(self._opened, self._closing)
            self._holding = asyncio.create_task(holder, context=Context())  # and not this call's
        return await self._connected()

    def _drop(self) -> None:
        if holding := self._holding:
            if not self._opened.done():
                holding.cancel()
            self._closing.set()
            self._holding = None
            self._closing_down.add(holding)
            holding.add_done_callback(self._closing_down.discard)

    async def close(self) -> None:
        self._drop()
        if self._closing_down:
            await asyncio.wait(self._closing_down)

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = (
            explain(error, self._entry, self._user)
            if isinstance(error, OAuthError)
            else describe(error)
        )
        return self.secrets.text(text)

    async def _connected(self) -> Client:
        opened = await asyncio.shield(self._opened)
        if isinstance(opened, str):
            raise ToolError(f"cannot connect to {self._entry}: {opened}")
        return opened

    async def _hold(self, opened: asyncio.Future[Client | str], closing: asyncio.Event) -> None:
        """Hold one connection open. The SDK requires that the task that opened it closes it."""
        reason = "it was closed"
        self._stderr_tail.clear()  # the last process may have logged another user's call
        try:
            async with AsyncExitStack() as stack, asyncio.timeout(START_SECONDS) as limit:
                client = await self._open(stack)
                tools = client.server_capabilities.tools
                self.may_change = bool(tools and tools.list_changed)
                if self.on_change:
                    stack.callback(asyncio.create_task(self._listen(client)).cancel)
                opened.set_result(client)
                limit.reschedule(None)
                await closing.wait()
        except Exception as error:
            reason = "\n".join([self.explain(error), *self._stderr_tail])
        finally:
            if not opened.done():
                opened.set_result(reason)

    async def _listen(self, client: Client) -> None:
        """The newest protocol tells of changes only on request. Older ones reach `_on_message`."""
        with suppress(ListenNotSupportedError):
            while self.may_change:
                with suppress(MCPError, OAuthError, SubscriptionLost):
                    async with client.listen(tools_list_changed=True) as changes:
                        self._changed()
                        async for _ in changes:
                            self._changed()
                await asyncio.sleep(_LISTEN_AGAIN_SECONDS)
        self._changed()  # since the last connection

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed()

    def _changed(self) -> None:
        if self.on_change:
            self.on_change()

    async def _open(self, stack: AsyncExitStack) -> Client:
        if url := self._entry.url:
            http = await stack.enter_async_context(self._http_client(url, stack))
            transport = streamable_http_client(
                url, http_client=http, keep_open_on_network_error=True
            )
        else:
            command, *args = self._entry.mcp
            network = {k: v for k, v in os.environ.items() if _NETWORK_VARIABLE.fullmatch(k)}
            program = StdioServerParameters(
                command=command, args=args, env=network | self._entry.env, cwd=self._settings.folder
            )
            reading, writing = os.pipe()
            threading.Thread(target=self._read_stderr, args=(reading,), daemon=True).start()
            transport = stdio_client(program, stack.enter_context(os.fdopen(writing, "w")))
        client = Client(
            transport,
            elicitation_callback=self._on_question,
            message_handler=self._on_message,
            cache=None,
        )
        return await stack.enter_async_context(client)

    def _http_client(self, url: str, stack: AsyncExitStack) -> httpx2.AsyncClient:
        host = named(httpx2.URL(url), self._settings.toolbox.hosts)
        http = httpx2.AsyncClient(
            headers=host.headers if host else {},
            timeout=httpx2.Timeout(None, connect=10),  # a tool's own timeout bounds its call
            trust_env=uses_proxy(url),
        )
        if self.may_log_in:
            http.auth = Login(self._entry, self._settings, stack, self._user)
            http.event_hooks["request"].append(self._note_token)
        return http

    async def _note_token(self, request: httpx2.Request) -> None:
        token = request.headers.get("authorization", "").partition(" ")[2]
        if token and token not in self._tokens:
            self._tokens.append(token)
            self.secrets = Secrets(self._settings, {token: token for token in self._tokens})

    def _read_stderr(self, pipe: int) -> None:
        with os.fdopen(pipe, errors="replace") as lines:
            for line in lines:
                self._stderr_tail.append(shorten(self.secrets.text(line.rstrip()), 500))
                _log.debug("%s: %s", self._entry, self._stderr_tail[-1])
