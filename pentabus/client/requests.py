"""Remember what each HTTP request started, so that any server finds it when the request repeats."""

import asyncio
from contextlib import suppress

from pentabus.shared.errors import BusError
from pentabus.shared.redis.connection import Connection

_KEPT_SECONDS = 86_400
_REPLIED_SECONDS = 600


class Requests:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._noting: dict[str, asyncio.Task[None]] = {}

    async def claim(self, user: str, digest: str, started: str, *, even_replied: bool) -> str:
        """Return what an earlier copy of the request started, or else record and return this."""
        key = self._redis.keys.request(user, digest)
        if noting := self._noting.get(key):  # its caller was quicker than our note
            await asyncio.wait([noting])
        words = started, _KEPT_SECONDS, int(even_replied)
        held = await self._redis.copied_script("claim", [key], words)
        return str(held.decode())

    def replied(self, user: str, digest: str, started: str) -> None:
        """It runs in the background, since a caller may hang up as soon as it has its reply."""
        key = self._redis.keys.request(user, digest)

        async def note() -> None:
            with suppress(BusError):  # the same request then gets the same reply once more
                await self._redis.script("replied", [key], [started, _REPLIED_SECONDS])

        self._noting[key] = task = asyncio.create_task(note())
        task.add_done_callback(lambda _: self._noting.pop(key, None))

    async def close(self) -> None:
        await asyncio.gather(*self._noting.values())
