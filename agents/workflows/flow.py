"""`Flow`: all that a workflow's code may do that must not happen twice."""

import asyncio
import re
from collections.abc import Callable, Coroutine, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from random import Random, SystemRandom
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, overload

from pentabus.agents.tools.toolbox import Tool
from pentabus.agents.tools.toolbox.codec import send
from pentabus.agents.tools.toolbox.results import encode
from pentabus.agents.tools.toolbox.signature import result_codec
from pentabus.agents.workflows import matching
from pentabus.agents.workflows.journal import Journal, checked_seconds
from pentabus.agents.workflows.once import Onces
from pentabus.shared.errors import InputError, PentabusError
from pentabus.shared.limits import Limits
from pentabus.shared.plans.workflows import (
    EVENT,
    EVENT_NAME,
    LONGEST_NAME,
    NO_EVENT,
    ONCE,
    OWN_STEPS,
    FlowState,
)
from pentabus.shared.values import Json, kind_of, load, shown

if TYPE_CHECKING:
    from openai import AsyncOpenAI

T = TypeVar("T")

_OPTIONS = ("retry", "timeout", "locks", "approval")


class CallFailed(PentabusError):
    """A call has failed for good. If it was `interrupted`, it may have had its effect."""

    def __init__(self, action: str, error: str, interrupted: bool = False) -> None:
        super().__init__(f"{action} failed: {error}")
        self.action, self.error, self.interrupted = action, error, interrupted


class ContinueAsNew(BaseException):
    """Ends a run of the code. `except Exception` lets it through, and `finally` blocks run."""

    def __init__(self, given: dict[str, Json]) -> None:
        self.given = given


class _FlowRandom(Random):
    """A replay skips the function of a `flow.once`, so what that draws is not of the sequence."""

    loop: object = False

    def random(self) -> float:
        own = asyncio._get_running_loop() is self.loop
        return super().random() if own else SystemRandom().random()

    def getrandbits(self, bits: int, /) -> int:
        own = asyncio._get_running_loop() is self.loop
        return super().getrandbits(bits) if own else SystemRandom().getrandbits(bits)


class Flow:
    _continuing: "asyncio.Task[Any] | None" = None  # the task that has called `continue_as_new`
    _own: Tool  # its workflow
    _onces: Onces

    def __init__(self, job: str, state: FlowState, tools: Mapping[str, Tool], limits: Limits):
        self.job_id = job
        self.started = datetime.fromtimestamp(state.started_at, UTC)
        self._seed = f"{state.seed}/{state.runs}" if state.runs else state.seed
        self._journal, self._tools, self._limits = Journal(state), tools, limits

    def now(self) -> datetime:
        """When the latest step that the code has heard of ended."""
        return datetime.fromtimestamp(self._journal.loop.now, UTC)

    @cached_property
    def random(self) -> Random:
        """It gives the same values on a replay, so it is not for secrets."""
        random = _FlowRandom(self._seed)
        random.loop = self._journal.loop
        return random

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
        name = name or getattr(action, "__name__", None)
        if not isinstance(name, str) or name in OWN_STEPS:
            raise InputError(f"flow.call takes a tool or its name, got {name or kind_of(action)}")
        if not isinstance(input, Mapping | None):
            raise InputError(f"flow.call({name}) takes the call's arguments by name")
        tool = action if isinstance(action, Tool) else self._tools.get(name)
        own = tool.spec.parameters.get("properties", {}) if tool else {}
        taken = [
            key for key in _OPTIONS if key in named and (key not in own or key in (input or ()))
        ]
        options = {key: named.pop(key) for key in taken}
        arguments, codecs = {**(input or {}), **named}, tool.signature.codecs if tool else None
        given = send(arguments, codecs, self._limits, f"the input of {name}")
        step = self._journal.ask(name, given, options)
        step.unordered = self._journal.before_upgrade and matching.holds_set(arguments)
        output = await step
        if tool and not isinstance(action, str):
            return tool.signature.result.read(output, step.exact)
        return shown(output) if step.exact else output

    async def sleep(self, seconds: float | timedelta) -> None:
        await self._journal.timer(seconds)

    async def event(self, name: str, timeout: float | timedelta | None = None) -> Json:
        """Return the value of the next event of this name, or raise TimeoutError."""
        seconds = None if timeout is None else checked_seconds(timeout)
        step = self._journal.ask(EVENT, {"name": _name(name), "timeout": seconds})
        step.task = asyncio.current_task()
        try:
            return await step
        except CallFailed as failure:
            if failure.error.startswith(NO_EVENT):
                raise TimeoutError(failure.error) from None
            raise

    @overload
    async def once(
        self, function: Callable[..., Coroutine[Any, Any, T]], /, *listed: Any, **named: Any
    ) -> T: ...
    @overload
    async def once(self, function: Callable[..., T], /, *listed: Any, **named: Any) -> T: ...
    async def once(self, function: Callable[..., Any], /, *listed: Any, **named: Any) -> Any:
        """Run a function as a step, and record its result, so that a replay skips it."""
        if not callable(function):
            raise InputError(
                f"flow.once takes a function, then its arguments; got {kind_of(function)}"
            )
        call = partial(
            function.function if isinstance(function, Tool) else function, *listed, **named
        )
        name = getattr(function, "__name__", type(function).__name__)
        step = self._journal.ask(ONCE, {"function": name, "given": self._onces.digest(call)})
        step.function = self._onces.function(call, result := result_codec(call))
        return result.read(await step, step.exact)

    def patched(self, name: str) -> bool:
        """Guard a change: false in a run that had passed this place before it, and else true."""
        return self._journal.patched(_name(name, r"."))

    def publish(self, name: str, value: Any) -> None:
        """Show a value to the job's callers, in place of the last one of this name."""
        text = encode(value, self._limits, f'the published value "{_name(name, r".")}"')
        self._journal.publish(name, text)

    async def continue_as_new(self, /, **arguments: Any) -> NoReturn:
        """End this run, and start the workflow afresh with these arguments and no history."""
        given = self._own.signature.send(arguments, self._limits)
        self._own.signature.receive(given, trusted=True)  # a mistake is raised at the code's line
        self._continuing = asyncio.current_task()
        raise ContinueAsNew(given)

    def openai(self) -> "AsyncOpenAI":
        """Return a client whose chat completions are steps of this workflow."""
        from pentabus.agents.workflows.openai_client import client_for

        return client_for(self._step)

    def _step(self, action: str, arguments: dict[str, Any]) -> asyncio.Future[Json]:
        given = load(encode(arguments, self._limits, f"the input of {action}"))
        return self._journal.ask(action, given)


def _name(name: str, pattern: str = EVENT_NAME) -> str:
    if not (isinstance(name, str) and len(name) <= LONGEST_NAME and re.match(pattern, name)):
        kind = "letters, digits and _ . @ = + -" if pattern == EVENT_NAME else "characters"
        raise InputError(f"a name has 1 to {LONGEST_NAME} {kind}, unlike {name!r:.80}")
    return name
