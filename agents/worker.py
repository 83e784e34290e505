"""The worker loop of every role: read assignments, run their handlers concurrently, report."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pentabus.agents.attempt import Attempt, Handler
from pentabus.agents.runtime.bus_client import BusClient
from pentabus.agents.runtime.callers import Callers
from pentabus.agents.runtime.gate import Gate
from pentabus.agents.runtime.heartbeat import Heartbeat
from pentabus.agents.runtime.line import Line
from pentabus.agents.runtime.reports import Held, items_of
from pentabus.shared.catalog import ToolSpec, threads_of
from pentabus.shared.errors import BarredError, BusError, PentabusError, describe
from pentabus.shared.messages import (
    OUTCOMES,
    Done,
    Expand,
    Failed,
    Lost,
    Message,
    Outcome,
    Private,
    Report,
    Role,
    WorkerInfo,
)
from pentabus.shared.redis.connection import log
from pentabus.shared.redis.outputs import LARGEST_INLINE
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten

_LARGEST_READ = 128
_LONGEST_ERROR = 20_000
_LINE_SECONDS = 0.1  # after that it goes ahead no further, so that other jobs get their turn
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
        self.callers = Callers()
        self.ready = asyncio.Event()
        self.worn_out = False  # it has drained because too many of its calls hang
        self.on_stuck: Callable[[], object] = lambda: None  # called on another thread
        self.alongside: Callable[[], Awaitable[None]] | None = None  # runs until it drains
        self._settings = settings
        self._lingering: set[str] = set()  # tokens whose tool runs on after their outcome
        self._menders: dict[str, Callable[[], Awaitable[None]]] = {}  # of large outputs, by token
        self._free_slots = dict(info.slots)  # by queue
        self._slot_freed = {queue: asyncio.Event() for queue in info.slots}
        self._handler_for = handler_for
        self._handlers: dict[Role, Handler] = {}
        self._gate = Gate(concurrency)
        self._bus = BusClient(settings, info, tools)
        self._attempts: dict[str, Attempt] = {}  # by token; the heartbeat renews their leases
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._handling: set[str] = set()  # tokens inside a handler: a stop cancels only these
        self._unlisted = asyncio.Event()  # Redis no longer lists this worker
        self._draining = asyncio.Event()
        self._stopping = asyncio.Event()

    def drain(self) -> None:
        """Take no more work, and exit once the running attempts have ended."""
        self._draining.set()

    def stop(self) -> None:
        """Exit now, and hand the running attempts back."""
        self._draining.set()
        self._stopping.set()

    async def announce(self) -> None:
        """Publish its tools again, after the list that it was given has changed."""
        await self._bus.announce()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        self._heartbeat = Heartbeat(
            self._bus.redis,
            self.name,
            self._leased,
            on_stop=lambda token: loop.call_soon_threadsafe(self._interrupt, token),
            on_unlisted=lambda: loop.call_soon_threadsafe(self._unlisted.set),
            on_stuck=lambda: self.on_stuck(),
        )
        serving = asyncio.create_task(self._serve())
        draining = asyncio.create_task(self._draining.wait())
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([serving, draining], return_when="FIRST_COMPLETED")
            grace = self._settings.workers.drain_seconds if self.ready.is_set() else 0
            await asyncio.wait([serving, stopping], timeout=grace, return_when="FIRST_COMPLETED")
            if serving.done():
                serving.result()
        finally:
            for task in (serving, draining, stopping):
                task.cancel()
            try:
                await self._shut_down()
            finally:  # the end of `asyncio.run` may cancel that too
                self._heartbeat.close()
                await self._bus.close()

    async def _serve(self) -> None:
        await self._bus.redis.retry(self._bus.redis.check)
        if "memory" in self._bus.info.roles:
            self._handlers["memory"] = memory = self._handler_for("memory")
            if start_upkeep := getattr(memory, "start_upkeep", None):
                await start_upkeep(self._bus)
        await self._bus.announce()
        self._heartbeat.start()
        self.ready.set()
        async with asyncio.TaskGroup() as group:
            rejoining = group.create_task(self._rejoin())
            alongside = group.create_task(self._run_alongside())
            for queue in self._free_slots:
                group.create_task(self._consume(queue))
            await self._draining.wait()
            rejoining.cancel()
            alongside.cancel()
            for freed in self._slot_freed.values():
                freed.set()
            self._bus.info.slots = {}  # tell the Coordinator to send no more work
            await self._bus.announce()
        while len(self._tasks) > (len(self._lingering) if self.worn_out else 0):
            await asyncio.wait(self._tasks.values(), timeout=_BLOCK_SECONDS / 10)

    async def _run_alongside(self) -> None:
        if self.alongside:
            await self.alongside()

    async def _rejoin(self) -> None:
        while await self._unlisted.wait():
            await self._bus.rejoin()
            self._unlisted.clear()

    async def _consume(self, queue: str) -> None:
        count = 2
        while not self._draining.is_set():
            if self._free_slots[queue] <= 0:
                self._slot_freed[queue].clear()
                await self._slot_freed[queue].wait()
                continue
            found = await self._bus.read(queue, min(count, self._free_slots[queue]), _BLOCK_SECONDS)
            # Start small and grow with the backlog, so that a few nodes spread over idle workers.
            count = max(2, min(4 * len(found), _LARGEST_READ))
            for assignment in found:
                if assignment.token not in self._attempts:  # a recreated consumer group redelivers
                    attempt = Attempt(assignment, self._bus, self._heartbeat, queue)
                    self._take(attempt, asyncio.create_task(self._run_line(attempt)))

    def _take(self, attempt: Attempt, task: asyncio.Task[None]) -> None:
        self._free_slots[attempt.queue] -= 1
        self._attempts[attempt.assignment.token] = attempt
        self._tasks[attempt.assignment.token] = task

    def _free_slot(self, attempt: Attempt) -> None:
        self._free_slots[attempt.queue] += 1
        self._slot_freed[attempt.queue].set()

    def _forget(self, token: str) -> asyncio.Task[None]:
        del self._attempts[token]
        self._lingering.discard(token)
        self._menders.pop(token, None)
        return self._tasks.pop(token)

    def _leased(self) -> dict[str, bool]:
        """While outcomes are on their way, Redis may not know of the attempt that follows them."""
        tokens: dict[str, bool] = {}
        for attempt in list(self._attempts.values()):
            unanswered = attempt.behind.unanswered if attempt.behind else ()
            tokens |= dict.fromkeys(unanswered, False)
            tokens[attempt.assignment.token] = not unanswered
        return tokens

    async def _run_line(self, attempt: Attempt) -> None:
        """Run an attempt, and then those that its assignment lets this worker go ahead with."""
        first, until = attempt.assignment, time.monotonic() + _LINE_SECONDS
        line = Line(first) if first.then or first.steps else None
        try:
            await self._gate.enter(first.alone)
            try:
                outcome = await self._handle(attempt)
                while line and time.monotonic() < until:
                    if not (following := self._go_ahead(line, attempt, outcome)):
                        break
                    attempt = following
                    outcome = await self._handle(attempt)
                await self._report(attempt, outcome)
                if mend := self._menders.get(attempt.assignment.token):
                    with suppress(PentabusError):
                        await self._bus.redis.retry(mend)
            finally:
                self._gate.leave()
                self._free_slot(attempt)
            if attempt.lingering:
                self._note_lingering(attempt.assignment.token)
                await asyncio.wait([attempt.lingering])
                await self._bus.send(Lost(attempt.assignment.token))
        finally:
            self._forget(attempt.assignment.token)

    def _go_ahead(self, line: Line, attempt: Attempt, outcome: Outcome) -> Attempt | None:
        ended, behind, queue = attempt.assignment, attempt.behind, attempt.queue
        if attempt.stopping or attempt.lingering or self._draining.is_set():
            return None
        if behind and behind.is_refused:
            return None
        if not getattr(self._handlers.get(ended.role), "goes_ahead", False):
            return None
        if isinstance(outcome, Expand) and outcome.turn and outcome.turn.runs_on == "thread":
            queue = threads_of(queue)
        elif behind and behind.turn:  # a step has ended, and its workflow's turn comes next
            queue = queue.removesuffix(threads_of(""))
        if queue != attempt.queue and self._free_slots.get(queue, 0) <= 0:
            return None
        if not (found := line.go_on(ended, outcome, self._bus.reports.now)):
            return None
        message, assignment = found
        following = Attempt(assignment, self._bus, self._heartbeat, queue)
        following.behind = behind or Held(self._bus.send_row)
        try:
            following.behind.add(message)
        except ValueError:  # it cannot be sent, and its report will say so
            return None
        self._free_slot(attempt)
        self._take(following, self._forget(ended.token))
        return following

    def _note_lingering(self, token: str) -> None:
        self._lingering.add(token)
        most = self._settings.workers.stuck_threads
        if len(self._lingering) >= most and not (self.private or self._draining.is_set()):
            text = "%d calls hang past their timeouts (setting workers.stuck_threads); %s will exit"
            log.warning(text, most, self.name)
            self.worn_out = True
            self.drain()

    async def _handle(self, attempt: Attempt) -> Outcome:
        token, role = attempt.assignment.token, attempt.assignment.role
        self._handling.add(token)
        try:
            if attempt.stopping:
                raise asyncio.CancelledError
            if role not in self._handlers:
                self._handlers[role] = self._handler_for(role)
            handler = self._handlers[role]
            if self.private:
                attempt.caller = await self.callers.of(attempt.assignment.job)
                for variable, value in (attempt.caller.variables or {}).items():
                    variable.set(value)  # in this attempt's task, for guards and validators too
            if not getattr(handler, "starts_itself", False):
                await attempt.start()
            outcome = await handler.handle(attempt)
            if not isinstance(outcome, OUTCOMES):
                raise TypeError(f"the {role}'s handler returned {outcome!r}, which is no outcome")
            if isinstance(outcome, Done) and len(outcome.output) > LARGEST_INLINE:
                return await self._by_reference(attempt, outcome)
            return outcome
        except asyncio.CancelledError:
            if attempt.stopping:
                return Failed("stopped before it ended", cause="stopped")
            return Failed("the handler was cancelled from inside", retryable=True)
        except Exception as error:
            return Failed(
                describe(error), cause="barred" if isinstance(error, BarredError) else "error"
            )
        finally:
            self._handling.remove(token)

    async def _by_reference(self, attempt: Attempt, done: Done) -> Done:
        """Store a large output, and report its handle. If that fails, report it whole."""
        assignment, redis, stored = attempt.assignment, self._bus.redis, self._bus.stored
        if not assignment.by_reference:
            return done
        where = assignment.job, assignment.entry
        try:
            handle = await redis.retry(stored.put, *where, done.output)
            self._menders[assignment.token] = partial(stored.mend, *where, handle, done.output)
            return replace(done, output=handle)
        except PentabusError as error:
            log.warning("a large output goes through the Coordinator: %s", error)
        except asyncio.CancelledError:  # a stop must not lose the result of a call that has ended
            if not attempt.stopping:
                raise
        return done

    async def _report(self, attempt: Attempt, outcome: Outcome) -> None:
        token, lingers = attempt.assignment.token, attempt.lingering is not None
        message: Message = Report(token, outcome, lingers)
        if isinstance(outcome, Failed):
            outcome.error = shorten(outcome.error, _LONGEST_ERROR)
            if outcome.cause == "stopped" and self._stopping.is_set() and not lingers:
                message = Lost(token, handed_back=True)
        try:
            items = items_of(message)
        except ValueError as error:
            await self._report(attempt, Failed(f"the outcome cannot be sent: {describe(error)}"))
            return
        if attempt.behind is None:
            await self._bus.send_row(items)
        elif await attempt.behind.send(items):
            attempt.behind.is_settled = True
        else:
            # They may still be live, if only a reply from Redis was lost.
            for own in filter(None, (token, attempt.behind.turn)):
                await self._bus.send(Lost(own, handed_back=True))

    def _interrupt(self, token: str) -> None:
        if (attempt := self._attempts.get(token)) and not attempt.stopping:
            attempt.stopping = True
            if token in self._handling:
                self._tasks[token].cancel()

    async def _shut_down(self) -> None:
        self._stopping.set()
        for token in list(self._attempts):
            self._interrupt(token)
        if self._tasks:
            # A thread that is still running keeps its locks until its lease expires.
            _, stuck = await asyncio.wait(self._tasks.values(), timeout=0.5)
            for task in stuck:
                task.cancel()
        with suppress(BusError, TimeoutError):
            async with asyncio.timeout(1):
                if self.ready.is_set():  # a worker that Redis's check refused must write nothing
                    await self._bus.leave(list(self._free_slots))
        for handler in self._handlers.values():
            if close := getattr(handler, "close", None):
                await close()
