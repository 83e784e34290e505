"""Wait for new entries of many streams at once, without a connection and a call for each."""

import asyncio
from contextlib import suppress

from pentabus.shared.errors import BusError
from pentabus.shared.redis.connection import Connection, Entry, Word

_MOST_ALONE = 8  # readers that wait on a connection of their own, and so with no delay
_TICK_SECONDS = 0.05  # between the calls that serve the others
_PAGE = 1000


def position(id: str) -> tuple[int, int]:
    time, _, sequence = id.partition("-")
    return int(time), int(sequence or 0)


class Tails:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._alone = 0
        self._waiters: dict[asyncio.Future[list[Entry]], tuple[str, str]] = {}
        self._reader: asyncio.Task[None] | None = None

    def close(self) -> None:
        if self._reader:
            self._reader.cancel()

    async def read(self, key: str, after: str, seconds: float) -> list[Entry]:
        """Return a page of the entries after an id, waiting this long if there are none."""
        is_sharing = self._reader is not None and not self._reader.done()
        if not seconds or (self._alone < _MOST_ALONE and not is_sharing):
            self._alone += bool(seconds)
            try:
                return (await self._redis.read({key: after}, _PAGE, seconds)).get(key, [])
            finally:
                self._alone -= bool(seconds)
        waiter = asyncio.Future[list[Entry]]()
        self._waiters[waiter] = key, after
        if not is_sharing:
            self._reader = asyncio.create_task(self._share())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await waiter
            return []
        finally:
            del self._waiters[waiter]

    async def _share(self) -> None:
        while self._waiters:
            waiters = dict(self._waiters)
            # Of two readers of one stream, the one that is further behind comes last, and counts.
            places = sorted(waiters.values(), key=lambda place: position(place[1]), reverse=True)
            after: dict[str, Word] = dict(places)
            with suppress(BusError):  # each reader's time runs out, and its own check reports it
                streams = await self._redis.read(after, _PAGE, 0)
                for waiter, (key, last) in waiters.items():
                    entries = streams.get(key, [])
                    if last != after[key]:
                        entries = [e for e in entries if position(e[0].decode()) > position(last)]
                    if entries and not waiter.done():
                        waiter.set_result(entries)
            await asyncio.sleep(_TICK_SECONDS)
