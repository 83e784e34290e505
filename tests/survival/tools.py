"""Tools whose course a test controls, beside those of the chaos run."""

import asyncio
import ctypes
import os
import resource
import signal
import time
from contextlib import suppress

from pentabus import Context, tool
from pentabus.agents.attempt import RevokedError
from pentabus.shared.messages import Expand
from pentabus.shared.plan import Node
from pentabus.strategy import Call, Reply
from tests.chaos.ledger import Ledger
from tests.chaos.tools import effect, recorded, step

__all__ = ["effect", "step"]


def _wait(ctx):
    """Return once the file `go`, or `go.N` for attempt N, exists."""
    names = ("go", f"go.{ctx.attempt.assignment.number}")
    while not any((ctx.workspace / name).exists() for name in names):
        time.sleep(0.01)


@tool(idempotent=True)
def held_step(ctx: Context) -> str:
    """Run until the test lets it end."""
    with recorded(ctx, idempotent=True) as id:
        _wait(ctx)
        return id


@tool
def held_effect(ctx: Context) -> str:
    """Have an effect, and run until the test lets it end."""
    with recorded(ctx, idempotent=False) as id:
        _wait(ctx)
        return id


@tool(idempotent=True)
def held_claim(ctx: Context) -> str:
    """Once the test lets it, try to write a variable at once."""
    with recorded(ctx, idempotent=True) as id:
        _wait(ctx)
        try:
            ctx.vars.compare_and_set("owner", None, id)
        except RevokedError:
            Ledger(ctx.workspace).write("refused", id=id)
        return id


@tool
async def hog(ctx: Context, seconds: float, loop: bool) -> str:
    """Keep the worker's event loop to itself, looping in Python or blocking."""
    with recorded(ctx, idempotent=False) as id:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            if not loop:
                time.sleep(seconds)
        return id


@tool(idempotent=True)
async def killer(ctx: Context) -> str:
    """Kill its own worker, a moment after its neighbours have started."""
    with recorded(ctx, idempotent=True) as id:
        await asyncio.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
        return id


@tool(idempotent=True)
async def bulky(ctx: Context, size: int) -> str:
    """Return so many characters, which start with the node's index."""
    return ctx.attempt.assignment.path.partition("[")[2].rstrip("]").ljust(size, "x")


@tool(idempotent=True)
async def block(stubborn: bool) -> None:
    """Block the event loop for an hour. If it is stubborn, no exception ends that."""
    while stubborn:
        with suppress(BaseException):
            time.sleep(3600)
    time.sleep(3600)


@tool
def hang() -> None:
    """Keep a thread for an hour."""
    time.sleep(3600)


@tool(idempotent=True)
def segfault() -> None:
    """Crash the process."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


@tool
async def broken() -> str:
    """Fail."""
    raise ValueError("it is broken")


class Streamer:
    """A Planner with no model. It streams a parent, and a child after the job's `delay`."""

    def __init__(self, settings):
        pass

    async def handle(self, attempt):
        parent = Node(id="parent", action="step", input={"seconds": 0.05})
        child = Node(id="child", action="step", input={"saw": "${{ parent }}"})
        await attempt.add_nodes([parent])
        await asyncio.sleep((await attempt.scope(["inputs"]))["inputs"]["delay"])
        await attempt.add_nodes([child])
        return Expand([parent, child])


class Replanner:
    """A Planner with no model, and one plan."""

    def __init__(self, settings):
        pass

    async def handle(self, attempt):
        return Expand([Node(id="instead", action="step")])


def decide(context, tools):
    """A strategy of one call."""
    return Reply("ok") if context.calls else Call("held_step")
