"""Cancels and timeouts: an undo follows its effect, and an unknown outcome is told."""

import asyncio
import gc
import threading
import weakref

import pytest

from pentabus import CallFailed, Flow, tool, workflow
from tests.agents.workflows.starting import eventually, executor, start
from tests.support.tools import Doors, echo, first


class Stock:
    """`reserve` runs on a thread, which nothing can stop, until the test lets it go."""

    def __init__(self):
        self.ledger, self.go = [], threading.Event()

        @tool
        def reserve() -> None:
            self.go.wait(30)
            self.ledger.append("reserved")

        @tool
        def release(name: str = "released") -> None:
            self.ledger.append(name)

        self.tools = reserve, release


async def by_asyncio(flow):
    async with asyncio.timeout(0.2):
        await flow.call("reserve")


@workflow
async def reserving(flow: Flow) -> None:
    await flow.call("reserve")


@pytest.mark.parametrize(
    ("body", "event"),
    [
        (by_asyncio, "node.cancelled"),
        (lambda flow: flow.call("reserve", timeout=0.2), "node.failed"),
        (lambda flow: asyncio.wait_for(flow.call(reserving), 0.2), "node.cancelled"),
        (lambda flow: flow.call(reserving, timeout=0.2), "node.cancelled"),
    ],
)
async def test_an_undo_waits_for_the_call_that_timed_out(fleet, memory, body, event):
    stock = Stock()

    @workflow
    async def main(flow: Flow) -> bool:
        try:
            await body(flow)
        except (TimeoutError, CallFailed) as error:
            await flow.call("release")
            return getattr(error, "interrupted", True)

    client = await fleet(tools=[main, reserving, *stock.tools])
    await first(job := await start(client, "main"), event)
    await (await client.submit([{"id": "s", "action": "sleep", "input": {"seconds": 0.1}}])).wait()
    stock.go.set()
    assert ((await job.wait()).output, stock.ledger) == (True, ["reserved", "released"])


async def test_a_cancel_runs_every_finally_and_force_runs_none(fleet, memory):
    stock = Stock()

    async def hold(flow, name, undos):
        try:
            await flow.event("never")
        finally:
            for number in range(undos):
                await flow.call("release", name=f"{name}{number}")

    @workflow
    async def inner(flow: Flow) -> None:
        await asyncio.gather(hold(flow, "a", 1), hold(flow, "b", 3))

    @workflow
    async def main(flow: Flow) -> None:
        try:
            await flow.call(inner)
        finally:
            await flow.call("release", name="outer")

    client = await fleet(tools=[main, *stock.tools])
    forced, gentle = await start(client, "main"), await start(client, "main")
    for job in (forced, gentle):
        await first(job, "node.waiting")
        await job.cancel("ann", force=job is forced)
        assert ((result := await job.wait()).status, result.error) == (
            "cancelled",
            "cancelled by ann",
        )
    assert sorted(stock.ledger[:2]) + stock.ledger[2:] == ["a0", "b0", "b1", "b2", "outer"]
    await gentle.resume()
    assert "it has cleaned up after a cancel" in (await gentle.wait()).error
    assert len(stock.ledger) == 5


async def test_force_ends_a_clean_up_that_hangs_and_a_failed_one_is_reported(fleet):
    @workflow
    async def main(flow: Flow, undo: str) -> None:
        try:
            await flow.event("never")
        finally:
            await (flow.call(undo) if undo else flow.event("never"))

    client = await fleet(tools=[main])
    hangs, fails = await start(client, "main", undo=""), await start(client, "main", undo="gone")
    for job in (hangs, fails):
        await first(job, "node.waiting")
        await job.cancel()
    assert '"gone" is unknown' in (await fails.wait()).error
    await first(hangs, "node.waiting", "w.step2")
    assert "cleaning up" in (await hangs.status()).note
    await hangs.cancel(force=True)
    assert (await hangs.status()).status == "cancelled"


async def test_no_call_starts_after_a_cancel_while_the_workers_are_down(fleet):
    stock = Stock()

    @workflow
    async def main(flow: Flow) -> None:
        await flow.call("release", name="too late", approval=True)

    client = await fleet(roles=["memory"])
    async with executor(client, main, *stock.tools):
        await first(job := await start(client, "main"), "job.waiting")
    await job.approve("w.step1")
    await job.cancel()
    async with executor(client, main, *stock.tools):
        assert ((await job.wait()).status, stock.ledger) == ("cancelled", [])


async def test_a_worker_lost_within_a_nested_workflow_is_told_as_interrupted(fleet):
    doors = Doors()

    @workflow
    async def inner(flow: Flow, action: str) -> None:
        await flow.call(action, name="charge")

    @workflow
    async def main(flow: Flow) -> list:
        calls = (flow.call(inner, action=action) for action in ("hold", "gone"))
        return [error.interrupted for error in await asyncio.gather(*calls, return_exceptions=True)]

    client = await fleet(roles=["memory"])
    async with executor(client, main, doors.tool):
        job = await start(client, "main")
        await doors.arrival()
    async with executor(client, main, doors.tool):
        assert (await job.wait()).output == [True, False]


async def test_a_workflow_that_timed_out_after_an_effect_is_told_as_interrupted(run):
    @workflow
    async def inner(flow: Flow, action: str) -> None:
        await flow.call(action)
        await flow.event("never")

    @workflow
    async def main(flow: Flow) -> list:
        calls = (flow.call(inner, action=action, timeout=0.5) for action in ("release", "echo"))
        return [error.interrupted for error in await asyncio.gather(*calls, return_exceptions=True)]

    assert (await run(main, *Stock().tools)).output == [True, False]


async def test_slow_onces_stall_no_other_workflow_and_can_time_out(fleet):
    entered, go = [], threading.Event()

    def slow():
        entered.append(1)
        go.wait(30)

    @workflow
    async def stuck(flow: Flow) -> None:
        await flow.once(slow)

    @workflow
    async def quick(flow: Flow) -> int:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(flow.once(asyncio.sleep, 30), 0.05)
        return await flow.call(echo, value=1)

    client = await fleet(tools=[stuck, quick])
    jobs = [await start(client, "stuck") for _ in range(12)]
    await eventually(lambda: len(entered) == 12)
    assert (await (await start(client, "quick")).wait(20)).output == 1
    go.set()
    assert {(await job.wait()).status for job in jobs} == {"done"}


@pytest.mark.parametrize("yields", [True, False])
async def test_code_that_spins_is_stopped(fleet, yields):
    unwound = threading.Event()

    @workflow
    async def main(flow: Flow) -> None:
        try:
            while True:
                if yields:
                    await asyncio.sleep(0)
        finally:
            unwound.set()

    client = await fleet(tools=[main], toolbox={"timeout_seconds": 0.1})
    assert "without awaiting a step" in (await (await start(client, "main")).wait()).error
    await eventually(unwound.is_set)


@pytest.mark.parametrize("force", [False, True])
async def test_a_cancelled_workflows_values_are_freed_without_the_collector(fleet, force):
    class Large: ...

    alive = weakref.WeakSet()

    @workflow
    async def main(flow: Flow) -> None:
        alive.add(large := Large())
        await asyncio.gather(flow.event("never"), asyncio.sleep(99, large))

    job = await start(await fleet(tools=[main]), "main")
    await first(job, "node.waiting")
    gc.disable()
    try:
        assert alive
        await job.cancel(force=force)
        await eventually(lambda: not alive)
    finally:
        gc.enable()


async def test_a_shielded_undo_outlasts_a_cancel_that_comes_during_it(fleet, memory):
    stock = Stock()

    @workflow
    async def main(flow: Flow) -> None:
        undo = asyncio.create_task(flow.call("release", approval=True))
        try:
            await asyncio.shield(undo)
        finally:
            await undo

    job = await start(await fleet(tools=[main, *stock.tools]), "main")
    await first(job, "job.waiting")
    await job.cancel()
    await job.approve((await job.status()).waiting[0].node)
    assert ((await job.wait()).status, stock.ledger) == ("cancelled", ["released"])
