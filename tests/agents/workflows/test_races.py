"""An event that the code has not acted on goes to the next wait, and no other does."""

import asyncio

import pytest

from pentabus import Flow, workflow
from tests.agents.workflows.starting import start
from tests.support.tools import echo


async def labelled(flow, name, seen):
    return {"name": name, "value": await flow.event(name)}["value"]


async def timed(flow, name, seen):
    async with asyncio.timeout(60):
        return await labelled(flow, name, seen)


async def waited_for(flow, name, seen):
    return await asyncio.wait_for(labelled(flow, name, seen), 60)


async def noting(flow, name, seen):
    seen["noted"].append(value := await flow.event(name))
    return value


async def calling(flow, name, seen):
    return await flow.call(echo, value=await flow.event(name))


async def publishing(flow, name, seen):
    flow.publish("got", value := await flow.event(name))
    return value


async def waking(flow, name, seen):
    value = await flow.event(name)
    seen["flag"].set()
    return value


async def stopping(flow, name, seen):
    value = await flow.event(name)
    seen["task"].cancel()
    return value


UNREAD, READ = [labelled, timed, waited_for], [noting, calling, publishing, waking, stopping]


async def sent(fleet, main, *events):
    job = await start(await fleet(tools=[main, echo]), "main")
    for name, value in (*events, ("go", None)):
        await job.signal(name, value)
    result = await job.wait(20)
    return result.error or result.output


@pytest.mark.parametrize("racer", UNREAD + READ)
async def test_a_late_loser_gives_back_only_an_event_that_left_no_trace(fleet, memory, racer):
    @workflow
    async def main(flow: Flow) -> int:
        await flow.event("go")
        seen = {"noted": [], "flag": asyncio.Event(), "task": asyncio.create_task(flow.sleep(60))}
        loser = asyncio.create_task(racer(flow, "e", seen))
        for _ in range(3):
            await flow.call(echo)
        loser.cancel()
        return await flow.event("e")

    assert await sent(fleet, main, ("e", 1), ("e", 2)) == (1 if racer in UNREAD else 2)


async def test_a_loser_that_has_set_a_variable_keeps_its_event(fleet, memory):
    @workflow
    async def main(flow: Flow) -> list:
        paid = None

        async def listen():
            nonlocal paid
            return (paid := await flow.event("e"))

        await flow.event("go")
        listener = asyncio.create_task(listen())
        await flow.call(echo)
        listener.cancel()
        return [paid, await flow.event("e")]

    assert await sent(fleet, main, ("e", 1), ("e", 2)) == [1, 2]


@pytest.mark.parametrize("wrapped", [False, True])
async def test_a_gather_that_times_out_gives_back_what_it_had_got(fleet, memory, wrapped):
    @workflow
    async def main(flow: Flow) -> list:
        def both(*names):
            return asyncio.gather(
                *(timed(flow, n, {}) if wrapped else flow.event(n) for n in names)
            )

        await flow.event("go")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(both("a", "never"), 0.1)
        return [await both("a", "b"), await flow.event("a")]

    assert await sent(fleet, main, ("a", 1), ("a", 2), ("b", 3), ("a", 4)) == [[1, 3], 2]


async def test_so_does_a_gather_that_fails(fleet, memory):
    @workflow
    async def main(flow: Flow) -> list:
        await flow.event("go")
        with pytest.raises(TimeoutError):
            await asyncio.gather(flow.event("a", timeout=0.1), flow.event("never", timeout=0.1))
        return [await flow.event("a"), await flow.event("a")]

    assert await sent(fleet, main, ("a", 1), ("a", 2)) == [1, 2]


async def test_a_race_by_as_completed_loses_no_event(fleet, memory):
    @workflow
    async def main(flow: Flow) -> list:
        await flow.event("go")
        seen = []
        while len(seen) < 4:
            racers = [asyncio.create_task(labelled(flow, name, {})) for name in "ab"]
            seen.append(await next(iter(asyncio.as_completed(racers))))
            await flow.call(echo)
            for racer in racers:
                racer.cancel()
        return sorted(seen)

    assert await sent(fleet, main, ("a", 1), ("a", 2), ("b", 3), ("b", 4)) == [1, 2, 3, 4]
