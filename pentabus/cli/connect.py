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
    """Point the settings at compose's Redis where that is meant. Say whether there is any bus.

    Otherwise they are left for `embedded.serve`. A folder's own data comes before a Redis that
    merely listens on compose's port, but not before a fleet that stands there.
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
async def connect(settings: Settings, *, commands: bool = False) -> AsyncIterator[AsyncClient]:
    """With `commands`, run a Coordinator to carry them out if none leads."""
    if not await find_fleet(settings):
        raise BusError(
            f"no fleet runs in {settings.folder} or at {embedded.locate(settings)}; start one with "
            "`pentabus up`, set PENTABUS_REDIS_URL, or use `pentabus run`"
        )
    async with AsyncExitStack() as stack:
        served = stack.enter_context(embedded.serve(settings, quiet=True))
        client = await stack.enter_async_context(AsyncClient(served.url, settings=settings))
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
