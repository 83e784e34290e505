"""Find a fleet to run jobs on: the namespace's standing fleet, or else a fleet of one.

A fleet of one is a Coordinator and a private worker inside this process. It uses the ordinary
namespace, so variables, locks and results are shared with every other run, and of several such
Coordinators one leads while the others stand by.
"""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from pentabus.agents.runtime.callers import Caller, Callers
from pentabus.client import AsyncClient
from pentabus.client.async_job import AsyncJob
from pentabus.local import embedded
from pentabus.shared.catalog import Catalog
from pentabus.shared.errors import BusError, InputError, PentabusError, UnknownJobError
from pentabus.shared.jobs import check_agent, check_job
from pentabus.shared.messages import ROLES, Private
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.plumbing.loading import load_module
from pentabus.shared.records import LEARNING
from pentabus.shared.result import Result
from pentabus.shared.settings import Settings
from pentabus.shared.settings.agents import STRATEGIES
from pentabus.shared.values import Json

if TYPE_CHECKING:
    from pentabus.agents.worker import Worker
    from pentabus.coordinator.process import Coordinator

Tools = Sequence[Callable[..., Any]]
_SHUTDOWN_SECONDS = 10
_STUCK_SECONDS = 3
_LEARNING_SECONDS = 130  # the Memory worker gives up sooner
_ARCHIVE = "pentabus.agents.memory.archive.schema"  # which imports SQLAlchemy
_log = logging.getLogger("pentabus")


@dataclass
class Fleet:
    settings: Settings
    client: AsyncClient
    private: Private | None  # what this process serves itself
    served: embedded.Served
    coordinator: "OwnCoordinator | None" = None  # none if a fleet stands
    unfinished: set[str] = field(default_factory=set)  # the jobs that need this process
    _unclaimed: dict[str, JobSpec] = field(
        default_factory=dict
    )  # another process may still own these
    learning: set[asyncio.Task[bool]] = field(default_factory=set)  # awaited only at exit
    callers: Callers = field(default_factory=Callers)
    following: set[asyncio.Task[None]] = field(default_factory=set)
    _ended: list[tuple[AsyncJob, float]] = field(default_factory=list)  # with how long to wait
    _settling: set[asyncio.Task[None]] = field(default_factory=set)
    working: asyncio.Task[None] | None = None  # this process's worker
    has_users: bool = False  # so the Coordinator may have given us conversations to distil

    @property
    def own(self) -> bool:
        """Whether every node of our jobs runs in this process."""
        return self.private is not None and self.private.everything

    async def catalog(self) -> Catalog | None:
        """The tools that our jobs can call; none if the fleet has yet to publish them."""
        mine = {tool.name: tool for tool in self.private.tools} if self.private else {}
        if self.own:
            return mine
        published = await self.client.tools()
        return {**published, **mine} if published else None

    async def check(self, job: JobSpec) -> None:
        """Raise any error that can be found before the job runs."""
        catalog = await self.catalog()
        if self.own and catalog:
            check_agent(job, self.settings, catalog)
            permits = self.settings.permits
            catalog = {name: tool for name, tool in catalog.items() if permits([job.agent], name)}
        check_job(job, self.settings.limits, catalog)
        if self.own:
            agent = self.settings.agent(job.agent)
            if job.judged or (not job.plan and agent.strategy in STRATEGIES and not agent.routes):
                self.settings.model(agent.model)

    async def submit(self, job: JobSpec, *, dry_run: bool = False, **lent: Any) -> AsyncJob:
        """`lent` are fields of the job's Caller."""
        await self.check(job)
        self.has_users |= job.user is not None
        sending = self.client.submit(job, private=self.private, dry_run=dry_run)
        handle = await (
            self.callers.add(sending, lambda j: j.id, **lent) if self.private else sending
        )
        if self.private:
            self.unfinished.add(handle.id)
            if job.id and not dry_run:
                self._unclaimed[job.id] = job
        return handle

    async def finish(self, job: AsyncJob) -> Result:
        """Wait until the job has ended. `settle` waits for what this process does after that."""
        result = await job.wait()
        if self.own and LEARNING in result.nodes:
            self.learning.add(task := asyncio.create_task(job.archived(_LEARNING_SECONDS)))
            task.add_done_callback(self.learning.discard)
            self._ended.append((job, 0))
        elif self.own:
            # Archiving waits for every tool to stop, and a cancelled or failed one may never stop.
            stuck = any(node.status in ("cancelled", "failed") for node in result.nodes.values())
            self._ended.append((job, _STUCK_SECONDS if stuck else _SHUTDOWN_SECONDS))
        self.unfinished.discard(job.id)
        self.callers.remove(job.id)
        return result

    async def settle(self) -> None:
        """Wait until the jobs that have ended are archived, and their webhooks delivered."""
        self.start_settling()
        # When `asyncio.run` ends, it cancels the worker too. The jobs then stay in Redis.
        for task in list(self._settling):
            await asyncio.wait(filter(None, (task, self.working)), return_when="FIRST_COMPLETED")
            task.cancel()

    def start_settling(self) -> None:
        while self._ended:
            self._settling.add(task := asyncio.create_task(self._settle(*self._ended.pop())))
            task.add_done_callback(self._settling.discard)

    async def _settle(self, job: AsyncJob, seconds: float) -> None:
        with suppress(BusError):  # the Coordinator reports trouble with Redis
            if not (record := await job.record()) or record.ended_at is None:  # it was resumed
                return
            if seconds and not record.archived and not await job.archived(seconds):
                _log.warning("job %s has ended, but is not in the archive yet", job.id)
            if record.delivery:
                await self._deliver(self.client.job(record.delivery))

    async def pause_conversations(self) -> None:
        """Distil now what this process has served. A standing fleet waits for the silence."""
        if self.private and self.own and self.has_users and not self.private.service:
            with suppress(BusError):  # they are distilled when their users come back
                await self.client.pause_conversations(self.private)

    async def await_lessons(self) -> None:
        """Wait for the memories that this process has yet to distil."""
        if self.private and self.has_users and not self.private.service:
            with suppress(BusError):
                for id in await self.client.records.lessons(self.private.queue):
                    archived = self.client.job(id).archived(_LEARNING_SECONDS)
                    self.learning.add(asyncio.create_task(archived))
        if self.learning and (await asyncio.wait(self.learning, timeout=3))[1]:
            _log.info("waiting for the model to distil memories (setting memory.learn)")
            await asyncio.gather(*self.learning, return_exceptions=True)

    def finish_later(self, job: AsyncJob) -> None:
        async def follow() -> None:
            try:
                await self.finish(job)
            except UnknownJobError:  # it has been erased
                self.unfinished.discard(job.id)
                self.callers.remove(job.id)

        self.following.add(task := asyncio.create_task(follow()))
        task.add_done_callback(self.following.discard)

    async def _deliver(self, delivery: AsyncJob) -> None:
        """Wait for a job's last webhook, since no other process may be there to send it."""
        try:
            if error := (await delivery.wait(_SHUTDOWN_SECONDS)).error:
                _log.warning("the webhook was not delivered: %s", error)
        except TimeoutError:
            _log.warning("the webhook is not delivered yet; `pentabus up` goes on trying")
        except UnknownJobError:  # the job is an old one, and its delivery has left Redis
            pass

    async def abandon(self, job: AsyncJob) -> None:
        """Cancel a job that nobody will wait for, and wait briefly for it to end."""
        with suppress(PentabusError, TimeoutError):  # Redis has gone
            async with asyncio.timeout(_SHUTDOWN_SECONDS):
                with suppress(InputError):  # it has ended already
                    await job.cancel()
                    with suppress(TimeoutError):  # its workflows clean up
                        await job.wait(_SHUTDOWN_SECONDS / 2)
                    await job.cancel(force=True)
                await self.finish(job)

    async def wind_down(self) -> None:
        """Cancel the jobs that need this process, unless they belong to a service."""
        for task in (*self.learning, *self.following):
            task.cancel()
        abandoned = [] if self.private and self.private.service else list(self.unfinished)
        await asyncio.gather(*(self.abandon(self.client.job(id)) for id in abandoned))
        self.unfinished.clear()
        await self.settle()

    async def adopt(self) -> None:
        """Take over the jobs that a killed process had submitted under the same ids as ours.

        Submitting a job takes it over, unless the killed process's lease had not yet expired.
        """
        for id in list(self._unclaimed):
            served_by = await self.client.records.served_by(id)
            if id not in self.unfinished or (self.private and served_by == self.private.queue):
                del self._unclaimed[id]
            elif served_by and all(w.name != served_by for w in await self.client.workers()):
                await self.client.submit(self._unclaimed[id], private=self.private)


async def check_for_fleet(client: AsyncClient, job: JobSpec) -> None:
    """Check a job for a standing fleet, and against that fleet's tools if it has published any."""
    catalog = await client.tools() if await client.standing() else {}
    check_job(job, client.settings.limits, catalog or None)


@asynccontextmanager
async def open_fleet(
    settings: Settings,
    tools: Tools = (),
    *,
    alone: bool = False,
    service: str | None = None,
    check_output: Callable[[Json], str | None] | None = None,
    offered: dict[str, list[str]] | None = None,
) -> AsyncIterator[Fleet]:
    """`tools` always run in this process. With `alone`, so does every other node.

    Leaving cancels the jobs that need this process, unless they belong to a `service`.
    """
    if service:
        embedded.require_redis(settings, "a service")
    async with AsyncExitStack() as stack:
        served = stack.enter_context(embedded.serve(settings))
        client = await stack.enter_async_context(AsyncClient(settings=settings))
        standing = await client.standing()
        worker = None
        if alone or tools or not standing:
            from pentabus.agents.roles import build_worker

            build = partial(build_worker, settings, tools=tools, service=service)
            if alone or not standing:
                worker = build(ROLES, private="everything")
            else:
                worker = build(["executor"], private="tools")
            worker.callers.default = Caller(check_output=check_output)
            if worker.private:
                worker.private.offered = offered or {}
        fleet = Fleet(settings, client, worker.private if worker else None, served)
        if not standing:
            fleet.coordinator = await stack.enter_async_context(aclosing(OwnCoordinator(settings)))
            await fleet.coordinator.start()
        if worker:
            fleet.callers = worker.callers
            fleet.working = await stack.enter_async_context(working(worker, drain=bool(service)))
        supervising = asyncio.create_task(_supervise(fleet))
        try:
            yield fleet
            await fleet.await_lessons()
        finally:
            supervising.cancel()
            await fleet.wind_down()


class OwnCoordinator:
    """A Coordinator on its own thread: a tool may block our loop while it awaits a reply."""

    def __init__(self, settings: Settings) -> None:
        process = load_module("pentabus.coordinator.process")
        self._coordinator: Coordinator = process.Coordinator(settings, standing=False)
        self._background = BackgroundLoop()
        self._running: Future[None] | None = None
        self._resigning = False

    async def start(self) -> None:
        """Lead or stand by, unless it does so already."""
        if self._resigning:
            await self.resign()
        self._running = self._running or self._background.submit(self._coordinator.take_part())

    async def resign(self) -> None:
        if not (running := self._running):
            return
        if not self._resigning:
            self._resigning = True
            self._coordinator.stop()
        await asyncio.shield(asyncio.wrap_future(running))
        if self._running is running:  # else another caller has started it again
            self._running, self._resigning = None, False

    async def aclose(self) -> None:
        try:
            await self.resign()
        finally:
            self._background.close(self._coordinator.close())


@asynccontextmanager
async def coordinating(settings: Settings) -> AsyncIterator[None]:
    async with aclosing(OwnCoordinator(settings)) as coordinator:
        await coordinator.start()
        yield


@asynccontextmanager
async def working(worker: "Worker", drain: bool = False) -> AsyncIterator[asyncio.Task[None]]:
    """With `drain`, leaving waits for the calls that are running."""
    running = asyncio.create_task(worker.run())
    ready = asyncio.create_task(worker.ready.wait())
    try:
        await asyncio.wait([running, ready], return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            running.result()
        yield running
    finally:
        ready.cancel()
        (worker.drain if drain else worker.stop)()
        await running


async def _supervise(fleet: Fleet) -> None:
    """Restart the embedded Redis and adopt orphaned jobs, since no supervisor may be running."""
    while True:
        await asyncio.sleep(1)
        fleet.start_settling()
        if fleet.own and fleet.unfinished and _ARCHIVE not in sys.modules:
            await asyncio.to_thread(load_module, _ARCHIVE)  # while the job waits, not after its end
        with suppress(PentabusError, OSError):  # the Coordinator reports trouble with Redis
            fleet.served.ensure()
            await fleet.adopt()
