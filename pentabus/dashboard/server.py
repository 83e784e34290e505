"""The web server: the page's files, and the API behind the token."""

import socket
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from ipaddress import ip_address

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from pentabus.client import AsyncClient
from pentabus.dashboard.api import Api
from pentabus.dashboard.guard import add_headers, require_token
from pentabus.shared.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"cannot listen on {host}, port {port}: {cause}; choose another --port or --host"
        ) from None


class Server(uvicorn.Server):
    def __init__(self, client: AsyncClient, token: str, listener: socket.socket) -> None:
        self._api = Api(client)
        self._listener = listener
        files = StaticFiles(packages=[("pentabus.dashboard", "static")], html=True)
        api = require_token(self._api.app, token)
        app = Starlette(routes=[Mount("/api", api), Mount("/", files)])
        super().__init__(
            uvicorn.Config(
                partial(add_headers, app),
                factory=True,
                lifespan="off",
                ws="none",
                log_level="error",
                server_header=False,
                timeout_graceful_shutdown=5,
            )
        )

    @property
    def url(self) -> str:
        host, port, *_ = self._listener.getsockname()
        host = "127.0.0.1" if ip_address(host).is_unspecified else host
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

    async def run_until_stopped(self) -> None:
        with closing(self._api):
            await self.serve([self._listener])

    def stop(self) -> None:
        self._api.stopping.set()
        self.should_exit = True

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leave signals to our caller: uvicorn would raise them again after it has stopped."""
        return nullcontext()
