"""Gather calls that arrive together into one round trip."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_ITEMS = 256
_MOST_BYTES = 4 * 1024 * 1024


class Batcher(Generic[T, R]):
    """Sends whatever has arrived, in order and one batch at a time. It never waits to fill one."""

    def __init__(self, send: Callable[[list[T]], Awaitable[Sequence[R]]]) -> None:
        self._send = send
        self._waiting: deque[tuple[T, int, asyncio.Future[R]]] = deque()
        self._sender: asyncio.Task[None] | None = None

    def add(self, item: T, size: int = 0) -> asyncio.Future[R]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[R] = loop.create_future()
        self._waiting.append((item, size, future))
        if self._sender is None:
            self._sender = loop.create_task(self._drain())
        return future

    def close(self) -> None:
        if self._sender:
            self._sender.cancel()

    async def _drain(self) -> None:
        waiting = self._waiting
        try:
            while waiting:
                items: list[T] = []
                futures, size = [], 0
                while waiting and len(items) < _MOST_ITEMS and size < _MOST_BYTES:
                    item, item_size, future = waiting.popleft()
                    items.append(item)
                    futures.append(future)
                    size += item_size
                try:
                    results = await self._send(items)
                except Exception as error:
                    for future in futures:
                        if not future.done():
                            future.set_exception(error)
                    continue
                for future, result in zip(futures, results, strict=True):
                    if not future.done():
                        future.set_result(result)
        finally:
            self._sender = None
