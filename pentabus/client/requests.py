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

    async def claim(self, digest: str, started: str, *, even_replied: bool) -> str:
        """Return what an earlier copy of the request started, or else record and return this."""
        if noting := self._noting.get(digest):  # its caller was quicker than our note
            await asyncio.wait([noting])
        words = started, _KEPT_SECONDS, int(even_replied)
        held = await self._redis.copied_script("claim", [self._redis.keys.request(digest)], words)
        return str(held.decode())

    def replied(self, digest: str, started: str) -> None:
        """It runs in the background, since a caller may hang up as soon as it has its reply."""

        async def note() -> None:
            with suppress(BusError):  # the same request then gets the same reply once more
                key = self._redis.keys.request(digest)
                await self._redis.script("replied", [key], [started, _REPLIED_SECONDS])

        self._noting[digest] = task = asyncio.create_task(note())
        task.add_done_callback(lambda _: self._noting.pop(digest, None))

    async def close(self) -> None:
        await asyncio.gather(*self._noting.values())
