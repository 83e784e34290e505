"""The event loop of one workflow. It has no clock and no I/O, so its order never varies.

asyncio keeps tasks in sets, whose order follows their addresses. So here a task's hash is its
number, and `as_completed` and `wait` keep the order that they were given.
"""

import asyncio
import math
import sys
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextvars import Context
from itertools import count
from typing import Any, NoReturn, cast

from pentabus.shared.errors import PentabusError

NOT_DURABLE = (
    "a workflow can await only what its flow gives it, and {what} could not be repeated after a "
    "crash; do that in a tool, or in flow.once()"
)


def _refuse(what: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise PentabusError(NOT_DURABLE.format(what=what))

    return refuse


class FlowFuture(asyncio.Future[Any]):
    number = 0

    def __hash__(self) -> int:
        return self.number


class FlowTask(asyncio.Task[Any]):
    number = 0
    maker: "weakref.ref[FlowTask] | None" = None
    helps_clean_up = False  # a task that was cleaning up has started it
    _handles_cancel: bool | None = False  # unknown from a cancel until it next asks for something

    def __init__(self, coro: Any, number: int, **options: Any) -> None:
        self.number = number
        super().__init__(coro, **options)

    def __hash__(self) -> int:
        return self.number

    def cancel(self, msg: Any = None) -> bool:
        self._handles_cancel = None
        cast(FlowLoop, self.get_loop()).acts += not super().done()
        return super().cancel(msg)

    def ended(self) -> None:
        """It is called before any other of its callbacks."""

    def lineage(self) -> Iterator["FlowTask"]:
        """It, the task that made it, and so on."""
        task: FlowTask | None = self
        while task:
            yield task
            task = task.maker() if task.maker else None

    def note_request(self) -> None:
        if self._handles_cancel is None:
            self._handles_cancel = sys.exception() is not None

    @property
    def cleans_up(self) -> bool:
        """Whether it has been cancelled, and is in the `finally` or `except` that follows."""
        return self.helps_clean_up or (self.cancelling() > 0 and self._handles_cancel is not False)


class _InOrder(set[Any]):
    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._order = dict.fromkeys(items)
        super().__init__(self._order)

    def add(self, item: Any) -> None:
        self._order[item] = None
        super().add(item)

    def __iter__(self) -> Iterator[Any]:
        places = {item: place for place, item in enumerate(self._order)}
        return iter(sorted(super().__iter__(), key=lambda item: places.get(item, len(places))))

    def pop(self) -> Any:
        self.remove(first := next(iter(self), None))
        return first


def _set(items: Iterable[Any] = ()) -> set[Any]:
    """Stands in for `set` within `asyncio.tasks`. On any other loop it changes nothing."""
    return _InOrder(items) if isinstance(asyncio._get_running_loop(), FlowLoop) else set(items)


class FlowLoop(asyncio.AbstractEventLoop):
    create_connection = create_unix_connection = create_server = _refuse("a connection")
    create_datagram_endpoint = getaddrinfo = sock_connect = _refuse("a connection")
    add_reader = add_writer = connect_read_pipe = connect_write_pipe = _refuse("a pipe or a socket")
    subprocess_exec = subprocess_shell = _refuse("a process")
    run_in_executor = _refuse("a thread")

    def __init__(
        self,
        now: float,
        first: int,
        on_timer: Callable[[float, bool], asyncio.Future[Any]],
        kind: type[FlowTask],
    ) -> None:
        """Tasks are numbered from `first`. `on_timer` gets the seconds, and if it is a deadline."""
        vars(asyncio.tasks)["set"] = _set
        self.now = now
        self.tasks: dict[FlowTask, None] = {}
        self.is_strict = False  # 0.2.0 did not begin its run, so the newer rules for code apply
        self.acts = 0  # how often the code has made a step or a task, cancelled, or published
        self.allowance = math.inf  # of callbacks. Any thread may lower it, to stop code that spins
        self._on_timer, self._kind = on_timer, kind
        self._tasks_made, self._futures_made = count(first), count(first)
        self._ready: deque[asyncio.Handle] = deque()
        self._timers: dict[int, asyncio.Future[Any]] = {}  # by the id of their handles

    def settle(self) -> None:
        """Run until every task waits. Call it on a thread that has no running loop."""
        asyncio._set_running_loop(self)
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(finalizer=self._close_generator)
        try:
            while self._ready and self.allowance > 0:
                self.allowance -= 1
                if not (handle := self._ready.popleft()).cancelled():
                    handle._run()
        finally:
            sys.set_asyncgen_hooks(*hooks)
            asyncio._set_running_loop(None)

    def close(self) -> None:
        """Let go of all that it refers to, so that the code's values are freed now."""
        self.tasks.clear()
        self._ready.clear()
        self._timers.clear()

    @property
    def is_current(self) -> bool:
        return asyncio._get_running_loop() is self

    def note_request(self) -> FlowTask | None:
        """The running task asks for a step or a task."""
        self.acts += 1
        if isinstance(task := asyncio.current_task(self), FlowTask):
            task.note_request()
            return task
        return None

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_later(  # type: ignore[override]
        self,
        delay: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        """A timer is a durable sleep, so `asyncio.sleep` and `asyncio.timeout` work."""
        handle = asyncio.TimerHandle(self.now + delay, callback, args, self, context)

        def ring(sleep: asyncio.Future[Any]) -> None:
            if self._timers.pop(id(handle), None) and not sleep.cancelled():
                handle._run()

        is_deadline = callback is not vars(asyncio.futures)["_set_result_unless_cancelled"]
        self._timers[id(handle)] = sleep = self._on_timer(round(max(delay, 0), 3), is_deadline)
        sleep.add_done_callback(ring)
        return handle

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        return self.call_later(when - self.now, callback, *args, context=context)

    def call_soon_threadsafe(self, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        """Another thread's timing would differ on a replay, so it is never heard."""

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        if sleep := self._timers.pop(id(handle), None):
            sleep.cancel()

    def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        if self.is_current:
            self.create_task(generator.aclose()).helps_clean_up = True

    def create_future(self, kind: type[FlowFuture] = FlowFuture) -> Any:
        future = kind(loop=self)
        future.number = next(self._futures_made)
        return future

    def create_task(self, coro: Any, **options: Any) -> FlowTask:
        options.pop("eager_start", None)
        number, maker = next(self._tasks_made), self.note_request()
        options["name"] = options.get("name") or f"Task-{number}"
        task = self._kind(coro, number, loop=self, **options)
        task.maker = weakref.ref(maker) if maker else None
        task.helps_clean_up = bool(maker and maker.cleans_up)
        self.tasks[task] = None
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: FlowTask) -> None:
        del self.tasks[task]
        task.ended()

    def time(self) -> float:
        return self.now

    def get_debug(self) -> bool:
        return False

    def get_task_factory(self) -> None:
        return None

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """A step's failure is in the job's record, even if the code never looks at it."""
