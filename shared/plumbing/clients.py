"""Keep an SDK's clients between model calls, so that a turn needs no new connection.

Each serves one call at a time: a shared pool slows down with hundreds of streams open.
"""

import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from typing import Any

_IDLE_SECONDS = 4  # many servers close a connection after 5, and a request must not cross that


class Clients:
    """Bound to one event loop."""

    def __init__(self, most_idle: int = 256) -> None:
        self._most_idle = most_idle  # for each server
        self._idle: dict[Hashable, deque[tuple[Any, float]]] = {}

    @asynccontextmanager
    async def one(self, server: Hashable, make: Callable[[], Any]) -> AsyncIterator[Any]:
        """Lend a client. It is kept only if its call ends well."""
        idle = self._idle.setdefault(server, deque())
        while idle and idle[0][1] < time.monotonic() - _IDLE_SECONDS:
            await idle.popleft()[0].close()
        client, kept = idle.pop()[0] if idle else make(), False
        try:
            yield client
            if kept := len(idle) < self._most_idle:
                idle.append((client, time.monotonic()))
        finally:
            if not kept:
                await client.close()

    async def close(self) -> None:
        self._most_idle = 0
        for idle in list(self._idle.values()):
            while idle:
                await idle.pop()[0].close()
