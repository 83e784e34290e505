"""The process that runs one job. Its task comes on standard input, and holds no answer.

It may run under an older release of Pentabus, so it uses only what that has too.
"""

import asyncio
import inspect
import json
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import pentabus.agents.roles  # noqa: F401  (imports are not timed)
from benchmarks.accuracy.case import Toolkit
from benchmarks.accuracy.judge import Ending
from pentabus import Agent, tool

_LOOPBACK = "127.0.0.1"
_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


@dataclass(frozen=True)
class Task:
    goal: str
    toolkit: Callable[[], Toolkit]
    model: dict[str, Any]  # its settings
    agent: dict[str, Any]  # more keywords for Agent
    log: Path

    def note(self, kind: str, value: Any) -> None:
        """Tell the benchmark at once, since this process may be killed."""
        with self.log.open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, value], default=str) + "\n")


def main() -> None:
    task: Task = pickle.load(sys.stdin.buffer)
    sys.addaudithook(_stay_on_loopback)
    task.note("began", time.time())
    try:
        ending = asyncio.run(_run(task))
    except Exception as error:
        traceback.print_exc()
        ending = Ending("crashed", error=f"{type(error).__name__}: {error}")
    task.note("ending", vars(ending))


async def _run(task: Task) -> Ending:
    tools = [_noting_calls(own, task) for own in task.toolkit().tools]
    async with Agent(tools, model=task.model, **task.agent) as agent:
        waited_for = None
        async for event in agent.astream(task.goal):
            job = agent.client.job(str(event.job))
            if event.type == "job.waiting" and (waiting := (await job.status()).waiting):
                waited_for = f"it waited for a person: {waiting[0].reason}"
                await job.cancel()
        result = await job.status()
        task.note("ended", time.time())
    return Ending(result.status, result.output, waited_for or result.error)


def _noting_calls(inner: Any, task: Task) -> Any:
    @wraps(inner.function)
    def call(*args: Any, **kwargs: Any) -> Any:
        arguments = inspect.signature(inner.function).bind(*args, **kwargs).arguments
        task.note("call", [inner.name, arguments])
        return inner(*args, **kwargs)

    spec = inner.spec
    return tool(call, name=spec.name, description=spec.description, read_only=spec.read_only)


def _stay_on_loopback(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook, since a model may call the web tools. It stops accidents, not attacks."""
    if event in _LOOK_UPS and args[0] not in (_LOOPBACK, _LOOPBACK.encode()):
        raise socket.gaierror(socket.EAI_NONAME, "the benchmark has no network")
    sends = event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple)
    if sends and args[1][0] != _LOOPBACK:
        raise ConnectionRefusedError("the benchmark has no network")


if __name__ == "__main__":
    main()
