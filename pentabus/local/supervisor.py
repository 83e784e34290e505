"""`pentabus up`: run the whole fleet as child processes, and restart those that die.

A child's standard input is a pipe from the supervisor, and it drains and exits when that closes.
So an orderly stop and the supervisor's sudden death end the children in the same way.
"""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pentabus.local import embedded
from pentabus.shared.errors import BusError
from pentabus.shared.messages import ROLES
from pentabus.shared.redis.bus import bury
from pentabus.shared.redis.connection import Connection
from pentabus.shared.settings import Settings

_BAD_SETTINGS = 2  # an exit code
_ALL_QUEUES = ("--queue", "*")
_POLL_SECONDS = 0.1
_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 30
_LONGEST_CRASH_DELAY_SECONDS = 2
_STEADY_SECONDS = 30  # a child that lived this long resets its restart backoff
_EXIT_SECONDS = 10  # on top of workers.drain_seconds


@dataclass
class Child:
    name: str
    arguments: list[str]
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    due_at: float = 0
    delay: float = 0

    def start(self, environment: dict[str, str]) -> None:
        self.started_at = time.monotonic()
        self.process = subprocess.Popen(
            # Without -P, a `pentabus` or `redis.py` in the current folder would be imported.
            [sys.executable, "-P", "-m", "pentabus", *self.arguments],
            stdin=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # only the supervisor gets Ctrl-C, and stops them in order
        )

    @property
    def alive(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def drain(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()

    def kill(self) -> None:
        """End the child, and whatever its tools have left running."""
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.drain()
            self.process = None


def supervise(settings: Settings, *, executors: int, verbose: bool) -> int:
    """Run the fleet until a signal, or until a child refuses the settings. Return the exit code."""
    embedded.require_redis(settings, "`pentabus up`")
    coordinator = Child("coordinator", ["coordinator", *(["--verbose"] if verbose else [])])
    workers = [Child(role, ["worker", "--role", role]) for role in ROLES if role != "executor"]
    for number in range(1, executors + 1):
        workers.append(Child(f"executor {number}", ["worker", "--role", "executor", *_ALL_QUEUES]))
    last = [Child("isolated", ["worker", "--role", "isolated", *_ALL_QUEUES]), coordinator]
    with _caught_signals() as signals, embedded.serve(settings) as server:
        environment = os.environ | {
            "PENTABUS_REDIS_URL": str(settings.redis.url),
            "PENTABUS_NAMESPACE": settings.redis.namespace,
            "PENTABUS_CONFIG": str(settings.file or settings.folder),
            "PENTABUS_SUPERVISED": "1",
        }
        try:
            while not signals:
                server.ensure()
                if not all(
                    _keep_alive(child, environment, settings) for child in (*last, *workers)
                ):
                    return _BAD_SETTINGS
                time.sleep(_POLL_SECONDS)
            _say("draining; press Ctrl-C again to stop at once")
        finally:
            # The isolated pool and the Coordinator stop last: draining workers still need them.
            _stop(workers, settings.workers.drain_seconds + _EXIT_SECONDS, signals)
            _stop(last, _EXIT_SECONDS, signals)
    return 128 + signals[1] if len(signals) > 1 else 0


def _keep_alive(child: Child, environment: dict[str, str], settings: Settings) -> bool:
    """Start the child if it is due. Return False if starting it again would be useless."""
    now = time.monotonic()
    if child.process and (code := child.process.poll()) is not None:
        pid = child.process.pid
        child.kill()
        if (role := child.name.split()[0]) in ROLES:
            asyncio.run(_bury(settings, role, pid))
        steady = now - child.started_at > _STEADY_SECONDS
        if code == _BAD_SETTINGS and not steady:
            _say(f"{child.name} cannot start, for the reason above; stopping")
            return False
        # Other jobs should not wait long because of a tool.
        by_tool = code < 0 or code == os.EX_TEMPFAIL
        longest = _LONGEST_CRASH_DELAY_SECONDS if by_tool else _LONGEST_DELAY_SECONDS
        longer = min(max(child.delay * 2, _FIRST_DELAY_SECONDS), longest)
        child.delay = _FIRST_DELAY_SECONDS if steady else longer
        child.due_at = now + child.delay
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        _say(f"{child.name} {how}; starting it again in {child.delay:g} s")
    if child.process is None and now >= child.due_at:
        child.start(environment)
    return True


async def _bury(settings: Settings, role: str, pid: int) -> None:
    redis = Connection(settings.redis)
    with suppress(BusError, TimeoutError):  # then its leases lapse by themselves
        async with asyncio.timeout(1):
            await bury(redis, role, pid)
    await redis.close()


def _stop(children: list[Child], seconds: float, signals: list[int]) -> None:
    deadline = time.monotonic() + seconds
    for child in children:
        child.drain()
    while any(c.alive for c in children) and len(signals) < 2 and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS / 5)
    for child in children:
        if child.alive:
            _say(f"{child.name} has not finished; killing it")
        child.kill()


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Yield a list to which each stop signal is appended."""
    caught: list[int] = []
    stopping = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        stopping.append(signal.SIGHUP)
    before = {each: signal.signal(each, lambda got, _: caught.append(got)) for each in stopping}
    try:
        yield caught
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _say(message: str) -> None:
    with suppress(OSError):  # the terminal may have gone, and the children must still be stopped
        print(f"pentabus up: {message}", file=sys.stderr, flush=True)
