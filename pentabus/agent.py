"""`Agent`: run goals and jobs from Python, with your own functions as tools."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
)
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypedDict, Unpack

from pydantic import SecretStr

from pentabus.agent_job import AgentJob
from pentabus.between_calls import KeptFleet, KeptLoop
from pentabus.client import AsyncClient
from pentabus.client.async_job import AsyncJob
from pentabus.client.blocking import Client
from pentabus.fleet import Fleet, open_fleet
from pentabus.output_type import OutputType
from pentabus.shared.configuration import load_settings, model_named
from pentabus.shared.errors import InputError
from pentabus.shared.events import ENDINGS, Event
from pentabus.shared.jobs import parse_job, read_job
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.result import Output, Result
from pentabus.shared.settings import ModelSettings
from pentabus.shared.settings.agents import AgentSettings, Function
from pentabus.shared.values import Json, dump, kind_of, load
from pentabus.trust import settle

if TYPE_CHECKING:
    from pentabus.agents.tools.toolbox import Tool

Task = str | Mapping[str, Json] | list[Json] | JobSpec | Path  # a goal, a job, a plan or a job file


class HasSettings(Protocol):
    """A model that brings its own settings, as `pentabus.testing.ScriptedModel` does."""

    @property
    def settings(self) -> Mapping[str, Json]: ...


class AgentOptions(TypedDict, total=False):
    """The keys of an agent's settings, which docs/agents.md lists."""

    instructions: str
    description: str
    strategy: str
    prompt: str | Path
    pinned: str | Sequence[str]
    reasoning: str
    temperature: Mapping[str, float]
    switch: Mapping[str, Json]
    routes: Mapping[str, Json]
    skills: str | Path
    guards: Sequence[Callable[..., Any] | str]
    filters: Sequence[Callable[..., Any] | str]
    max_tools: int
    max_steps: int
    max_replans: int
    max_repeats: int
    max_idle: int


class Agent(Generic[Output]):
    """Runs jobs on the fleet that serves the namespace, or else on one inside this process.

    Its `tools` always run in this process. If it is configured here, so does everything else.
    A call starts what it needs, which stops a second after the last call; `with` and `async with`
    keep it running. Keywords given with a task are fields of the job, such as `inputs`.
    """

    def __init__(
        self,
        tools: Iterable["Callable[..., Any] | Agent[Any] | str"] = (),
        *,
        settings_path: str | Path | None = None,
        model: str | HasSettings | ModelSettings | Mapping[str, Json] | None = None,
        output_type: type[Output] | None = None,
        name: str | None = None,
        service: str | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        self.settings = settings = load_settings(settings_path)
        settle(settings)
        self.name, self._service = name, service
        if isinstance(model, str):
            settings.models["default"] = model_named(settings, model)
        elif model is not None:
            given = getattr(model, "settings", model)
            settings.models["default"] = validate(ModelSettings, given, "model")
        listed = list(tools)
        named = [item for item in listed if isinstance(item, str)]
        team = [item for item in listed if isinstance(item, Agent)]
        self._tools = _as_tools([item for item in listed if not isinstance(item, str | Agent)])
        self._output = None if output_type is None else OutputType(output_type)
        self._has_model = model is not None
        self._team: list[str] = []  # the agents that work for it, at any depth
        self._alone = bool(self._has_model or options or named or team or self._output)
        # By agent, the only tools that its model may call. Written plans may use the others.
        self._offered: dict[str, list[str]] = {}
        if listed and not named and settings.agent("default").tools == ["*"]:
            self._offered["default"] = [t.name for t in self._tools] + [str(m.name) for m in team]
        if options or named or team or (model and "default" in settings.agents):
            self._configure(dict(options), named, team)
        self._stack = AsyncExitStack()
        self._kept_fleets: dict[asyncio.AbstractEventLoop, KeptFleet] = {}  # of bare calls
        self._kept_loops: list[KeptLoop] = []
        self._fleet: Fleet | None = None
        self._loop: asyncio.AbstractEventLoop | None = None  # the one that `_fleet` lives on
        self._background: BackgroundLoop | None = None
        self._blocking_client: Client | None = None

    @property
    def client(self) -> AsyncClient:
        """Inside `async with`: the client, for approvals, answers and cancels."""
        if self._fleet is None or (self._background and not self._background.is_current):
            raise InputError(
                "an Agent has a client only inside `async with`; elsewhere use agent.job(id)"
            )
        return self._fleet.client

    async def arun(self, task: Task, *, context: Any = None, **fields: Json) -> Result[Output]:
        """Run a job to its end. Bad input raises InputError; a failure is in the result."""
        async with self._submitted(task, context, fields) as (fleet, job):
            try:
                return self._typed(await fleet.finish(job))
            except asyncio.CancelledError:
                if not self._service:
                    await fleet.abandon(job)
                raise

    async def astream(
        self, task: Task, *, context: Any = None, **fields: Json
    ) -> AsyncIterator[Event]:
        """Run a job and yield its events. The one that ends it has the result as its `data`."""
        async with self._submitted(task, context, fields) as (fleet, job):
            async for event in job.events():
                if event.type in ENDINGS:
                    event.data = (await fleet.finish(job)).model_dump(mode="json")
                yield event

    async def start(self, task: Task, *, context: Any = None, **fields: Json) -> AsyncJob:
        """Inside `async with`: submit a job, and return at once."""
        if self._loop is not asyncio.get_running_loop():
            raise InputError("an Agent can start a job only inside `async with`")
        async with self._submitted(task, context, fields) as (_, job):
            return job

    async def wait(self, id: str, timeout: float | None = None) -> Result[Output]:
        """Inside `async with`: the result of a job, which an earlier process may have started."""
        return self._typed(await self.client.job(id).wait(timeout))

    def run(self, task: Task, *, context: Any = None, **fields: Json) -> Result[Output]:
        with self._blocking() as background:
            return background.call(self.arun(task, context=context, **fields))

    def stream(self, task: Task, *, context: Any = None, **fields: Json) -> Iterator[Event]:
        with self._blocking() as background:
            yield from background.iterate(self.astream(task, context=context, **fields))

    def submit(self, task: Task, *, context: Any = None, **fields: Json) -> AgentJob[Output]:
        """Inside `with`: submit a job, and return at once."""
        if self._background is None:
            raise InputError("an Agent can submit a job only inside `with`")
        return self.job(self._background.call(self.start(task, context=context, **fields)).id)

    def job(self, id: str) -> AgentJob[Output]:
        """Return a blocking handle on a job, to approve, signal or follow it."""
        if self._blocking_client is None and self.settings.redis.url == "memory":
            raise InputError("with `redis.url: memory`, agent.job(id) works only inside `with`")
        client = self._blocking_client or Client(settings=self.settings)
        return AgentJob(client.job(id), self._typed)

    async def __aenter__(self) -> Self:
        if self._fleet is not None:
            raise InputError("this Agent is open already")
        self._fleet = await self._stack.enter_async_context(self.open_fleet())
        self._loop = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_: object) -> None:
        fleet, self._fleet, self._loop = self._fleet, None, None
        async with self._stack:
            if fleet:
                await fleet.pause_conversations()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            background = stack.enter_context(closing(BackgroundLoop()))
            background.call(self.__aenter__())
            stack.pop_all()
        self._background = background
        self._blocking_client = Client(settings=self._fleet.settings) if self._fleet else None
        return self

    def __exit__(self, *_: object) -> None:
        if client := self._blocking_client:
            self._blocking_client = None
            client.close()
        if background := self._background:
            self._background = None
            with closing(background):
                background.call(self.__aexit__())

    @contextmanager
    def _blocking(self) -> Iterator[BackgroundLoop]:
        """Yield a background loop, since this thread may have its own.

        Outside `with`, no other call is using it, so calls from several threads share nothing.
        """
        if self._background:
            yield self._background
            return
        kept = next((one for one in self._kept_loops if one.take()), None)
        kept = kept or KeptLoop(self._close_kept_fleet)
        try:
            yield kept.background
        except BaseException:
            kept.close()
            raise
        kept.put_back()
        self._kept_loops = list({kept, *(one for one in self._kept_loops if one.is_alive)})

    async def _close_kept_fleet(self) -> None:
        if kept := self._kept_fleets.get(asyncio.get_running_loop()):
            await kept.close()

    def _bare_fleet(self) -> AbstractAsyncContextManager[Fleet]:
        """A service drains at its end, and a Redis in memory must be empty at each call."""
        loop, fleets = asyncio.get_running_loop(), self._kept_fleets
        if self._service or self.settings.redis.url == "memory":
            return self.open_fleet()
        kept, settings = fleets.get(loop), self.settings.model_dump()
        if not (kept and kept.serves(settings)):
            fleets[loop] = kept = new = KeptFleet(self.open_fleet(), settings, kept)
            new.task.add_done_callback(lambda _: fleets.get(loop) is new and fleets.pop(loop))
        return kept.use()

    @property
    def output_schema(self) -> Json:
        return self._output.schema if self._output else None

    def open_fleet(self, service: str | None = None) -> AbstractAsyncContextManager[Fleet]:
        """Open a fleet for this Agent's jobs. `service` counts if it has no such name itself."""
        settings = self.settings.model_copy(deep=True)  # the fleet writes its URL into them
        check = self._output.fault if self._output else None
        service = self._service or service
        return open_fleet(
            settings,
            self._tools,
            alone=self._alone,
            service=service,
            check_output=check,
            offered=self._offered,
        )

    def _configure(self, options: Json, named: list[str], team: list["Agent[Any]"]) -> None:
        """Write this agent into the settings as `default`, and its team under their names."""
        settings, own = self.settings, [tool.name for tool in self._tools]
        hooks = {key: _as_paths(key, options.pop(key, ())) for key in ("guards", "filters")}
        given = settings.agent("default").model_dump(exclude_unset=True) | options
        agent = validate(AgentSettings, given | ({"model": "default"} if self._has_model else {}))
        agent.guards += hooks["guards"]  # after those of the settings, which still hold
        agent.filters += hooks["filters"]
        members = [self._enlist(member) for member in team]
        if named or members:
            agent.tools = [*(named or agent.tools), *own * bool(named), *members]
        settings.agents["default"] = agent
        self._tools = list(dict.fromkeys([*self._tools, *(t for m in team for t in m._tools)]))
        # Each agent sees the Python tools and agents that it was given, and none of the others'.
        everything = {tool.name for tool in self._tools} | {*members}
        everything.update(name for member in team for name in member._team)
        agent.hidden = sorted({*agent.hidden, *(everything - {*own, *members, *named})})
        for member in team:
            others = everything - {*(tool.name for tool in member._tools), *member._team}
            for name in (str(member.name), *member._team):
                settings.agents[name].hidden = sorted({*settings.agents[name].hidden, *others})
        self._team = [*members, *(name for member in team for name in member._team)]

    def _enlist(self, member: "Agent[Any]") -> str:
        if not (name := member.name):
            raise InputError('an Agent that is a tool needs a name, such as name="researcher"')
        if member._output:
            raise InputError(f'the agent "{name}" is a tool, so it can have no output_type')
        theirs = member.settings
        for key, old in ((name, "default"), *((other, other) for other in member._team)):
            if key in self.settings.agents or key == "default":
                raise InputError(f'two agents are named "{key}"')
            agent = self.settings.agents[key] = theirs.agent(old).model_copy(deep=True)
            if old in member._offered:
                self._offered[key] = member._offered[old]
            if agent.model != "default" or member._has_model:
                self.settings.models[key], agent.model = theirs.model(agent.model), key
        return name

    def _typed(self, result: Result) -> Result[Output]:
        return self._output.apply(result) if self._output else result

    @asynccontextmanager
    async def _submitted(
        self, task: Task, context: Any, fields: dict[str, Json]
    ) -> AsyncIterator[tuple[Fleet, AsyncJob]]:
        spec = self._job(task, fields)
        kept = self._fleet if self._loop is asyncio.get_running_loop() else None
        async with nullcontext(kept) if kept else self._bare_fleet() as fleet:
            job = await fleet.submit(spec, context=context, variables=copy_context())
            try:
                yield fleet, job
            finally:
                if kept and job.id in fleet.unfinished:
                    fleet.finish_later(job)
                elif job.id in fleet.unfinished and not self._service:
                    await fleet.abandon(job)
                    fleet.unfinished.discard(job.id)
                if not kept:
                    await fleet.settle()
            if not kept:
                await fleet.await_lessons()

    def _job(self, task: Task, fields: dict[str, Json]) -> JobSpec:
        limits = self.settings.limits
        if isinstance(task, str):
            task = {"goal": task}
        elif isinstance(task, list):
            task = {"plan": task}
        elif isinstance(task, Path):
            task = read_job(task, limits)
        if isinstance(task, JobSpec):
            task = task.model_dump(exclude_unset=True)
        if not isinstance(task, Mapping):
            raise InputError(f"expected a goal, a job, a plan or a Path, got {kind_of(task)}")
        if self._output:
            fields = {"output_schema": self._output.schema, **fields}
        if isinstance(fields.get("output_schema"), type):
            raise InputError("output_schema is a JSON Schema; for a type, use Agent(output_type=)")
        if isinstance(secrets := (task := {**task, **fields}).get("secrets"), Mapping):
            task["secrets"] = {
                k: v.get_secret_value() if isinstance(v, SecretStr) else v
                for k, v in secrets.items()
            }
        try:
            return parse_job(load(dump(task)), limits)
        except ValueError as error:
            raise InputError(f"the job holds a value that is not JSON: {error}") from None


def _as_paths(key: str, given: Any) -> list[str]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str) or callable(item) for item in listed):
        raise InputError(f"{key} must be a list of functions or import paths")
    return [item if isinstance(item, str) else Function(item) for item in listed]


def _as_tools(functions: list[Callable[..., Any]]) -> list["Tool"]:
    """Read their signatures now, while the types that their caller defined can still be found."""
    from pentabus.agents.tools.toolbox.definition import as_tool

    return list(map(as_tool, functions))
