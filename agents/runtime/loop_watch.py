"""Notice, from the heartbeat's thread, an `async def` tool that blocks the worker's event loop.

The log names the tool. Once the call is past its timeout, a signal raises an exception inside it,
which frees the loop for its neighbours. If that cannot be done, the worker is given up.
"""

import asyncio
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from pentabus.shared.redis.connection import log

_SIGNAL = signal.SIGURG  # it is ignored by default, so a late one does no harm
_POLL_SECONDS = 0.25
_WARNING_SECONDS = 2
_GRACE_SECONDS = 2  # for the exception to unwind the call


class BlockedError(BaseException):
    """Raised inside a call that blocks the loop past its timeout. `except Exception` lets it by."""


@dataclass(slots=True)
class WatchedCall:
    token: str
    tool: str
    seconds: float  # its timeout
    deadline: float

    @property
    def error(self) -> str:
        return f"{self.tool} timed out after {self.seconds:g} s, and blocked the event loop"


class LoopWatch:
    """Make and close it on the worker's loop. `watch` runs on another."""

    def __init__(self, give_up: Callable[[list[WatchedCall]], Awaitable[None]]) -> None:
        self.calls: dict[asyncio.Task[Any], WatchedCall] = {}
        self._give_up = give_up
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._overdue: asyncio.Task[Any] | None = None
        is_main = threading.current_thread() is threading.main_thread()
        self._signals = is_main and signal.getsignal(_SIGNAL) == signal.SIG_DFL
        if self._signals:
            signal.signal(_SIGNAL, self._interrupt)

    def close(self) -> None:
        if self._signals:
            signal.signal(_SIGNAL, signal.SIG_DFL)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self.calls:
                answered = threading.Event()
                self._loop.call_soon_threadsafe(answered.set)
                await self._wait_for(answered)

    async def _wait_for(self, answered: threading.Event) -> None:
        # Count polls, not seconds: a process that was frozen has not been blocked by a tool.
        blocked = late = 0.0
        warned = given_up = False
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if answered.is_set():
                return
            blocked += _POLL_SECONDS
            task, calls = asyncio.current_task(self._loop), self.calls.copy()
            # A task that a tool has started is not listed, and any running call may own it.
            suspects = [calls[task]] if task in calls else list(calls.values())
            overdue = suspects and all(call.deadline < time.monotonic() for call in suspects)
            if suspects and not warned and (overdue or blocked >= _WARNING_SECONDS):
                names = " or ".join(sorted({call.tool for call in suspects}))
                log.warning("the tool %s blocks the event loop; make it a plain `def`", names)
                warned = True
            late = late + _POLL_SECONDS if overdue else 0
            if overdue and self._signals and task in calls:
                self._overdue = task
                signal.pthread_kill(self._thread, _SIGNAL)
            if late > _GRACE_SECONDS and not given_up:
                await self._give_up(suspects)
                given_up = True

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        task, self._overdue = self._overdue, None
        if task and task is asyncio.current_task(self._loop) and (call := self.calls.get(task)):
            raise BlockedError(call.error)
