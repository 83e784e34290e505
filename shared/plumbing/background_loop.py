"""An event loop on a thread of its own, for callers that block or whose own loop may be blocked."""

import asyncio
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


class BackgroundLoop:
    def __init__(self, name: str = "pentabus") -> None:
        self.loop = uvloop.new_event_loop()
        self._closing = asyncio.Event()
        self._last: Coroutine[Any, Any, object] | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        future = self.submit(coroutine)
        try:
            return future.result()
        finally:
            future.cancel()  # on Ctrl-C

    def iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        async def following() -> list[T]:
            async for item in items:
                return [item]
            return []

        while found := self.call(following()):
            yield found[0]

    def close(self, last: Coroutine[Any, Any, object] | None = None) -> None:
        """Run `last`, cancel whatever still runs, and end the thread."""
        if self.is_alive:
            self._last = last
            self.loop.call_soon_threadsafe(self._closing.set)
            if not self.is_current:
                self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._closing.wait())
            if self._last:
                runner.run(self._last)
