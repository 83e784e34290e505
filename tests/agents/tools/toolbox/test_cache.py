import asyncio
from collections import Counter

import pytest

from pentabus.agents.roles import build_worker
from pentabus.agents.tools.toolbox import Context, tool


@pytest.fixture
async def pair(fleet, configure):
    """Start a fleet with two Executors, of few slots each."""
    started = []

    async def pair(*tools, slots=8, **sections):
        sections["workers"] = {"executor": {"concurrency": slots}}
        worker = build_worker(configure(**sections), ["executor"], tools=tools)
        started.append((worker, asyncio.create_task(worker.run())))
        await worker.ready.wait()
        return await fleet(tools=tools, **sections)

    yield pair
    for worker, running in started:
        worker.stop()
        await running


async def submit(client, action, job=None, **given):
    plan = [{"id": "a", "action": action, "input": given}]
    return await client.submit({"plan": plan, **(job or {})})


async def run(client, action, job=None, **given):
    return await (await submit(client, action, job, **given)).wait(30)


async def test_equal_calls_in_flight_run_once_and_hold_no_slot(pair):
    calls, go = [], asyncio.Event()

    @tool(read_only=True, cache=60)
    async def slow(n: int) -> int:
        calls.append(n)
        await go.wait()
        return n * 2

    client = await pair(slow, slots=2)
    node = {"id": "a", "action": "slow", "input": {"n": 4}, "for_each": "${{ inputs.all }}"}
    job = await client.submit({"plan": [node], "inputs": {"all": [0] * 30}})
    while await client.redis.call("HLEN", client.redis.keys.locks) < 30:
        await asyncio.sleep(0.01)
    assert (await run(client, "compute", expression="1")).output == 1
    go.set()
    assert ((await job.wait()).output, calls) == ([8] * 30, [4])


async def test_the_key_is_the_validated_call_and_its_workspace(pair):
    calls = []

    @tool(read_only=True, cache=60)
    async def look(n: int, unit: str = "m") -> int:
        calls.append(n)
        if len(calls) == 1:
            raise OSError("not yet")
        return len(calls)

    client = await pair(look)
    assert (await run(client, "look", n=1)).status == "failed"
    assert (await run(client, "look", n=1)).output == 2
    job = await submit(client, "look", unit="m", n="1")
    assert "lock.granted" not in [event.type async for event in job.events()]
    assert (await job.wait()).output == 2
    assert (await run(client, "look", n=1, unit="km")).output == 3
    assert (await run(client, "look", {"workspace": "other"}, n=1)).output == 4
    redis = client.redis
    lives = [await redis.call("TTL", k) for k in await redis.call("KEYS", redis.keys.cache("*"))]
    assert [0 < seconds <= 60 for seconds in lives] == [True] * 3


async def test_a_hit_passes_neither_the_allowlist_nor_an_approval(pair):
    calls = []

    @tool(read_only=True, cache=60, approval=True)
    async def secret() -> str:
        calls.append(1)
        return "found"

    client = await pair(secret)
    for _ in range(2):
        job = await submit(client, "secret")
        async for event in job.events():
            if event.type == "job.waiting":
                await job.approve("a")
        result = await job.wait()
        assert result.output == "found" and result.nodes["a"].decided_by
    assert calls == [1]
    assert "not allowed" in (await run(client, "secret", {"tools": ["ls"]})).error


async def test_800_calls_of_a_tool_capped_at_8_are_never_more_across_workers(pair):
    now, full = Counter(), asyncio.Event()

    @tool(concurrency=8)
    async def capped() -> None:
        now["running"] += 1
        now["most"] = max(now["most"], now["running"])
        if now["running"] == 8:
            full.set()
        await full.wait()
        await asyncio.sleep(0.005)
        now["running"] -= 1

    client = await pair(capped, slots=7)  # neither worker can reach the cap alone
    node = {"id": "a", "action": "capped", "for_each": "${{ inputs.all }}"}
    result = await (await client.submit({"plan": [node], "inputs": {"all": [0] * 800}})).wait(90)
    assert (len(result.output), now["most"]) == (800, 8)


async def test_a_tool_that_can_read_the_jobs_inputs_shares_only_with_equal_inputs(pair):
    @tool(read_only=True, cache=60)
    async def who(ctx: Context) -> str:
        return ctx.inputs["user"]

    client = await pair(who)
    for user in ("a", "b"):
        assert (await run(client, "who", {"inputs": {"user": user}})).output == user
