"""Notify waiters when their jobs end, over one connection for any number of them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pentabus.shared.redis.connection import Connection


class Endings:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._waiters: dict[str, list[asyncio.Event]] = {}
        self._reader: asyncio.Task[None] | None = None
        self._last = b"0"

    @contextmanager
    def listen(self, job: str) -> Iterator[asyncio.Event]:
        """Yield an event that is set when the job may have ended. It is a hint, to be checked."""
        ended = asyncio.Event()
        waiters = self._waiters.setdefault(job, [])
        waiters.append(ended)
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._read())
        try:
            yield ended
        finally:
            waiters.remove(ended)
            if not waiters:
                del self._waiters[job]

    async def close(self) -> None:
        if self._reader:
            self._reader.cancel()
            with suppress(asyncio.CancelledError):
                await self._reader

    async def _read(self) -> None:
        redis, key = self._redis, self._redis.keys.endings
        while self._waiters:
            streams = await redis.retry(redis.read, {key: self._last}, 2000, 1)
            for self._last, fields in streams.get(key, ()):
                for ended in self._waiters.get(fields[b"job"].decode(), ()):
                    ended.set()
