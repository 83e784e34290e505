"""The forked process that runs one isolated call. It writes its messages to a pipe as lines."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import IO, Any

from redis import Redis

from pentabus.agents.attempt import Attempt
from pentabus.agents.runtime.callers import Caller
from pentabus.agents.tools.isolation import Order
from pentabus.agents.tools.toolbox import Context, Tool
from pentabus.agents.tools.toolbox.altered import Altered
from pentabus.agents.tools.toolbox.calls import RunningCall, Unawaited
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.shared.errors import ToolError
from pentabus.shared.keys import Keys
from pentabus.shared.messages import Failed, Message, Note, Report, Scope
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, JsonText, dump, load


class _IsolatedAttempt(Attempt):
    """The part of an Attempt that works outside its worker: events and reads of variables."""

    def __init__(self, order: Order, redis: Redis, keys: Keys, send: Callable[[Message], None]):
        self.assignment, self.caller = order.assignment, Caller()
        self._redis, self._keys, self._send = redis, keys, send
        self._notes = 1  # the Executor may have used the first number for job.stalled

    def emit(self, type: str, text: str | None = None, data: Json = None) -> None:
        self._notes += 1
        payload = None if data is None else dump(data)
        self._send(Note(self.assignment.token, self._notes, type, text, payload))

    def variable(self, scope: Scope, name: str) -> Future[JsonText | None]:
        keys = self._keys
        key = keys.variables if scope == "fleet" else keys.job_variables(self.assignment.job)
        stored: Any = self._redis.hget(key, name)
        future: Future[JsonText | None] = Future()
        future.set_result(None if stored is None else stored.decode())
        return future

    def __getattr__(self, name: str) -> Any:
        raise ToolError(
            "an isolated tool cannot ask the Coordinator, as compare_and_set and model calls do; "
            "use a lock, or a node of its own"
        )


def run_call(
    settings: Settings, tool: Tool, order: Order, redis: Redis, pipe: int, watchdog: IO[bytes]
) -> None:
    os.setsid()
    with watchdog:
        watchdog.write(b"%d\n" % os.getpid())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    out, lock, keys = os.fdopen(pipe, "wb"), threading.Lock(), Keys(settings.redis.namespace)
    stored: Any = order.assignment.has_secrets and redis.get(keys.secrets(order.assignment.job))
    secrets = Secrets(settings, load(stored or "{}"))

    def send(message: Message) -> None:
        with lock:
            out.write(dump(message).encode() + b"\n")
            out.flush()

    async def make_context() -> Context:  # it needs a running loop, to throttle progress reports
        attempt = _IsolatedAttempt(order, redis, keys, send)
        return Context(attempt, settings, dump(order.inputs), secrets)

    if stored is None:
        send(Report(order.assignment.token, Failed("its job has ended", cause="stopped")))
        return
    is_step = order.assignment.trusted
    arguments, context = tool.signature.receive(order.given, is_step), None
    if tool.signature.context:
        context = arguments[tool.signature.context] = BackgroundLoop().call(make_context())
    call = RunningCall(tool, order.given, arguments, context, settings.limits, secrets, is_step)
    call.altered = None if is_step else Altered([tool.signature.result])
    if isinstance(outcome := call.in_thread(), Unawaited):
        outcome = asyncio.run(call.on_loop(outcome.awaitable))
    if context:
        context.close()
    sys.stdout.flush()  # the process is killed as soon as it has reported
    send(Report(order.assignment.token, outcome))
