"""Run untrusted expressions, templates and SQL in a child process, under limits on time and memory.

A thread cannot be stopped, and native code may hold the GIL or abort. A child can simply die: the
kernel ends it when its processor time is up, and the next call starts another. Children are
reused, and exit when their input closes, so none outlives this process.
"""

import resource
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from threading import Lock
from typing import TYPE_CHECKING, Literal, TypeAlias

from pentabus.shared.errors import InputError, describe
from pentabus.shared.values import Json, JsonText, dump, load

if TYPE_CHECKING:
    from subprocess import Popen

    from pentabus.shared.limits import Limits

# Each kind has its own limits and its own children, so a long query holds up no expression.
Kind: TypeAlias = Literal["expression", "query"]

_CHILDREN = 4
_LIMIT_MESSAGES = {
    "seconds": "takes too many seconds",
    "bytes": "needs too many bytes of memory",
    "output_bytes": "gives too many bytes",
}
# Native code aborts or crashes when an allocation fails.
_LIMIT_BY_SIGNAL: dict[int, str] = {
    signal.SIGPROF: "seconds",
    signal.SIGABRT: "bytes",
    signal.SIGSEGV: "bytes",
}


async def call(
    function: str,
    source: str,
    values: JsonText,
    limits: "Limits",
    what: str,
    kind: Kind = "expression",
) -> Json:
    """Return `function(source, values)`, given as `module:name`. Errors call it `what`."""
    import asyncio

    pool, request = _pool(kind), _Request(function, source, values, limits, what, kind)
    try:
        return await asyncio.wrap_future(pool.threads.submit(request.run, pool))
    except asyncio.CancelledError:
        request.stop()
        raise


def call_blocking(
    function: str, source: str, values: JsonText, limits: "Limits", what: str, kind: Kind
) -> Json:
    pool, request = _pool(kind), _Request(function, source, values, limits, what, kind)
    return pool.threads.submit(request.run, pool).result()


@dataclass(slots=True)
class _Request:
    function: str
    source: str
    values: JsonText
    limits: "Limits"
    what: str
    kind: Kind
    _child: "Popen[bytes] | None" = None
    _stopped: bool = False
    # Without it, stop could kill a child that has gone on to another request.
    _lock: Lock = field(default_factory=Lock)

    def run(self, pool: "_Pool") -> Json:
        limits, kind = self.limits, self.kind
        bounds = [getattr(limits, f"{kind}_{unit}") for unit in ("seconds", "bytes")]
        header = dump([self.function, self.source, *bounds, limits.output_bytes])
        request = f"{header}\n{self.values}\n".encode()
        child = self._child = pool.take()
        if self._stopped:
            child.kill()
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError):
            child.stdin.write(request)
            child.stdin.flush()
        reply = child.stdout.readline()
        with self._lock:
            self._child = None
        if reply.endswith(b"\n") and not self._stopped:
            pool.idle.append(child)
            outcome, value = load(reply)
        else:
            child.communicate()
            outcome = _LIMIT_BY_SIGNAL.get(-child.returncode, "error")
            value = f"the process that evaluates {self.what} ended with {child.returncode}"
        if outcome == "value":
            return value
        if outcome == "error":
            raise InputError(value)
        setting = outcome if outcome == "output_bytes" else f"{kind}_{outcome}"
        raise InputError(limits.exceeded(f"{self.what} {_LIMIT_MESSAGES[outcome]}", setting))

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._child:
                self._child.kill()


class _Pool:
    def __init__(self, kind: Kind) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.threads = ThreadPoolExecutor(_CHILDREN, f"pentabus-{kind}")
        self.idle: list[Popen[bytes]] = []

    def take(self) -> "Popen[bytes]":
        from subprocess import DEVNULL, PIPE, Popen

        with suppress(IndexError):
            while (child := self.idle.pop()).poll() is not None:
                child.communicate()
            return child
        command = [sys.executable, "-P", "-m", __name__]
        # In a session of its own, a Ctrl-C that drains the worker does not reach it.
        return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)


@cache
def _pool(kind: Kind) -> _Pool:
    return _Pool(kind)


def _serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    unlimited = resource.getrlimit(resource.RLIMIT_AS)
    while header := sys.stdin.buffer.readline():
        path, source, seconds, memory, longest = load(header)
        values = sys.stdin.buffer.readline()
        module, name = path.split(":")
        function = getattr(import_module(module), name)
        with suppress(ValueError):  # a lower limit is already in force, or the system has none
            resource.setrlimit(resource.RLIMIT_AS, (memory, unlimited[1]))
        signal.setitimer(signal.ITIMER_PROF, seconds)
        reply = b'["bytes",null]'
        try:
            text = dump(function(source, load(values))).encode()
            reply = b'["value",%b]' % text if len(text) <= longest else b'["output_bytes",null]'
        except MemoryError:
            pass
        except Exception as error:
            reply = dump(["error", describe(error)]).encode()
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
        sys.stdout.buffer.write(reply + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
