"""Workflows that last: through outages, failures and the archive, and for ever."""

import asyncio
import time

import pytest

from pentabus import Agent, Context, Flow, tool, workflow
from pentabus.testing import skipping_time
from tests.agents.workflows.starting import eventually, executor, start
from tests.support.tools import Doors, echo, first

DAY = 86_400


@pytest.mark.parametrize("late", [False, True])
async def test_the_loser_of_a_race_gives_its_event_back(fleet, memory, late):
    @workflow
    async def main(flow: Flow) -> list:
        await flow.event("go")
        seen = []
        while len(seen) < 10:
            racers = [asyncio.create_task(flow.event(name)) for name in "ab"]
            done, losers = await asyncio.wait(racers, return_when="FIRST_COMPLETED")
            seen += [winner.result() for winner in done]
            if late:  # the loser has its event by the time that it is cancelled
                await flow.call(echo)
            for loser in losers:
                loser.cancel()
            ends = await asyncio.gather(*losers, return_exceptions=True)
            seen += [end for end in ends if not isinstance(end, asyncio.CancelledError)]
        return sorted(seen, key=lambda value: value[0])

    job = await start(await fleet(tools=[main]), "main")
    for value in (sent := [f"{name}{number}" for name in "ab" for number in range(5)]):
        await job.signal(value[0], value)
    await job.signal("go")
    assert (await job.wait()).output == sent


async def test_an_event_that_no_code_has_read_outlasts_a_failure_and_a_new_run(fleet, memory):
    bugs = [True]

    @workflow
    async def main(flow: Flow, seen: list) -> list:
        if seen:
            return [*seen, await flow.event("e"), await flow.event("e")]
        await flow.event("go")
        read, polled, forgotten = (asyncio.create_task(flow.event("e")) for _ in range(3))
        await flow.sleep(0)
        await flow.call(echo)
        assert polled.done() and forgotten and not bugs
        return await flow.continue_as_new(seen=[await read])

    job = await start(await fleet(tools=[main]), "main", seen=[])
    for value in range(4):
        await job.signal("e", value)
    await job.signal("go")
    assert (await job.wait()).status == "failed"
    bugs.clear()
    await job.resume()
    assert (await job.wait()).output == [0, 2, 3]


@pytest.mark.parametrize("nested", [False, True])
async def test_an_event_in_time_beats_a_timeout_though_no_worker_ran(fleet, nested):
    @workflow
    async def inner(flow: Flow) -> str:
        return [await flow.event("ordered"), await flow.event("paid")][1]

    @workflow
    async def main(flow: Flow) -> str:
        async with asyncio.timeout(1):
            return await (flow.call(inner) if nested else inner(flow))

    client = await fleet(roles=["memory"])
    async with executor(client, main):
        job = await start(client, "main")
        await first(job, "node.waiting", "w.step2.step1" if nested else "w.step2")
    await job.signal("ordered")
    await job.signal("paid", "in time")
    due = (await job.snapshot()).nodes["w.step1"].state.due_at
    await eventually(lambda: time.time() > due + 0.2)
    async with executor(client, main):
        assert (await job.wait()).output == "in time"


async def test_an_escalated_job_keeps_its_events_and_resumes_from_the_archive(fleet, forgetful):
    code = ["x" * 70_000]

    @workflow
    async def main(flow: Flow) -> list:
        flow.publish("stage", "waiting")
        large = await flow.call(echo, value=code[0])
        return [len(large), *[await flow.event("paid") for _ in range(3)]]

    client = await fleet(tools=[main], redis={"retention_seconds": 0.3})

    async def leaves_redis():
        async def left():
            return not await client.redis.call("EXISTS", *client.redis.keys.of_job(job.id))

        await eventually(left)

    await first(job := await start(client, "main"), "node.waiting")
    code.insert(0, "a bad deploy")
    await job.signal("paid", 1)
    assert (await job.wait()).status == "escalated"
    await job.signal("paid", 2)
    await leaves_redis()
    await job.signal("paid", 3)
    await leaves_redis()
    assert await job.published() == {"stage": "waiting"}
    del code[0]
    twice = await asyncio.gather(job.resume(), job.resume(), return_exceptions=True)
    assert twice.count(None) == 1
    assert (result := await job.wait()).output == [70_000, 1, 2, 3]
    assert result.nodes["w.step1"].attempts == 1
    assert (await first(job, "job.submitted")).at == result.submitted_at


async def test_a_resume_gets_past_a_failed_once_and_an_uncaught_timeout(fleet, memory):
    doors, rates = Doors(idempotent=True), {}

    @workflow
    async def main(flow: Flow) -> list:
        rate = await flow.once(lambda: rates["JPY"])
        async with asyncio.timeout(0.5):
            return [rate, await flow.call("hold", name="slow")]

    job = await start(await fleet(tools=[main, doors.tool]), "main")
    assert "KeyError" in (await job.wait()).error
    rates["JPY"] = 145
    await job.resume()
    assert "TimeoutError" in (await job.wait()).error
    doors.open("slow")
    await job.resume()
    assert (await job.wait()).output == [145, "slow"]


async def test_continuing_as_new_keeps_the_id_and_the_events_and_no_more(fleet, memory):
    keys = []

    @tool
    async def poll(ctx: Context) -> str:
        keys.append(ctx.idempotency_key)
        return str(len(keys)).ljust(70_000)

    @workflow
    async def main(flow: Flow, left: int, chances: frozenset[float] = frozenset()) -> list:
        flow.publish("left", left)
        for _ in range(3):
            await flow.call(poll)
        if left:
            await flow.continue_as_new(left=left - 1, chances=chances | {flow.random.random()})
        return [len(chances), await flow.event("early"), flow.job_id]

    @workflow
    async def outer(flow: Flow) -> list:
        return [await flow.call(main, left=9), await flow.call(echo, value="after")]

    client = await fleet(tools=[outer], limits={"nodes": 7})
    job = await start(client, "outer", {"id": "poller"})
    await job.signal("early", "kept")
    assert (result := await job.wait()).output == [[9, "kept", "poller"], "after"], result.error
    assert (len(set(keys)), len(result.nodes), await job.published()) == (30, 9, {"left": 0})
    redis = client.redis
    assert await redis.call("HLEN", redis.keys.job(job.id)) < 50
    assert await redis.call("HLEN", redis.keys.outputs(job.id)) == 3


async def test_a_loop_past_the_limit_is_told_how_to_go_on(fleet):
    @workflow
    async def main(flow: Flow, count: int) -> None:
        for _ in range(count):
            await flow.call(echo)
        await flow.continue_as_new(cont=1)

    client = await fleet(tools=[main], limits={"nodes": 3})
    assert "flow.continue_as_new" in (await (await start(client, "main", count=9)).wait()).error
    assert 'no argument "cont"' in (await (await start(client, "main", count=1)).wait()).error


async def test_skipping_time_ends_waits_in_their_order_and_only_of_its_own_jobs(fleet):
    @workflow(timeout=2 * DAY)
    async def forgotten(flow: Flow) -> None:
        await flow.event("never")

    @workflow
    async def main(flow: Flow) -> list:
        woke = [
            await done
            for done in asyncio.as_completed([asyncio.sleep(n * DAY, n) for n in (3, 1, 2)])
        ]
        paid = await flow.event("paid", timeout=DAY)
        for _ in range(25):
            await flow.sleep(DAY)
        await asyncio.gather(flow.call(forgotten), return_exceptions=True)
        return [woke, paid, (flow.now() - flow.started).days]

    client = await fleet(tools=[main, forgotten])
    await first(other := await start(client, "forgotten"), "node.waiting")
    with skipping_time():
        job = await start(client, "main")
        await job.signal("paid", 48)
        assert (await job.wait(20)).output == [[1, 2, 3], 48, 30]
    assert (await other.status()).status == "running"


def test_skipping_time_serves_a_blocking_agent(tmp_path, monkeypatch):
    @workflow
    async def main(flow: Flow) -> int:
        await flow.sleep(30 * DAY)
        return (flow.now() - flow.started).days

    monkeypatch.chdir(tmp_path)
    with skipping_time():
        assert Agent([main]).run([{"id": "w", "action": "main"}]).output == 30
