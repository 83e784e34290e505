"""Tools that put each start and end in the ledger, count themselves, and return their call's id."""

import asyncio
import os
import secrets
import time
from contextlib import contextmanager, suppress

from pentabus import Context, Flow, tool, workflow
from tests.chaos.ledger import Ledger


@contextmanager
def recorded(ctx, *, idempotent, holds=None, saw=None, undoes=None, counted=True):
    ledger, id, assignment = Ledger(ctx.workspace), secrets.token_hex(8), ctx.attempt.assignment
    ledger.write(
        "start",
        id=id,
        job=assignment.job,
        node=assignment.path,
        pid=os.getpid(),
        idempotent=idempotent,
        key=ctx.idempotency_key,
        fencing=ctx.fencing,
        holds=holds or {},
        saw=saw,
        undoes=undoes,
    )
    if counted:
        ctx.vars.incr("calls")
        ctx.vars.incr("calls", scope="fleet")
    try:
        yield id
    finally:
        ledger.write("end", id=id)


@tool(idempotent=True)
async def step(
    ctx: Context,
    seconds: float = 0,
    holds: dict | None = None,
    saw: str | None = None,
    size: int = 0,
) -> str:
    """Take some time, and pad the result to `size`. It may run again."""
    with recorded(ctx, idempotent=True, holds=holds, saw=saw and saw.strip()) as id:
        await asyncio.sleep(seconds)
        return id.ljust(size)


@tool
async def quick(ctx: Context, saw: str | None = None) -> str:
    """Write no variable, so that a worker can go ahead after it. It must never start twice."""
    with recorded(ctx, idempotent=False, saw=saw, counted=False) as id:
        await asyncio.sleep(0.005)
        return id


@tool
async def block(ctx: Context, seconds: float) -> str:
    """Block the worker's event loop. It must never start twice."""
    with recorded(ctx, idempotent=False) as id:
        time.sleep(seconds)
        return id


@tool
def effect(
    ctx: Context, seconds: float = 0, holds: dict | None = None, saw: str | None = None
) -> str:
    """Take some time, on a thread that nothing can stop. It must never start twice."""
    with recorded(ctx, idempotent=False, holds=holds, saw=saw) as id:
        time.sleep(seconds)
        return id


@tool(idempotent=True, locks=["tally"])
def tally(ctx: Context) -> str:
    """Add one by reading and then writing, which only a lock makes safe."""
    with recorded(ctx, idempotent=True, holds={"tally": 1}) as id:
        value = ctx.vars.get("tally", 0, scope="fleet")
        time.sleep(0.02)
        ctx.vars.set("tally", value + 1, scope="fleet")
        return id


@tool(idempotent=True)
async def undo(ctx: Context, node: str) -> str:
    """It must not start before that node's call has ended."""
    with recorded(ctx, idempotent=True, undoes=node) as id:
        return id


@workflow
async def undoing(flow: Flow, seconds: float, patience: float) -> None:
    """Undo an effect that a timeout or a cancel may have overtaken."""
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):  # step1
                await flow.call(effect, seconds=seconds)
    finally:
        undone = asyncio.create_task(flow.call(undo, node="flow.step2"))
        try:
            await asyncio.shield(undone)  # the cancel may come only now
        finally:
            await undone


@workflow
async def collecting(flow: Flow, count: int, seen: list[int]) -> list:
    """Race two events, and start afresh after each."""
    racers = [asyncio.create_task(flow.event(name)) for name in ("odd", "even")]
    done, _ = await asyncio.wait(racers, return_when="FIRST_COMPLETED")
    seen = await flow.once(sorted, {*seen, *(winner.result() for winner in done)})
    flow.publish("seen", seen)
    return seen if len(seen) == count else await flow.continue_as_new(count=count, seen=seen)


@workflow
async def branching(flow: Flow, branches: list[list[dict]]) -> list:
    """Run each branch's calls in a row, and hand each the result of the one before."""

    async def follow(calls):
        saw = None
        for call in calls:
            saw = await flow.call(call["action"], call["input"], saw=saw)
            await flow.sleep(flow.random.random() / 10)
        return saw

    return await asyncio.gather(*map(follow, branches))


@workflow
async def hurrying(flow: Flow, count: int) -> None:
    """Make quick calls in a row."""
    saw = None
    for _ in range(count):
        saw = await flow.call(quick, saw=saw)
