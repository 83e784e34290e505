"""Run untrusted expressions and templates in a child process, under limits on time and memory.

A thread cannot be stopped, and native code may hold the GIL or abort. A child can simply die: the
kernel ends it when its processor time is up, and the next call starts another. Children are
reused, and exit when their input closes, so none outlives this process.
"""

import resource
import signal
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from pentabus.shared.errors import InputError, describe
from pentabus.shared.values import Json, JsonText, dump, load

if TYPE_CHECKING:
    from subprocess import Popen

    from pentabus.shared.limits import Limits

_CHILDREN = 4
_EXCESSES = {
    "expression_seconds": "takes too many seconds",
    "expression_bytes": "needs too many bytes of memory",
    "output_bytes": "gives too many bytes",
}


async def call(function: str, source: str, values: JsonText, limits: "Limits", what: str) -> Json:
    """Return `function(source, values)`, given as `module:name`. `what` words a refusal."""
    import asyncio

    bounds = [limits.expression_seconds, limits.expression_bytes, limits.output_bytes]
    request = f"{dump([function, source, *bounds])}\n{values}\n".encode()
    pool = _pool()
    kind, value = await asyncio.wrap_future(pool.threads.submit(pool.exchange, request))
    if kind == "value":
        return value
    raise InputError(
        value if kind == "error" else limits.exceeded(f"{what} {_EXCESSES[kind]}", kind)
    )


class _Pool:
    def __init__(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.threads = ThreadPoolExecutor(_CHILDREN, "pentabus-expression")
        self._idle: list[Popen[bytes]] = []

    def exchange(self, request: bytes) -> Json:
        child = self._take()
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError):
            child.stdin.write(request)
            child.stdin.flush()
        reply = child.stdout.readline()
        if reply.endswith(b"\n"):
            self._idle.append(child)
            return load(reply)
        child.communicate()
        if child.returncode == -signal.SIGPROF:
            return "expression_seconds", None
        if child.returncode in (-signal.SIGABRT, -signal.SIGSEGV):  # a native allocation failed
            return "expression_bytes", None
        return "error", f"the process that evaluates expressions ended with {child.returncode}"

    def _take(self) -> "Popen[bytes]":
        from subprocess import DEVNULL, PIPE, Popen

        with suppress(IndexError):
            while (child := self._idle.pop()).poll() is not None:
                child.communicate()
            return child
        command = [sys.executable, "-P", "-m", __name__]
        # In a session of its own, a Ctrl-C that drains the worker does not reach it.
        return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)


@cache
def _pool() -> _Pool:
    return _Pool()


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
        reply = b'["expression_bytes",null]'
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
