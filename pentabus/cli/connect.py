"""Find the Redis that a command should talk to, and open a client on it."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from urllib.parse import urlsplit

from pentabus.client import AsyncClient
from pentabus.fleet import coordinating
from pentabus.local import embedded
from pentabus.replay.recording import Recording
from pentabus.shared.errors import BusError
from pentabus.shared.settings import Settings
from pentabus.terminal.io import warn


async def find_fleet(settings: Settings) -> bool:
    """Return whether there is a Redis to use: configured, embedded, or on Docker Compose's port.

    Only the last is written to the settings; `embedded.serve` handles the others. It is chosen if
    the folder has no Redis data of its own, or if a standing fleet runs on it.
    """
    if settings.redis.url or embedded.running_url(settings):
        return True
    has_data = (settings.state_folder / "redis").is_dir()
    url = embedded.locate(settings)
    address = urlsplit(url)
    with suppress(OSError, BusError):
        socket.create_connection((address.hostname, address.port or 0), 1).close()
        async with AsyncClient(url, settings=settings) as client:
            if not has_data or await client.standing():
                settings.redis.url = url
                return True
    return has_data


@asynccontextmanager
async def connect(
    settings: Settings, *, commands: bool = False, promise: str | None = None
) -> AsyncIterator[AsyncClient]:
    """Open a client. With `commands`, also run a Coordinator to apply them if none leads.

    `promise` names what has to outlast the command.
    """
    found = await find_fleet(settings)
    if promise:
        embedded.require_redis(settings, promise)
    if not found:
        raise BusError(
            f"no fleet runs in {settings.folder} or at {embedded.locate(settings)}; start one with "
            "`pentabus up`, set PENTABUS_REDIS_URL, or use `pentabus run`"
        )
    async with AsyncExitStack() as stack:
        stack.enter_context(embedded.serve(settings, quiet=True))
        client = await stack.enter_async_context(AsyncClient(settings=settings))
        if commands and not await client.leader():
            await stack.enter_async_context(coordinating(settings))
        yield client


async def read_recording(settings: Settings, id: str) -> Recording:
    if await find_fleet(settings):
        try:
            async with connect(settings) as client:
                await client.check()
                return await Recording.read(settings, client, id)
        except BusError as error:
            warn(f"{error}; looking in the archive")
    return await Recording.read(settings, None, id)
