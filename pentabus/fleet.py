"""Find a fleet to run jobs on: the one that stands in the namespace, or else a fleet of one.

A fleet of one is a Coordinator and a private worker inside this process. It uses the ordinary
namespace, so variables, locks and results are shared with every other run, and of several such
Coordinators one leads while the others stand by.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pentabus.client import AsyncClient
from pentabus.client.async_job import AsyncJob
from pentabus.local import embedded
from pentabus.shared.catalog import Catalog
from pentabus.shared.errors import InputError, PentabusError, UnknownJobError
from pentabus.shared.jobs import check_agent, check_job
from pentabus.shared.messages import ROLES, Private
from pentabus.shared.plan import Job
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.records import LEARNING
from pentabus.shared.result import Result
from pentabus.shared.settings import Settings
from pentabus.shared.settings.agents import STRATEGIES

if TYPE_CHECKING:
    from pentabus.agents.worker import Worker

Tools = Sequence[Callable[..., Any]]
_PARTING_SECONDS = 10
_STUCK_SECONDS = 3
_LEARNING_SECONDS = 130  # the Memory worker gives up sooner
_log = logging.getLogger("pentabus")


@dataclass
class Fleet:
    settings: Settings
    client: AsyncClient
    private: Private | None  # what this process serves itself
    unfinished: set[str] = field(default_factory=set)  # the jobs that need this process
    _unclaimed: dict[str, Job] = field(default_factory=dict)  # those that may be another's still
    learning: set[asyncio.Task[bool]] = field(default_factory=set)  # waited for only at the exit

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

    async def check(self, job: Job) -> None:
        """Raise whatever can be known to be wrong before the job runs."""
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

    async def submit(self, job: Job, *, dry_run: bool = False) -> AsyncJob:
        await self.check(job)
        handle = await self.client.submit(job, private=self.private, dry_run=dry_run)
        if self.private:
            self.unfinished.add(handle.id)
            if job.id and not dry_run:
                self._unclaimed[job.id] = job
        return handle

    async def finish(self, job: AsyncJob) -> Result:
        """Wait for the job's end and, if archiving it falls to this process, for that too."""
        result = await job.wait()
        # Archiving waits for every tool to stop, and one that was given up on may never do so.
        stuck = any(node.status in ("cancelled", "failed") for node in result.nodes.values())
        if self.own and LEARNING in result.nodes:
            self.learning.add(task := asyncio.create_task(job.archived(_LEARNING_SECONDS)))
            task.add_done_callback(self.learning.discard)
        elif self.own and not await job.archived(_STUCK_SECONDS if stuck else _PARTING_SECONDS):
            _log.warning("job %s has ended, but is not in the archive yet", job.id)
        self.unfinished.discard(job.id)
        if self.own and (record := await job.record()) and record.delivery:
            await self._deliver(self.client.job(record.delivery))
        return result

    async def _deliver(self, delivery: AsyncJob) -> None:
        """Stay for a job's last webhook, since no other process may be there to send it."""
        try:
            if error := (await delivery.wait(_PARTING_SECONDS)).error:
                _log.warning("the webhook was not delivered: %s", error)
        except TimeoutError:
            _log.warning("the webhook is not delivered yet; `pentabus up` goes on trying")
        except UnknownJobError:  # the job is an old one, and its delivery has left Redis
            pass

    async def abandon(self, job: AsyncJob) -> None:
        """Cancel a job that nobody will wait for, and see it end."""
        with suppress(PentabusError, TimeoutError):  # Redis has gone
            async with asyncio.timeout(_PARTING_SECONDS):
                with suppress(InputError):  # it has ended already
                    await job.cancel()
                await self.finish(job)

    async def adopt(self) -> None:
        """Take over the jobs that a killed process had submitted under the same ids as ours.

        Submitting did that already, unless the process's lease had not yet run out.
        """
        for id in list(self._unclaimed):
            served_by = await self.client.records.served_by(id)
            if id not in self.unfinished or (self.private and served_by == self.private.queue):
                del self._unclaimed[id]
            elif served_by and all(w.name != served_by for w in await self.client.workers()):
                await self.client.submit(self._unclaimed[id], private=self.private)


async def check_for_fleet(client: AsyncClient, job: Job) -> None:
    """Check a job that is left to a standing fleet: against its tools, if it has published any."""
    catalog = await client.tools() if await client.standing() else {}
    check_job(job, client.settings.limits, catalog or None)


@asynccontextmanager
async def open_fleet(
    settings: Settings, tools: Tools = (), *, alone: bool = False
) -> AsyncIterator[Fleet]:
    """`tools` are served from this process in any case; with `alone`, so is everything else."""
    async with AsyncExitStack() as stack:
        served = stack.enter_context(embedded.serve(settings))
        client = await stack.enter_async_context(AsyncClient(served.url, settings=settings))
        standing = await client.standing()
        worker = None
        if alone or tools or not standing:
            from pentabus.agents.roles import build_worker

            if alone or not standing:
                worker = build_worker(settings, ROLES, tools=tools, private="everything")
            else:
                worker = build_worker(settings, ["executor"], tools=tools, private="tools")
        if not standing:
            await stack.enter_async_context(coordinating(settings))
        if worker:
            await stack.enter_async_context(working(worker))
        fleet = Fleet(settings, client, worker.private if worker else None)
        tending = asyncio.create_task(_tend(fleet, served))
        try:
            yield fleet
            if fleet.learning and (await asyncio.wait(fleet.learning, timeout=3))[1]:
                _log.info("waiting for the model to distil memories (setting memory.learn)")
                await asyncio.gather(*fleet.learning, return_exceptions=True)
        finally:
            for task in (tending, *fleet.learning):
                task.cancel()
            await asyncio.gather(*(fleet.abandon(client.job(id)) for id in fleet.unfinished))


@asynccontextmanager
async def coordinating(settings: Settings) -> AsyncIterator[None]:
    """Run a Coordinator on a thread of its own: a tool may block our loop while it asks it."""
    from pentabus.coordinator.process import Coordinator

    coordinator = Coordinator(settings, standing=False)
    with closing(BackgroundLoop()) as background:
        running = background.submit(coordinator.run())
        try:
            yield
        finally:
            coordinator.stop()
            await asyncio.wrap_future(running)


@asynccontextmanager
async def working(worker: "Worker") -> AsyncIterator[None]:
    running = asyncio.create_task(worker.run())
    ready = asyncio.create_task(worker.ready.wait())
    try:
        await asyncio.wait([running, ready], return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            running.result()
        yield
    finally:
        ready.cancel()
        worker.stop()
        await running


async def _tend(fleet: Fleet, served: embedded.Served) -> None:
    """Do what a supervisor would, as no other may be there."""
    while True:
        await asyncio.sleep(1)
        with suppress(PentabusError, OSError):  # the Coordinator reports trouble with Redis
            served.ensure()
            await fleet.adopt()
