"""The API that a handler is given for one attempt at one node, and the `Handler` protocol."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Protocol

from pentabus.agents.models.account import Spending
from pentabus.agents.runtime.bus_client import BusClient
from pentabus.agents.runtime.callers import Caller
from pentabus.agents.runtime.heartbeat import REVOKED, Heartbeat, RequestSequence, RevokedError
from pentabus.agents.runtime.loop_watch import WatchedCall
from pentabus.agents.runtime.reports import Held
from pentabus.agents.runtime.value_cache import Value
from pentabus.shared.catalog import Catalog, narrow
from pentabus.shared.errors import BusError
from pentabus.shared.exchanges import shortened
from pentabus.shared.messages import (
    AddNodes,
    Assignment,
    CompareAndSet,
    Note,
    Outcome,
    Request,
    Reserve,
    Scope,
    Settle,
    Started,
    Tell,
    Usage,
    epoch_of,
)
from pentabus.shared.plan import Budget, Node
from pentabus.shared.plumbing.clients import Clients
from pentabus.shared.records import EXCHANGE, Exchange
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.users import is_guest
from pentabus.shared.values import Json, JsonText, dump, load

__all__ = ["Attempt", "Handler", "RevokedError", "Spending"]

LARGEST_RECORDED_INPUT = 64 * 1024
_NO_CALLER = Caller()


class Handler(Protocol):
    """Runs a role's nodes. A custom handler is a class that is built with the Settings.

    An exception counts as `Failed`. The attempt is started before `handle` is called, unless the
    class sets `starts_itself = True` and calls `attempt.start()` just before its side effect.
    """

    async def handle(self, attempt: "Attempt") -> Outcome: ...


class Attempt:
    def __init__(
        self, assignment: Assignment, link: BusClient, heartbeat: Heartbeat, queue: str = "executor"
    ) -> None:
        self.assignment = assignment
        self.queue = queue  # whose slot it takes
        self.link = link
        self.caller = _NO_CALLER
        self.started = False
        self.behind: Held | None = None  # set if the worker has gone ahead: the outcomes before it
        self.digest: str | None = None  # of its call, to be recorded with the start
        self.stopping = False  # it is being stopped by a cancel, a replan or an expired lease
        self.lingering: asyncio.Future[object] | None = None
        self.stand_in: Callable[..., Awaitable[Any]] | None = None  # replaces the model in a replay
        self.earlier_exchange: Exchange | None = None  # a stored one, for its own to build on
        self.last_exchange: Exchange | None = None
        self._held: list[Note | Tell] | None = None  # for a start that has been put off
        self._credit = assignment.credit
        self._told: asyncio.Future[bool] | None = None
        self._heartbeat = heartbeat
        self._requests = RequestSequence()
        self._notes = 0
        self._spend_lock: asyncio.Lock | None = None

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at this node, and for no other node of any job."""
        return f"{self.assignment.entry}/{self.assignment.path}"

    @property
    def submitted_at(self) -> float:
        """When the job was submitted, in Unix seconds. The same in a retry and in a replay."""
        return int(self.assignment.entry.split("-")[0]) / 1000

    @property
    def clients(self) -> Clients:
        return self.link.clients

    @property
    def origin(self) -> tuple[str, int]:
        return self.assignment.path, self.assignment.number

    async def start(
        self, *, idempotent: bool = True, retry: int = 0, resolved: JsonText | None = None
    ) -> None:
        """Record the start. From here on, a lost attempt that is not idempotent is never rerun."""
        started = self.start_message(idempotent, retry, resolved)
        held, self._held = self._held or (), None
        if self.behind:
            accepted: Awaitable[int] = asyncio.shield(self.behind.start(started))
        else:
            accepted = self.link.start(
                started, held, frees_memory=self.assignment.kind == "archive"
            )
        if not await accepted:
            raise RevokedError(REVOKED)
        self.started = True

    async def catch_up(self) -> None:
        """Send the outcomes before this attempt now, as another process is to start it."""
        if self.behind and not await asyncio.shield(self.behind.send()):
            raise RevokedError(REVOKED)

    def put_off_start(self) -> None:
        """Send the start along with the first model call. If it makes none, call `start`."""
        self._held = []

    def start_message(self, idempotent: bool, retry: int, resolved: JsonText | None) -> Started:
        if resolved is not None and len(resolved) > LARGEST_RECORDED_INPUT:
            resolved = None
        return Started(self.assignment.token, idempotent, retry, resolved, digest=self.digest)

    async def scope(
        self, names: Sequence[str] | None = None, *, shared: bool = False
    ) -> dict[str, Json]:
        """Load the values that the node's references and conditions read, or just `names`.

        With `shared`, a large value is not a copy of this attempt's own, and must not be changed.
        """
        assignment = self.assignment
        inline, stored = assignment.values or {}, assignment.stored or {}
        scope: dict[str, Json] = {}
        wanted: dict[str, str] = {}
        for name in (assignment.uses or ()) if names is None else names:
            if name in inline:
                scope[name] = load(inline[name])
            elif name in stored:
                wanted[name] = stored[name]
            elif name == "vars":
                scope[name] = await self.link.variables(assignment.job)
                if assignment.by_model and is_guest(assignment.user):
                    scope[name]["fleet"] = {}
            elif name == "job":
                day = assignment.day or datetime.fromtimestamp(self.submitted_at, UTC).date()
                scope[name] = {"id": assignment.job, "date": day.isoformat()}
            elif name == "inputs":
                scope[name] = {}
        if wanted:
            values = zip(
                wanted, await asyncio.gather(*map(self._stored, wanted.values())), strict=True
            )
            scope |= {name: value.shared if shared else load(value.text) for name, value in values}
        return scope

    async def inputs_text(self) -> JsonText:
        if "inputs" in (self.assignment.stored or ()):
            return (await self._stored("inputs")).text
        return (self.assignment.values or {}).get("inputs", "{}")

    async def _stored(self, path: str) -> Value:
        own = self.assignment
        key = own.job, own.entry, own.resumed_at, epoch_of(own.token), path
        return await self.link.values.get(key)

    async def snapshot(self) -> Snapshot:
        return await self.link.snapshot(self.assignment.job)

    async def budget(self) -> Budget | None:
        """The limits on its job's tokens and money."""
        if self.assignment.credit:
            return None
        record = await self.link.record(self.assignment.job)
        own = record.budget if record else None
        return self.link.per_user.limit(own) if self.assignment.user else own

    async def read_lessons(self, name: str) -> JsonText | None:
        redis = self.link.redis
        stored = await redis.retry(redis.call, "GET", redis.keys.lessons(name))
        return stored.decode() if stored else None

    async def write_lessons(self, name: str, lessons: JsonText, seconds: int) -> None:
        redis = self.link.redis
        with suppress(BusError):  # a reply that was paid for must not be lost over this
            await redis.call("SET", redis.keys.lessons(name), lessons, "EX", seconds)

    async def catalog(self, snapshot: Snapshot) -> Catalog:
        """The published tools that this job may use."""
        own = {tool.name: tool for tool in snapshot.private.tools} if snapshot.private else {}
        fleet = (
            {} if snapshot.private and snapshot.private.everything else await self.link.catalog()
        )
        return narrow({**fleet, **own}, self.assignment.tools)

    def emit(self, type: str, text: str | None = None, data: Json = None) -> None:
        """Add an event to the job's stream. Call it on the worker's loop, after the start."""
        self._notes += 1
        payload = None if data is None else dump(data)
        note = Note(self.assignment.token, self._notes, type, text, payload)
        if self._held is None:
            self.link.send(note)
        else:
            self._held.append(note)

    def watch(self, task: asyncio.Task[Any], tool: str, seconds: float) -> None:
        """Hold a task to its timeout, even if it blocks the event loop."""
        calls = self._heartbeat.loop_watch.calls
        calls[task] = WatchedCall(self.assignment.token, tool, seconds, time.monotonic() + seconds)
        task.add_done_callback(calls.pop)

    def linger(self, stopped: asyncio.Future[object]) -> None:
        """Keep the lease and the locks after the outcome, until the tool has `stopped` running."""
        self.lingering = stopped

    async def add_nodes(self, nodes: list[Node]) -> None:
        """Start nodes of a plan that is still streaming. The final Expand lists them again."""
        await asyncio.wrap_future(self._ask(AddNodes(nodes)))

    def variable(self, scope: Scope, name: str) -> Future[JsonText | None]:
        """Read a variable's committed value. Any thread may block on this, even the loop's."""
        keys = self.link.redis.keys
        key = keys.variables if scope == "fleet" else keys.job_variables(self.assignment.job)
        return self._heartbeat.read_field(key, name)

    def compare_and_set(self, scope: Scope, name: str, expected: Json, value: Json) -> Future[bool]:
        """Set a variable at once if it equals `expected`; a missing one equals None."""
        return self._ask(CompareAndSet(scope, name, dump(expected), dump(value)))

    @asynccontextmanager
    async def spend(self, reserve: Reserve) -> AsyncIterator[Spending]:
        """Reserve budget and rate limit before a model call, and settle its usage after it."""
        self._spend_lock = self._spend_lock or asyncio.Lock()
        async with self._spend_lock:  # the Coordinator keeps one reservation per attempt
            # Only the first call goes on credit: a later one may follow a pause that it has caused.
            credit, self._credit = self._credit == reserve.model, None
            credit = credit and not (reserve.rpm or reserve.tpm)
            if self._told:  # a request goes over another connection, and must not overtake it
                await asyncio.shield(self._told)
            try:
                await self._reserve(reserve, credit)
            except asyncio.CancelledError:  # it may be granted all the same, so release it
                with suppress(RevokedError):
                    await self._settle(Spending(Usage()), credit)
                raise
            most = reserve.most
            spending = Spending(Usage(most.prompt_tokens, most.completion_tokens, most.usd, True))
            try:
                yield spending
            finally:
                await self._settle(spending, credit)

    async def _reserve(self, reserve: Reserve, credit: bool) -> None:
        if self._held is not None:
            self._held += [self._tell(reserve)] if credit else []
            await self.start()
        elif credit and not await self.link.send(self._tell(reserve)):
            raise RevokedError(REVOKED)
        if not credit:
            await asyncio.wrap_future(self._ask(reserve))

    async def _settle(self, spending: Spending, credit: bool) -> None:
        """On credit it waits for nothing, so that the turn's report can go along with it."""
        settle = Settle(spending.used, spending.pause)
        if exchange := spending.exchange:
            settle.exchange = EXCHANGE.encode(shortened(exchange, self.earlier_exchange)).decode()
            self.last_exchange = exchange
        if credit:
            self._told = self.link.send(self._tell(settle))
        else:
            await asyncio.wrap_future(self._ask(settle))

    def _tell(self, request: Reserve | Settle) -> Tell:
        self._notes += 1
        return Tell(self.assignment.token, self._notes, request)

    def _ask(self, request: Request) -> Future[bool]:
        return self._heartbeat.ask(self.assignment.token, self._requests, request)
