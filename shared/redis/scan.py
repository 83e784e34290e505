"""List a namespace's keys, a few at a time, so that Redis goes on serving others."""

from collections.abc import AsyncIterator

from pentabus.shared.redis.connection import Connection


async def scan(redis: Connection, start: str) -> AsyncIterator[list[str]]:
    """Yield the keys that begin with `start`, which holds no wildcard. One may come twice."""
    cursor = b"0"
    while True:
        cursor, keys = await redis.script("scan", [redis.keys.format], [cursor, f"{start}*"])
        if keys:
            yield [key.decode() for key in keys]
        if int(cursor) == 0:
            return
