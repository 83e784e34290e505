"""Keep what an Agent's bare call has started for a moment, since another call often follows.

Redis, the connections and the private worker, which serves nobody else, stay as they are.
The Coordinator resigns with the last call, as an idle leader would decide other processes' jobs.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import Context
from typing import Any, Self

from pentabus.fleet import Fleet
from pentabus.shared.plumbing.background_loop import BackgroundLoop

IDLE_SECONDS = 1.0


class KeptFleet:
    """The fleet of an Agent's bare calls on one event loop. Calls that overlap share it."""

    def __init__(
        self, opening: AbstractAsyncContextManager[Fleet], settings: object, replaced: Self | None
    ) -> None:
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._opened: asyncio.Future[Fleet] = self._loop.create_future()
        self._over = asyncio.Event()
        self._calls = 0
        self._timer: asyncio.TimerHandle | None = None
        # Later calls must not see the first one's ContextVars.
        self.task = asyncio.create_task(self._keep(opening, replaced), context=Context())

    def serves(self, settings: object) -> bool:
        if self._over.is_set() or settings != self._settings:
            return False
        if self._calls or not self._timer:
            return True
        is_due = self._timer.when() <= self._loop.time()  # the loop or the process stood still
        return not is_due and self._opened.result().served.is_intact

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Fleet]:
        self._calls += 1
        if self._timer:
            self._timer.cancel()
        ended_well = False
        try:
            fleet = await asyncio.shield(self._opened)
            if fleet.coordinator:
                await fleet.coordinator.start()
            yield fleet
            if fleet.coordinator and self._calls == 1:
                await fleet.coordinator.resign()
            ended_well = True  # else it goes on leading, since closing may have a job to cancel
        finally:
            self._calls -= 1
            if not self._calls and ended_well and _will_be_cancelled():
                self._timer = self._loop.call_later(IDLE_SECONDS, self._over.set)
            elif not self._calls:
                await self.close()

    async def close(self) -> None:
        self._over.set()
        if not self._opened.done():  # Redis may be down
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _keep(
        self, opening: AbstractAsyncContextManager[Fleet], replaced: Self | None
    ) -> None:
        try:
            if replaced and not replaced._calls:
                await replaced.close()
            async with opening as fleet:
                self._opened.set_result(fleet)
                try:
                    await self._over.wait()
                finally:
                    self._over.set()
                    await fleet.wind_down()
        except Exception as error:
            if self._opened.done():
                raise
            self._opened.set_exception(error)
        finally:
            self._over.set()
            self._opened.cancel()


def _will_be_cancelled() -> bool:
    """`asyncio.run` cancels the tasks that are left. A loop that is closed by hand does not."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not asyncio.Runner.run.__code__:
        frame = frame.f_back
    return frame is not None


class KeptLoop:
    """The event loop of an Agent's blocking calls, one at a time. It is made for the first."""

    def __init__(self, last: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.background = BackgroundLoop()
        self._last = last
        self._taken = threading.Lock()  # by a call, or for good
        self._taken.acquire()
        self._free_since = 0.0
        self._watcher = threading.Thread(target=self._watch, name="pentabus-idle", daemon=False)

    @property
    def is_alive(self) -> bool:
        """It is not in a forked child."""
        return self._watcher.is_alive()

    def take(self) -> bool:
        return self.is_alive and self._taken.acquire(blocking=False)

    def put_back(self) -> None:
        if not threading.main_thread().is_alive():
            self.close()
            return
        self._free_since = time.monotonic()
        self._taken.release()
        with suppress(RuntimeError):  # it runs already
            self._watcher.start()

    def close(self) -> None:
        self.background.close(self._last())

    def _watch(self) -> None:
        """The program's exit waits for this thread, also where it runs no `atexit` functions."""
        main = threading.main_thread()
        while self.background.is_alive:
            main.join(IDLE_SECONDS / 4)
            is_over = not main.is_alive()
            is_idle = time.monotonic() > self._free_since + IDLE_SECONDS
            if (is_over or is_idle) and self._taken.acquire(blocking=False):
                self.close()
            if is_over:
                return
