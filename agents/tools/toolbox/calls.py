"""Run one tool call under its timeout, and turn its result or exception into an outcome."""

import asyncio
import inspect
from collections.abc import Awaitable
from contextvars import Context as Variables
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from pentabus.agents.attempt import Attempt
from pentabus.agents.runtime.loop_watch import BlockedError
from pentabus.agents.tools.toolbox.altered import Altered
from pentabus.agents.tools.toolbox.context import Context
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.agents.tools.toolbox.results import encode
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.shared.errors import InputError, PentabusError, UnknownOutcomeError, describe
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Done, Failed, Wait
from pentabus.shared.plumbing.media import with_media
from pentabus.shared.values import Json, JsonText, dump, load, shorten

_LONGEST_ERROR = 20_000
_UNWIND_SECONDS = 0.1  # time for a cancelled coroutine to clean up, before it counts as stuck

CallOutcome: TypeAlias = Done | Failed | Wait


class WaitingError(PentabusError):
    """An idempotent tool raises this to be called again, with the same input, after the wait.

    So may any other, if the wait has a bookmark from which it goes on and repeats nothing.
    """

    def __init__(self, wait: Wait) -> None:
        super().__init__("only an idempotent tool can wait, because it is then called again")
        self.wait = wait


@dataclass(slots=True)
class Unawaited:
    """What an `async def` behind a plain decorator returns. It belongs on the worker's loop."""

    awaitable: Awaitable[Any]
    variables: Variables


@dataclass(slots=True)
class RunningCall:
    tool: Tool
    given: dict[str, Json]
    arguments: dict[str, Any]  # `given`, validated
    context: Context | None
    limits: Limits
    secrets: Secrets
    is_step: bool = False  # a workflow gets its result, as the Python value that it is
    altered: Altered | None = None

    def in_thread(self) -> CallOutcome | Unawaited:
        try:
            output = self.tool.invoke(self.arguments)
            if inspect.isawaitable(output):
                return Unawaited(output, copy_context())
            return self._done(output)
        except BaseException as error:
            return self._failed(error)

    async def on_loop(self, begun: Awaitable[Any] | None = None) -> CallOutcome:
        try:
            return self._done(await (begun or self.tool.invoke(self.arguments)))
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BlockedError as error:
            return Failed(str(error), True, "timeout")
        except BaseException as error:  # a SystemExit that escaped the task would end the worker
            return self._failed(error)

    async def outcome(
        self, running: asyncio.Future[Any], attempt: Attempt, seconds: float, deadline: float = 0
    ) -> CallOutcome:
        """Wait for the call to end. One that cannot be cancelled runs on, and keeps its locks."""
        clock = running.get_loop().time
        deadline = deadline or clock() + seconds
        try:
            try:
                await asyncio.sleep(0)  # a call that ends without waiting needs no timer
                if not running.done():
                    await asyncio.wait((running,), timeout=deadline - clock())
            except asyncio.CancelledError:
                if not attempt.stopping:
                    raise
                # A call that survives the stop may have its effect, so wait for its real outcome.
                self._cancel(running)
                await asyncio.wait((running,), timeout=max(deadline - clock(), 0))
                if running.cancelled() or _unawaited(running):
                    raise
            if running.cancelled():
                return Failed("the tool raised CancelledError", True, "timeout")
            if rest := _unawaited(running):
                task = asyncio.create_task(self.on_loop(rest.awaitable), context=rest.variables)
                attempt.watch(task, self.tool.name, seconds)
                return await self.outcome(task, attempt, seconds, deadline)
            if running.done():
                return running.result()  # type: ignore[no-any-return]
            if self._cancel(running):
                await asyncio.wait((running,), timeout=_UNWIND_SECONDS)
            return Failed(f"{self.tool.name} timed out after {seconds:g} s", True, "timeout")
        except asyncio.CancelledError:
            self._cancel(running)
            raise
        finally:
            if not running.done():
                attempt.linger(running)
            if self.context:
                self.context.close()

    def _cancel(self, running: asyncio.Future[Any]) -> bool:
        return isinstance(running, asyncio.Task) and running.cancel()

    def _done(self, output: Json) -> Done | Failed:
        try:
            as_text = self.tool.signature.result.write if self.is_step else encode
            done = Done(self.secrets.json(as_text(output, self.limits)))
            if context := self.context:
                done.writes = context.vars.writes + context.mail or None
                for write in done.writes or ():
                    write.value = self._encode(load(write.value), f'the variable "{write.name}"')
                if (details := with_media(context.attached, context.media)) is not None:
                    done.details = self._encode(details, "the value of details()")
            if notes := self.altered and self.altered.notes(output):
                done.writes = [*(done.writes or ()), *notes]
        except InputError as error:
            # The call has had its effect, so nobody must take it for one that had none.
            lost = not self.tool.spec.idempotent
            return Failed(self.secrets.text(describe(error)), cause="timeout" if lost else "error")
        return done

    def _encode(self, value: Json, what: str) -> JsonText:
        return self.secrets.json(encode(value, self.limits, what))

    def _failed(self, error: BaseException) -> Failed | Wait:
        if isinstance(error, WaitingError) and (self.tool.spec.idempotent or error.wait.bookmark):
            texts = (error.wait.message, error.wait.approval)
            message, approval = (text and self.secrets.text(text) for text in texts)
            return replace(error.wait, message=message, approval=approval, input=dump(self.given))
        try:
            text = describe(error)
        except Exception:  # its own __str__ is broken
            text = type(error).__name__
        text = shorten(self.secrets.text(text), _LONGEST_ERROR)
        return Failed(text, True, "timeout" if isinstance(error, UnknownOutcomeError) else "error")


def _unawaited(running: asyncio.Future[Any]) -> Unawaited | None:
    return found if running.done() and isinstance(found := running.result(), Unawaited) else None
