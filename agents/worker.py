"""The worker loop, the same for every role: read, run the handlers side by side, report."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from pentabus.agents.attempt import Attempt, Handler
from pentabus.agents.runtime.bus_client import BusClient
from pentabus.agents.runtime.gate import Gate
from pentabus.agents.runtime.heartbeat import Heartbeat
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.errors import BusError, describe
from pentabus.shared.messages import (
    OUTCOMES,
    Failed,
    Lost,
    Outcome,
    Private,
    Report,
    Role,
    WorkerInfo,
)
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten

_LARGEST_READ = 128
_LONGEST_ERROR = 20_000
_BLOCK_SECONDS = 1.0  # how long a drain may have to wait for a read to return


class Worker:
    def __init__(
        self,
        settings: Settings,
        info: WorkerInfo,
        handler_for: Callable[[Role], Handler],
        *,
        tools: Sequence[ToolSpec] = (),
        private: Private | None = None,
        concurrency: int | None = None,
    ) -> None:
        self.name = info.name
        self.private = private
        self.ready = asyncio.Event()
        self._settings = settings
        self._slots = dict(info.slots)
        self._free = dict(info.slots)
        self._freed = {queue: asyncio.Event() for queue in info.slots}
        self._handler_for = handler_for
        self._handlers: dict[Role, Handler] = {}
        self._gate = Gate(concurrency)
        self._link = BusClient(settings.redis, info, tools)
        self._held: dict[str, Attempt] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._handling: set[str] = set()
        self._forgotten = asyncio.Event()
        self._draining = asyncio.Event()
        self._stopping = asyncio.Event()

    def drain(self) -> None:
        """Take no more work, and leave once what is running has ended."""
        self._draining.set()

    def stop(self) -> None:
        """Leave now. What is running is given up, as if the worker had died."""
        self._draining.set()
        self._stopping.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        self._heartbeat = Heartbeat(
            self._link.redis,
            self.name,
            self._held,
            on_stop=lambda token: loop.call_soon_threadsafe(self._interrupt, token),
            on_forgotten=lambda: loop.call_soon_threadsafe(self._forgotten.set),
        )
        serving = asyncio.create_task(self._serve())
        waits = [asyncio.create_task(event.wait()) for event in (self._draining, self._stopping)]
        try:
            await asyncio.wait([serving, waits[0]], return_when=asyncio.FIRST_COMPLETED)
            patience = self._settings.workers.drain_seconds if self.ready.is_set() else 0
            await asyncio.wait([serving, waits[1]], timeout=patience, return_when="FIRST_COMPLETED")
            if serving.done():
                serving.result()
        finally:
            for task in (serving, *waits):
                task.cancel()
            await self._leave()

    async def _serve(self) -> None:
        link = self._link
        await link.redis.retry(link.redis.check)
        await link.announce()
        self._heartbeat.start()
        self.ready.set()
        async with asyncio.TaskGroup() as group:
            rejoining = group.create_task(self._rejoin())
            for queue in self._slots:
                group.create_task(self._read(queue))
            await self._draining.wait()
            rejoining.cancel()
            for freed in self._freed.values():
                freed.set()
            link.info.slots = {}
            await link.announce()
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def _rejoin(self) -> None:
        while await self._forgotten.wait():
            await self._link.rejoin()
            self._forgotten.clear()

    async def _read(self, queue: str) -> None:
        count = 2
        while not self._draining.is_set():
            if self._free[queue] <= 0:
                self._freed[queue].clear()
                await self._freed[queue].wait()
                continue
            found = await self._link.read(queue, min(count, self._free[queue]), _BLOCK_SECONDS)
            # Reads grow with the supply, so that a few nodes spread over all the idle workers.
            count = max(2, min(4 * len(found), _LARGEST_READ))
            for assignment in found:
                if assignment.token not in self._held:  # a group made anew delivers again
                    attempt = Attempt(assignment, self._link, self._heartbeat)
                    self._free[queue] -= 1
                    self._held[assignment.token] = attempt
                    self._tasks[assignment.token] = asyncio.create_task(
                        self._attend(attempt, queue)
                    )

    async def _attend(self, attempt: Attempt, queue: str) -> None:
        token, alone = attempt.assignment.token, attempt.assignment.alone
        try:
            await self._gate.enter(alone)
            try:
                await self._report(attempt, await self._handle(attempt))
            finally:
                self._gate.leave()
                self._free[queue] += 1
                self._freed[queue].set()
            if attempt.lingering:
                await asyncio.wait([attempt.lingering])
                await self._link.send(Lost(token), final=True)
        finally:
            del self._held[token], self._tasks[token]

    async def _handle(self, attempt: Attempt) -> Outcome:
        token, role = attempt.assignment.token, attempt.assignment.role
        self._handling.add(token)
        try:
            if attempt.stopping:
                raise asyncio.CancelledError
            if role not in self._handlers:
                self._handlers[role] = self._handler_for(role)
            handler = self._handlers[role]
            if not getattr(handler, "starts_itself", False):
                await attempt.start()
            outcome = await handler.handle(attempt)
            if not isinstance(outcome, OUTCOMES):
                raise TypeError(f"the {role}'s handler returned {outcome!r}, which is no outcome")
            return outcome
        except asyncio.CancelledError:
            if attempt.stopping:
                return Failed("stopped before it ended", cause="stopped")
            return Failed("the handler was cancelled from inside", retryable=True)
        except Exception as error:
            return Failed(describe(error))
        finally:
            self._handling.remove(token)

    def _report(self, attempt: Attempt, outcome: Outcome) -> asyncio.Future[int]:
        token, lingers = attempt.assignment.token, attempt.lingering is not None
        if isinstance(outcome, Failed):
            if outcome.cause == "stopped" and self._stopping.is_set() and not lingers:
                return self._link.send(Lost(token), final=True)
            outcome.error = shorten(outcome.error, _LONGEST_ERROR)
        try:
            return self._link.send(Report(token, outcome, lingers), final=not lingers)
        except ValueError as error:
            return self._report(attempt, Failed(f"the outcome cannot be sent: {describe(error)}"))

    def _interrupt(self, token: str) -> None:
        if (attempt := self._held.get(token)) and not attempt.stopping:
            attempt.stopping = True
            if token in self._handling:
                self._tasks[token].cancel()

    async def _leave(self) -> None:
        self._stopping.set()
        for token in list(self._held):
            self._interrupt(token)
        if self._tasks:
            # A thread that is still running keeps its locks until its lease lapses.
            _, stuck = await asyncio.wait(self._tasks.values(), timeout=0.5)
            for task in stuck:
                task.cancel()
        with suppress(BusError, TimeoutError):
            async with asyncio.timeout(1):
                if self.ready.is_set():  # one that was refused must write nothing
                    await self._link.leave(list(self._slots))
        for handler in self._handlers.values():
            if close := getattr(handler, "close", None):
                await close()
        self._heartbeat.close()
        await self._link.close()
