"""The ASGI app: it keeps a fleet open, and sends each request through the gate to its protocol."""

import asyncio
import logging
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from importlib import import_module
from importlib.util import find_spec

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.routing import BaseRoute, Match, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from pentabus.fleet import Fleet
from pentabus.serve.errors import RefusedError
from pentabus.serve.files import LINK
from pentabus.serve.gate import Gate
from pentabus.serve.jobs import Jobs, Served
from pentabus.serve.openai import error_body
from pentabus.shared.errors import BusError, PentabusError
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, shorten

# The start of a path -> the protocol's module here, the package that it needs, and its extra.
_PROTOCOLS = {
    "v1": ("openai", "starlette", "serve"),
    "ag-ui": ("ag_ui", "ag_ui", "ag-ui"),
    "a2a": ("a2a", "a2a", "a2a"),
    ".well-known": ("a2a", "a2a", "a2a"),
    "mcp": ("mcp", "mcp", "mcp"),
}
_CARD = re.compile(r"(/a2a/[^/]+)?/\.well-known/agent-card\.json")
_log = logging.getLogger("pentabus")


class Application:
    def __init__(
        self,
        settings: Settings,
        served: Served,
        open_fleet: Callable[[], AbstractAsyncContextManager[Fleet]],
    ) -> None:
        self._served, self._open_fleet = served, open_fleet
        self._gate = Gate(settings)
        self._routes: asyncio.Future[list[BaseRoute]] | None = None
        self._keeping: asyncio.Task[None] | None = None
        self._http: ASGIApp = self._serve
        if origins := settings.serve.origins:
            self._http = CORSMiddleware(self._serve, origins, ["*"], ["*"], expose_headers=["*"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._http if scope["type"] == "http" else Router(lifespan=self.lifespan)
        await app(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, _: object = None) -> AsyncIterator[None]:
        """For the app that mounts this one. Without it, the fleet starts at the first request."""
        try:
            await self._started()
            yield
        finally:
            if keeping := self._keeping:
                keeping.cancel()
                await asyncio.wait([keeping])

    async def _started(self) -> list[BaseRoute]:
        if self._routes is None or self._keeping is None or self._keeping.done():
            self._routes = asyncio.get_running_loop().create_future()
            self._keeping = asyncio.create_task(self._keep_open(self._routes))
        return await asyncio.shield(self._routes)

    async def _keep_open(self, ready: asyncio.Future[list[BaseRoute]]) -> None:
        """One task holds it all, since the MCP SDK must be closed by the task that opened it."""
        try:
            async with AsyncExitStack() as stack:
                names = {name for name, package, _ in _PROTOCOLS.values() if find_spec(package)}
                modules = [import_module(f"pentabus.serve.{name}") for name in sorted(names)]
                fleet = await stack.enter_async_context(self._open_fleet())
                jobs = Jobs(fleet, self._served, self._gate.keys)
                stack.push_async_callback(jobs.requests.close)
                routes = [await stack.enter_async_context(one.routes(jobs)) for one in modules]
                if key := self._gate.keys.local:
                    print(f"no serve.keys are set; the key is {key}", file=sys.stderr, flush=True)
                ready.set_result([route for some in routes for route in some])
                await asyncio.Future()
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = _path(scope)
        try:
            if _CARD.fullmatch(path) or LINK.fullmatch(path):  # neither needs a key
                await self._route(scope, receive, send)
            else:
                await self._gate.admit(self._route, scope, receive, send)
        except PentabusError as error:
            if isinstance(error, BusError):
                _log.warning("a request was refused: %s", error)
            refused = RefusedError.of(error)
            body = _rpc_error(refused) if path.startswith(("/a2a", "/mcp")) else error_body(refused)
            await JSONResponse(body, refused.status, refused.headers)(scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, found = _path(scope), Match.NONE
        for route in await self._started():
            match, more = route.matches(scope)
            if match == Match.FULL:
                # Without the handlers of an app that mounts us, our errors keep their own form.
                own = {**scope, **more, "starlette.exception_handlers": ({}, {})}
                return await route.handle(own, receive, send)
            found = match if match == Match.PARTIAL else found
        if found == Match.PARTIAL:
            raise RefusedError(405, "method_not_allowed", f"{path} takes no {scope['method']}")
        _, package, extra = _PROTOCOLS.get(path.lstrip("/").partition("/")[0], _PROTOCOLS["v1"])
        if not find_spec(package):
            missing = f"this protocol needs its extra on the server: pip install '.[{extra}]'"
            raise RefusedError(501, "not_installed", missing)
        known = "/v1/models, /v1/chat/completions, /v1/files, /ag-ui/AGENT, /a2a/AGENT and /mcp"
        raise RefusedError(
            404, "unknown_url", f"there is no {shorten(path, 80)}; there are {known}"
        )


def _rpc_error(error: RefusedError) -> Json:
    code = -32603 if error.status >= 500 else -32600
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": str(error)}}


def _path(scope: Scope) -> str:
    """The path below the place where the app is mounted."""
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))
