"""The workflows' code that a worker keeps between turns, and the threads on which it runs."""

import asyncio
import ctypes
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from pentabus.agents.attempt import Attempt
from pentabus.agents.runtime.reports import Held
from pentabus.agents.tools.toolbox.threads import Threads
from pentabus.agents.workflows.instance import Instance
from pentabus.shared.errors import PentabusError, describe
from pentabus.shared.messages import Failed
from pentabus.shared.redis import bus
from pentabus.shared.redis.connection import Connection

T = TypeVar("T")

_MOST_KEPT = 2000
_THREADS = 8
_QUICK_SECONDS = 0.001  # the loop blocks this long for a turn, which costs less than to await it
_SHARE_SECONDS = 0.05  # code that runs for longer no longer counts against those
_SWEEP_SECONDS = 1
_IDLE_SECONDS = 600


@dataclass(slots=True)
class Place:
    """Where one workflow's code is kept."""

    instance: Instance | None = None
    edition: tuple[str, float | None, int] | None = None  # job's entry, last resume, and run
    token: str | None = None  # of its last turn, which may not have been committed
    line: Held | None = None  # until that is settled, what it was told may not be the history
    epoch: int = 0
    used_at: float = 0
    users: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Kept:
    def __init__(self) -> None:
        self._threads = Threads(_THREADS)
        self._places: dict[tuple[str, str], Place] = {}  # by job and path; the idlest is first
        self._sweeper: asyncio.Task[None] | None = None
        self._closer: asyncio.Task[None] | None = None
        self._unwanted: deque[Instance] = deque()
        self._has_freed = False  # since the last sweep

    def close(self) -> None:
        for task in filter(None, (self._sweeper, self._closer)):
            task.cancel()
        left = [*self._unwanted, *filter(None, (one.instance for one in self._places.values()))]
        if left:
            self._threads.run(lambda: [_Call(instance.close)() for instance in left])
        self._threads.close()

    @asynccontextmanager
    async def use(self, attempt: Attempt, path: str, runs: int) -> AsyncIterator[Place]:
        assignment, key = attempt.assignment, (attempt.assignment.job, path)
        self._places[key] = place = self._places.pop(key) if key in self._places else Place()
        place.users += 1
        try:
            async with place.lock:
                if place.edition != (edition := (assignment.entry, assignment.resumed_at, runs)):
                    self.discard(place)
                    place.edition = edition
                yield place
        finally:
            place.users, place.used_at = place.users - 1, time.monotonic()
            if place.instance is None:
                self._remove(key)
            if len(self._places) > _MOST_KEPT:
                self._remove(next((k for k, one in self._places.items() if not one.users), key))
            if self._places and (self._sweeper is None or self._sweeper.done()):
                self._sweeper = asyncio.create_task(self._sweep(attempt.link.redis))

    async def run(
        self, place: Place, instance: Instance, work: Callable[[], T], seconds: float
    ) -> T | Failed:
        """Run the code on a thread. If that is given up, the code is stopped and not kept."""
        call, running, place.instance = _Call(work), None, instance
        try:
            async with self._threads.slots:
                running = self._threads.run(call)
                if call.is_over.acquire(timeout=_QUICK_SECONDS):
                    return await running
                await asyncio.wait([running], timeout=_SHARE_SECONDS)
            if not running.done():
                await asyncio.wait([running], timeout=seconds)
        finally:
            if running and not running.done():
                place.instance, place.token, instance.journal.loop.allowance = None, None, 0
                call.interrupt()
                running.add_done_callback(lambda _: self._close_soon(instance))
        if not running.done():
            return Failed(f"its code ran for {seconds:g} s without awaiting a step")
        return running.result()

    def discard(self, place: Place) -> None:
        if place.instance:
            self._close_soon(place.instance)
        place.instance, place.token, place.line = None, None, None

    def _close_soon(self, instance: Instance) -> None:
        self._unwanted.append(instance)
        self._has_freed = True
        if self._closer is None or self._closer.done():
            self._closer = asyncio.create_task(self._close_all())

    async def _close_all(self) -> None:
        """One at a time, or a thousand cancels would start a thousand threads."""
        while self._unwanted:
            closing = self._threads.run(_Call(self._unwanted.popleft().close))
            await asyncio.wait([closing], timeout=_SHARE_SECONDS)

    def _remove(self, key: tuple[str, str]) -> None:
        if (place := self._places.get(key)) and not place.users:
            self.discard(self._places.pop(key))

    async def _sweep(self, redis: Connection) -> None:
        """Let go of code whose job has ended without it, or that has long been idle."""
        while self._places or self._has_freed:
            await asyncio.sleep(_SWEEP_SECONDS + len(self._places) / 500)
            jobs, now = list({job for job, _ in self._places}), time.monotonic()
            with suppress(PentabusError):
                records = await bus.read_records(redis, jobs) if jobs else []
                over = {j for j, one in zip(jobs, records, strict=True) if not one or one.ended_at}
                for key, place in list(self._places.items()):
                    if key[0] in over or place.used_at < now - _IDLE_SECONDS:
                        self._remove(key)
            if self._has_freed and self._closer:
                await asyncio.wait([self._closer], timeout=_SWEEP_SECONDS)
                self._has_freed = False
                if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
                    await self._threads.run(partial(trim, 0))  # glibc keeps what threads free


class _Call(Generic[T]):
    """Runs a function without raising, and lets another thread interrupt its Python code."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work, self._lock = work, threading.Lock()
        self._thread: int | None = None
        self._interrupted = False
        self.is_over = threading.Lock()
        self.is_over.acquire()  # until the function has returned

    def __call__(self) -> T | Failed:
        try:
            try:
                self._thread = threading.get_ident()
                return self._work()
            finally:
                with self._lock:
                    self._thread = None
                    if self._interrupted:  # the exception may not have arrived yet
                        _raise_in(threading.get_ident(), None)
        except BaseException as error:  # such as a SystemExit, which must not end the worker
            return Failed(describe(error))
        finally:
            self.is_over.release()

    def interrupt(self) -> None:
        with self._lock:
            if self._thread:
                self._interrupted = True
                _raise_in(self._thread, ctypes.py_object(SystemExit))


def _raise_in(thread: int, error: object) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)
