"""The event loop of one workflow. It has no clock and no I/O, so its order never varies."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from typing import Any, NoReturn

from pentabus.shared.errors import PentabusError

NOT_DURABLE = (
    "a workflow can await only what its flow gives it, and {what} could not be repeated after a "
    "crash; do that in a tool, or in flow.once()"
)


def _refuse(what: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise PentabusError(NOT_DURABLE.format(what=what))

    return refuse


class FlowLoop(asyncio.AbstractEventLoop):
    create_connection = create_unix_connection = create_server = _refuse("a connection")
    create_datagram_endpoint = getaddrinfo = sock_connect = _refuse("a connection")
    add_reader = add_writer = connect_read_pipe = connect_write_pipe = _refuse("a pipe or a socket")
    subprocess_exec = subprocess_shell = _refuse("a process")
    run_in_executor = _refuse("a thread")

    def __init__(self, now: float, on_timer: Callable[[float], asyncio.Future[Any]]) -> None:
        self.now = now
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self._on_timer = on_timer
        self._ready: deque[asyncio.Handle] = deque()
        self._timers: dict[int, asyncio.Future[Any]] = {}  # by the id of their handles

    def settle(self) -> None:
        """Run until every task waits. Call it on a thread that has no running loop."""
        asyncio._set_running_loop(self)
        try:
            while self._ready:
                if not (handle := self._ready.popleft()).cancelled():
                    handle._run()
        finally:
            asyncio._set_running_loop(None)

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

        self._timers[id(handle)] = sleep = self._on_timer(round(max(delay, 0), 3))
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

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        options.pop("eager_start", None)
        task = asyncio.Task(coro, loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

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
