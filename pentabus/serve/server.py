"""`pentabus serve`: the app on a port, for all the agents of the settings."""

import resource
from contextlib import AbstractContextManager, nullcontext, suppress

import uvicorn

from pentabus.dashboard.server import listen
from pentabus.fleet import open_fleet
from pentabus.serve.application import Application
from pentabus.serve.jobs import Served
from pentabus.serve.keys import is_loopback
from pentabus.shared.errors import InputError, SettingsError
from pentabus.shared.settings import Settings

_FILES_PER_REQUEST = 4  # its own socket, Redis's, the model's, and one to spare


class Server(uvicorn.Server):
    def __init__(self, settings: Settings, host: str, port: int) -> None:
        if not (settings.serve.keys or is_loopback(host)):
            raise InputError(f"to listen on {host}, give each user a key under `serve.keys`")
        names = settings.serve.agents or [*settings.agents] or ["default"]
        try:
            for name in names:
                settings.agent(name)
        except InputError as error:
            raise SettingsError(f"serve.agents: {error}") from None
        served = Served({name: name for name in names}, prefers_fleet=True)
        # It always has a worker, for the jobs that it began before a standing fleet was there.
        self.app = Application(
            settings, served, lambda: open_fleet(settings, alone=True, service="serve")
        )
        _allow_files(1024 + _FILES_PER_REQUEST * settings.serve.open_requests)
        self._listener = listen(host, port)
        super().__init__(
            uvicorn.Config(
                self.app, lifespan="off", ws="none", log_level="error", server_header=False
            )
        )

    @property
    def url(self) -> str:
        host, port, *_ = self._listener.getsockname()
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def run_until_stopped(self) -> None:
        with self._listener:
            await self.serve([self._listener])

    def stop(self) -> None:
        """Open replies are cut off. Their jobs are kept, and callers that retry get them."""
        self.should_exit = True
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leave signals to our caller: uvicorn would raise them again after it has stopped."""
        return nullcontext()


def _allow_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
