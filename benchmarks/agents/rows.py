"""Time one system's rows in this process: `rows SYSTEM REPEATS SCALE`. It prints their seconds."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from statistics import median
from time import perf_counter
from typing import TypeAlias

from benchmarks.agents.task import MODEL, REPLY, goal_of, step

Run: TypeAlias = Callable[[str], Awaitable[object]]  # from a goal to its reply


@asynccontextmanager
async def _system(name: str, *, started: bool, max_steps: int = 0) -> AsyncIterator[Run]:
    """Only Pentabus has a started and a bare form."""
    if name == "dbos":
        from benchmarks.agents import durable_peer

        yield durable_peer.run
    elif name == "pydantic-ai":
        from pydantic_ai.usage import UsageLimits

        from benchmarks.agents import peer

        async def run_peer(goal: str) -> object:
            return (await peer.agent.run(goal, usage_limits=UsageLimits(request_limit=None))).output

        yield run_peer
    else:
        from benchmarks.agents import ours
        from pentabus import Agent

        agent = Agent() if name == "fleet" else ours.agent
        if max_steps:
            agent = Agent([step], model=MODEL, max_steps=max_steps)

        async def run(goal: str) -> object:
            return (result := await agent.arun(goal)).error or result.output

        async with agent if started else nullcontext():
            yield run


async def _seconds(run: Run, repeats: int, calls: int, jobs: int = 1) -> float:
    """The median, after a small run to warm up. A reply shows that every call was made."""
    await run(goal_of(1))
    times = []
    for _ in range(repeats):
        began = perf_counter()
        replies = await asyncio.gather(*(run(goal_of(calls)) for _ in range(jobs)))
        times.append(perf_counter() - began)
        if wrong := [reply for reply in replies if reply != REPLY]:
            raise SystemExit(f"a job ended with: {wrong[0]}")
    return median(times)


async def main(name: str, repeats: int, size: int) -> None:
    async with _system(name, started=True) as run:
        rows = {
            "started": await _seconds(run, 10 * repeats, 1),
            "long": await _seconds(run, repeats, size - 1),
            "many": await _seconds(run, repeats, 3, jobs=2 * size),
        }
    async with _system(name, started=False) as run:
        rows["bare"] = await _seconds(run, 10 * repeats, 1)
    if name == "pentabus":
        async with _system(name, started=True, max_steps=5 * size) as run:
            rows["longer"] = await _seconds(run, repeats, 5 * size - 1)
    print(json.dumps(rows))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))
