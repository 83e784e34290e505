"""A task that may get an event, and end, while nothing looks at it: the loser of a race.

Until the code has looked at it, it can still be cancelled, as if its event had come a moment later,
and the event is given back. That holds only if the event has left no trace but the task's result.
"""

import asyncio
import gc
import inspect
import logging
from collections.abc import Callable, Generator
from itertools import islice
from operator import is_
from types import CodeType, FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

from pentabus.agents.workflows.loop import FlowTask

# These callbacks of asyncio's only pass a task on.
_COLLECTORS = ("gather.<locals>.", "as_completed.<locals>.", "_AsCompletedIterator.")
_MOST_WATCHED = 2000  # objects, the nearest to the code's variables first
_UNWATCHED = (
    *(str, int, float, type, ModuleType, CodeType, FrameType, TracebackType),
    *(asyncio.Task, asyncio.AbstractEventLoop, logging.Logger),
)


class EventTask(FlowTask):
    give_back: Callable[[], object] | None = None  # set while its event is unread
    on_end: Callable[[], object] | None = None
    goes_on = False  # it has outlived an event, so it acts on them itself
    _withdrawn = False

    @property
    def is_awaited(self) -> bool:
        names = [getattr(callback, "__qualname__", "") for callback, _ in self._callbacks or ()]
        return any(not name.startswith(_COLLECTORS) for name in names[1:])  # one is the loop's

    @property
    def gather(self) -> asyncio.Future[Any] | None:
        """The future of the `asyncio.gather` that has made this task, if one has."""
        if self._log_destroy_pending or len(callbacks := self._callbacks or []) != 2:  # type: ignore[attr-defined]
            return None
        return inspect.getclosurevars(callbacks[1][0]).nonlocals.get("outer")

    def ended(self) -> None:
        if self.on_end:
            self.on_end()

    def peek(self) -> tuple[bool, Any]:
        """Say whether it has returned, and what, without counting as a look."""
        returned = self._state == "FINISHED" and self._exception is None
        return returned, super().result() if returned else None

    def cancel(self, msg: Any = None) -> bool:
        if self.give_back is None:
            return super().cancel(msg)
        self.give_back()
        self.give_back, self._withdrawn = None, True
        return True

    def cancelled(self) -> bool:
        return self._withdrawn or super().cancelled()

    def done(self) -> bool:
        self.give_back = None
        return super().done()

    def add_done_callback(self, *listed: Any, **named: Any) -> None:
        self.give_back = None
        super().add_done_callback(*listed, **named)

    def result(self) -> Any:
        self._read()
        return super().result()

    def exception(self) -> BaseException | None:
        if self._withdrawn or asyncio.current_task(self.get_loop()):  # `gather` asks too
            self._read()
        return super().exception()

    def __await__(self) -> Generator[Any, None, Any]:
        self._read()
        return super().__await__()

    def _read(self) -> None:
        self.give_back = None
        if self._withdrawn:
            raise asyncio.CancelledError


def watch(tasks: list[FlowTask], unwatched: tuple[type, ...]) -> Callable[[], bool]:
    """Return a check of whether all that these tasks' variables lead to is as it is now."""
    objects: list[Any] = [task.get_coro() for task in tasks]
    seen, parts = set(map(id, objects)), []
    for one in islice(objects, _MOST_WATCHED):
        parts.append(inner := _parts(one))
        for part in inner[: max(0, _MOST_WATCHED - len(objects))]:
            if id(part) not in seen and not isinstance(part, (*_UNWATCHED, *unwatched)):
                seen.add(id(part))
                objects.append(part)

    def is_unchanged() -> bool:
        pairs = zip(parts, map(_parts, objects), strict=False)
        return all(len(old) == len(new) and all(map(is_, old, new)) for old, new in pairs)

    return is_unchanged


def _parts(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        return list(value.__closure__ or ())
    return gc.get_referents(value) + ([value._state] if isinstance(value, asyncio.Future) else [])
