"""The thread pool that runs plain `def` tools."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    """Daemon threads, started as needed and reused. Use it from one event loop.

    Hold one of `slots` while waiting for a call. A call that is abandoned keeps its thread but
    not its slot, so a stuck tool neither shrinks the pool nor keeps the process from exiting.
    """

    def __init__(self, size: int) -> None:
        self.slots = asyncio.Semaphore(size)
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]
        self._calls = SimpleQueue()
        self._started = 0
        self._idle = 0

    @property
    def busy(self) -> int:
        """The threads that are in a call, abandoned or not."""
        return self._started - self._idle

    def run(self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Start `function`, which must not raise."""
        if self._idle:
            self._idle -= 1
        else:
            threading.Thread(target=self._serve, name="pentabus-tool", daemon=True).start()
            self._started += 1
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.put((function, future))
        return future

    def close(self) -> None:
        for _ in range(self._started):
            self._calls.put(None)
        self._started = self._idle = 0

    def _serve(self) -> None:
        while call := self._calls.get():
            function, future = call
            result = function()
            with suppress(RuntimeError):  # the loop has closed
                future.get_loop().call_soon_threadsafe(self._finish, future, result)
            del call, function, future, result  # an idle thread keeps no output alive

    def _finish(self, future: asyncio.Future[T], result: T) -> None:
        self._idle += 1
        if not future.done():
            future.set_result(result)
