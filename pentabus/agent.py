"""`Agent`: run goals and jobs from Python, with your own functions as tools."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
)
from copy import copy
from pathlib import Path
from typing import Protocol, Self

from pentabus.client import AsyncClient
from pentabus.client.async_job import AsyncJob
from pentabus.fleet import Fleet, Tools, open_fleet
from pentabus.shared.configuration import load_settings
from pentabus.shared.errors import InputError
from pentabus.shared.events import ENDINGS, Event
from pentabus.shared.jobs import parse_job, read_job
from pentabus.shared.plan import Job
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.result import Result
from pentabus.shared.settings import ModelSettings
from pentabus.shared.values import Json, dump, kind_of, load
from pentabus.trust import settle

Task = str | Mapping[str, Json] | list[Json] | Job | Path  # a goal, a job, a plan or a job file


class HasSettings(Protocol):
    """A model that brings its own settings, as `pentabus.testing.ScriptedModel` does."""

    @property
    def settings(self) -> Mapping[str, Json]: ...


class Agent:
    """Runs jobs on the fleet that serves the namespace, or else on one inside this process.

    Its `tools` always run in this process. With a `model` of its own, so does everything else.
    Each call starts and stops what it needs; `with` and `async with` keep that running between
    calls. Keywords given with a task are fields of the job, such as `inputs` or `budget`.
    """

    def __init__(
        self,
        tools: Tools = (),
        *,
        settings_path: str | Path | None = None,
        model: HasSettings | ModelSettings | Mapping[str, Json] | None = None,
    ) -> None:
        self.settings = load_settings(settings_path)
        settle(self.settings)
        if model is not None:
            given = getattr(model, "settings", model)
            self.settings.models["default"] = validate(ModelSettings, given, "model")
        self._tools = list(tools)
        self._alone = model is not None
        self._stack = AsyncExitStack()
        self._fleet: Fleet | None = None
        self._loop: asyncio.AbstractEventLoop | None = None  # the one that `_fleet` lives on
        self._background: BackgroundLoop | None = None

    @property
    def client(self) -> AsyncClient:
        """Inside `async with`: the client, for approvals, answers and cancels."""
        if self._fleet is None:
            raise InputError("an Agent has a client only inside `async with`")
        return self._fleet.client

    async def arun(self, task: Task, **fields: Json) -> Result:
        """Run a job to its end. Bad input raises InputError; a failure is in the result."""
        async with self._submitted(task, fields) as (fleet, job):
            try:
                return await fleet.finish(job)
            except asyncio.CancelledError:
                await fleet.abandon(job)
                raise

    async def astream(self, task: Task, **fields: Json) -> AsyncIterator[Event]:
        """Run a job and yield its events. The one that ends it has the result as its `data`."""
        async with self._submitted(task, fields) as (fleet, job):
            async for event in job.events():
                if event.type in ENDINGS:
                    event.data = (await fleet.finish(job)).model_dump(mode="json")
                yield event

    def run(self, task: Task, **fields: Json) -> Result:
        with self._blocking() as (agent, background):
            return background.call(agent.arun(task, **fields))

    def stream(self, task: Task, **fields: Json) -> Iterator[Event]:
        with self._blocking() as (agent, background):
            yield from background.iterate(agent.astream(task, **fields))

    async def __aenter__(self) -> Self:
        if self._fleet is not None:
            raise InputError("this Agent is open already")
        self._fleet = await self._stack.enter_async_context(self._open())
        self._loop = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._fleet = self._loop = None
        await self._stack.aclose()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            background = stack.enter_context(closing(BackgroundLoop()))
            background.call(self.__aenter__())
            stack.pop_all()
        self._background = background
        return self

    def __exit__(self, *_: object) -> None:
        if background := self._background:
            self._background = None
            with closing(background):
                background.call(self.__aexit__())

    @contextmanager
    def _blocking(self) -> Iterator[tuple["Agent", BackgroundLoop]]:
        """Yield an Agent that is open on a background loop, since this thread may have its own.

        Outside `with`, it is a fresh copy, so that calls from several threads share nothing.
        """
        agent = copy(self)
        if agent._background is None:
            agent._fleet, agent._stack = None, AsyncExitStack()
        with nullcontext() if agent._background else agent:
            assert agent._background
            yield agent, agent._background

    def _open(self) -> AbstractAsyncContextManager[Fleet]:
        settings = self.settings.model_copy(deep=True)  # the fleet writes its URL into them
        return open_fleet(settings, self._tools, alone=self._alone)

    @asynccontextmanager
    async def _submitted(
        self, task: Task, fields: dict[str, Json]
    ) -> AsyncIterator[tuple[Fleet, AsyncJob]]:
        job = self._job(task, fields)
        kept = self._fleet if self._loop is asyncio.get_running_loop() else None
        async with nullcontext(kept) if kept else self._open() as fleet:
            yield fleet, await fleet.submit(job)

    def _job(self, task: Task, fields: dict[str, Json]) -> Job:
        limits = self.settings.limits
        if isinstance(task, str):
            task = {"goal": task}
        elif isinstance(task, list):
            task = {"plan": task}
        elif isinstance(task, Path):
            task = read_job(task, limits)
        if isinstance(task, Job):
            task = task.model_dump(exclude_unset=True)
        if not isinstance(task, Mapping):
            raise InputError(f"expected a goal, a job, a plan or a Path, got {kind_of(task)}")
        try:
            return parse_job(load(dump({**task, **fields})), limits)
        except ValueError as error:
            raise InputError(f"the job holds a value that is not JSON: {error}") from None
