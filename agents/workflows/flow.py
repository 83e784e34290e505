"""`Flow`: all that a workflow's code may do that must not happen twice."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from random import Random
from typing import TYPE_CHECKING, Any, TypeVar, overload

from pentabus.agents.toolbox import Tool
from pentabus.agents.toolbox.results import encode
from pentabus.agents.workflows.loop import FlowLoop
from pentabus.shared.errors import InputError, PentabusError
from pentabus.shared.limits import Limits
from pentabus.shared.plan import Node
from pentabus.shared.plans.flows import EVENT, NO_EVENT, ONCE, SLEEP, FlowState
from pentabus.shared.plans.references import escaped
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.values import Json, kind_of, load

if TYPE_CHECKING:
    from openai import AsyncOpenAI

T = TypeVar("T")

_OPTIONS = ("retry", "timeout", "locks", "approval")


class CallFailed(PentabusError):
    """A call has failed for good. If it was `interrupted`, it may have had its effect."""

    def __init__(self, action: str, error: str, interrupted: bool = False) -> None:
        super().__init__(f"{action} failed: {error}")
        self.action, self.error, self.interrupted = action, error, interrupted


@dataclass(slots=True)
class Step:
    """A call that the code has asked for. Its node gets an id once it is sent, or recognised."""

    node: Node
    future: asyncio.Future[Json]
    function: Callable[[], Any] | None = None  # of `flow.once`
    position: int = 0
    after: str | None = None
    dropped_at: int | None = None  # the position at which the code stopped waiting for it


class Flow:
    def __init__(self, job: str, state: FlowState, tools: Mapping[str, Tool], limits: Limits):
        self.job_id = job
        self.started = datetime.fromtimestamp(state.started_at, UTC)
        self._loop = FlowLoop(  # type: ignore[abstract]
            state.started_at, lambda seconds: self._step(SLEEP, {"seconds": seconds})
        )
        self._seed, self._tools, self._limits = state.seed, tools, limits
        self._asked: list[Step] = []  # since the Instance last took them
        self._closed = False

    def now(self) -> datetime:
        """When the latest step that the code has heard of ended."""
        return datetime.fromtimestamp(self._loop.now, UTC)

    @cached_property
    def random(self) -> Random:
        """It gives the same values on a replay, so it is not for secrets."""
        return Random(self._seed)

    @overload
    async def call(
        self, action: Callable[..., Coroutine[Any, Any, T]], input: Json = None, /, **named: Any
    ) -> T: ...
    @overload
    async def call(self, action: Callable[..., T], input: Json = None, /, **named: Any) -> T: ...
    @overload
    async def call(self, action: object, input: Json = None, /, **named: Any) -> Any: ...
    async def call(self, action: object, input: Json = None, /, **named: Any) -> Any:
        """Call a tool, an agent or a workflow, and return its result or raise CallFailed.

        `retry`, `timeout`, `locks` and `approval` are the node's, unless the tool has an argument
        of that name. Arguments in the dict `input` are never taken for those.
        """
        name = action if isinstance(action, str) else getattr(action, "name", None)
        if not isinstance(name := name or getattr(action, "__name__", None), str):
            raise InputError(f"flow.call takes a tool or its name, got {kind_of(action)}")
        if not isinstance(input, Mapping | None):
            raise InputError(f"flow.call({name}) takes the call's arguments by name")
        tool = action if isinstance(action, Tool) else self._tools.get(name)
        own = tool.spec.parameters.get("properties", {}) if tool else {}
        taken = [
            key for key in _OPTIONS if key in named and (key not in own or key in (input or ()))
        ]
        options = {key: named.pop(key) for key in taken}
        output = await self._step(name, {**(input or {}), **named}, options)
        return tool.signature.typed(output) if tool and not isinstance(action, str) else output

    async def sleep(self, seconds: float) -> None:
        await self._step(SLEEP, {"seconds": max(seconds, 0)})

    async def event(self, name: str, timeout: float | None = None) -> Json:
        """Return the value of the next event of this name, or raise TimeoutError."""
        try:
            return await self._step(EVENT, {"name": name, "timeout": timeout})
        except CallFailed as failure:
            if failure.error.startswith(NO_EVENT):
                raise TimeoutError(failure.error) from None
            raise

    async def once(self, function: Callable[..., Any], /, *listed: Any, **named: Any) -> Json:
        """Run a small function here, and record its result as JSON, so that a replay skips it."""
        name = getattr(function, "__name__", type(function).__name__)
        return await self._step(ONCE, {"function": name}, None, partial(function, *listed, **named))

    def openai(self) -> "AsyncOpenAI":
        """Return a client whose chat completions are steps of this workflow."""
        from pentabus.agents.workflows.openai_client import client_for

        return client_for(self._step)

    def _step(
        self,
        action: str,
        arguments: dict[str, Any],
        options: dict[str, Json] | None = None,
        function: Callable[[], Any] | None = None,
    ) -> asyncio.Future[Json]:
        if self._closed:
            raise asyncio.CancelledError
        text = encode(arguments, self._limits, f"the input of {action}")
        given = escaped(load(text)) if "${{" in text else load(text)
        fields = {"id": "step", "action": action, "input": given, "on_failure": "continue"}
        node = validate(Node, fields | escaped(options)) if options else Node.from_stored(fields)
        self._asked.append(step := Step(node, self._loop.create_future(), function))
        return step.future
