"""The nodes that Pentabus runs. Neither is idempotent, so every start is recorded first."""

import asyncio

from benchmarks.graphs import Outline, walk
from pentabus import Flow, tool, workflow


@tool
async def step(name: str, seconds: float = 0) -> dict[str, str]:
    """Sleep, if asked to, and return the node's name."""
    if seconds:
        await asyncio.sleep(seconds)
    return {"node": name}


@tool
async def bulky_step(name: str, size: int) -> str:
    """Return the node's name, padded to a size."""
    return name.ljust(size, "x")


@tool(isolation="process")
def isolated_step(name: str) -> dict[str, str]:
    """Return the node's name, from a process of its own."""
    return {"node": name}


@tool
def plain_step(name: str) -> dict[str, str]:
    """Return the node's name, from a thread."""
    return {"node": name}


@workflow
async def steps(flow: Flow, outline: Outline) -> list[object]:
    """Call `step` for each node of a graph."""
    return await walk(outline, lambda name: flow.call(step, name=name))


@workflow
async def poller(flow: Flow, left: int, done: int = 0) -> int:
    """Make 100 calls in a row, and continue as new, until it has made them all."""
    for _ in range(count := min(left, 100)):
        done += (await flow.call(step, name=str(done))) == {"node": str(done)}
    flow.publish("done", done)
    return done if left == count else await flow.continue_as_new(left=left - count, done=done)
