"""Budgets and rate limits."""

import asyncio
import time

from pentabus import Context, tool
from pentabus.coordinator.scheduler.resources.rate_limits import Rate
from pentabus.shared.messages import Reserve, Usage
from tests.support.tools import Doors, echo, first, hold, say

MOST, USED = Usage(60, 40, 0.01), Usage(50, 10, 0.006)


def thinker(calls, **limits):
    """A tool that spends as a model call does."""

    @tool(read_only=True)
    async def think(ctx: Context) -> None:
        async with ctx.attempt.spend(Reserve("m", MOST, **limits)) as spending:
            calls.append(ctx.idempotency_key)
            await asyncio.sleep(0.01)
            spending.used = USED

    return think


def thoughts(count):
    return [{"id": f"n{i}", "action": "think"} for i in range(count)]


async def test_parallel_calls_cannot_overshoot_and_a_larger_budget_carries_on(fleet):
    calls = []
    client = await fleet([thinker(calls)])
    job = await client.submit({"plan": thoughts(20), "budget": {"tokens": 500}})
    result = await job.wait()
    assert [node.status for node in result.nodes.values()].count("done") == 7
    assert (result.exit_code, result.usage.tokens, len(calls)) == (3, 420, 7)
    assert "budget of 500 tokens" in result.error
    await job.resume({"tokens": 5000})
    result = await job.wait()
    assert (result.status, result.usage.tokens) == ("done", 60 * 20)
    assert len(set(calls)) == 20


async def test_a_call_that_just_fits_is_made_and_one_token_less_stops_it(fleet):
    client = await fleet([thinker([])])
    for tokens, status in ((100, "done"), (99, "escalated")):
        job = await client.submit({"plan": thoughts(1), "budget": {"tokens": tokens}})
        assert (await job.wait()).status == status


async def test_money_is_budgeted_too(fleet):
    client = await fleet([thinker([])], budget={"default": {"usd": 0.02}})
    result = await (await client.submit({"plan": thoughts(5)})).wait()
    assert (result.status, result.usage.usd) == ("escalated", 0.012)


async def test_a_call_whose_use_is_unknown_is_charged_in_full_as_an_estimate(fleet):
    @tool(read_only=True)
    async def think(ctx: Context) -> None:
        async with ctx.attempt.spend(Reserve("m", MOST)):
            raise ConnectionError

    result = await (await (await fleet([think])).submit({"plan": thoughts(1)})).wait()
    assert (result.usage.tokens, result.usage.estimated) == (100, True)


async def test_a_call_that_is_cancelled_before_it_hears_of_its_grant_costs_nothing(fleet):
    @tool(read_only=True)
    async def think(ctx: Context) -> bool:
        async def call():
            async with ctx.attempt.spend(Reserve("m", MOST)):
                pass

        calling = asyncio.create_task(call())
        await asyncio.sleep(0)
        time.sleep(0.3)  # the grant comes while this loop is blocked
        calling.cancel()
        await asyncio.wait([calling])
        return calling.cancelled()

    result = await (await (await fleet([think])).submit({"plan": thoughts(1)})).wait()
    assert (result.output, result.usage.tokens) == (True, 0)


async def test_a_job_cannot_ask_for_more_than_the_most(fleet):
    client = await fleet([echo], budget={"max": {"usd": 50}})
    result = await (await client.submit({"plan": [say("a")], "budget": {"usd": 51}})).wait()
    assert (result.exit_code, result.error) == (
        2,
        "budget.usd may be at most 50 (setting budget.max)",
    )


async def test_an_expansion_past_the_budget_of_nodes_starts_none_of_them(fleet):
    client = await fleet([echo])
    plan = [say("a", [1, 2, 3]), say("b", "${{ item }}", for_each="${{ a }}")]
    job = await client.submit({"plan": plan, "budget": {"nodes": 4}})
    result = await job.wait()
    assert (result.status, result.nodes["a"].output) == ("escalated", [1, 2, 3])
    assert result.nodes["b[0]"].attempts == 0
    await job.resume({"nodes": 5})
    assert (await job.wait()).output == [1, 2, 3]


async def test_the_budget_of_seconds_leaves_out_the_wait_for_a_person(fleet):
    client = await fleet([echo, Doors().tool])
    budget = {"budget": {"seconds": 2}}
    patient = await client.submit({"plan": [say("a", approval=True)], **budget})
    await first(patient, "node.waiting")
    slow = await (await client.submit({"plan": [hold("a")], **budget})).wait()
    assert (slow.status, slow.error) == ("escalated", "the budget of 2 seconds is spent")
    await patient.approve("a")
    assert (await patient.wait()).status == "done"


async def test_four_workers_stay_within_one_rate_limit(fleet):
    calls = []
    for _ in range(4):
        client = await fleet(
            [thinker(calls, rpm=5), echo], workers={"executor": {"concurrency": 4}}
        )
    job = await client.submit({"plan": thoughts(12)})
    workers, done = set(), 0
    async for event in job.events():
        workers.add(event.worker)
        done += event.type == "node.done"
        if done == 5 and len(workers - {None}) >= 3:
            break
    await (await client.submit({"plan": [say("after")]})).wait()
    assert len(calls) == 5
    assert "rate limit" in (await first(job, "node.progress")).text


def test_a_rate_counts_the_last_minute_and_is_corrected_by_real_use():
    rate, call = Rate(), Reserve("m", MOST, rpm=3, tpm=250)
    rate.count(0, 1, 100)
    rate.count(30, 1, 100)
    assert not rate.has_room(call, 31)
    rate.count(30, 0, -60)
    assert rate.has_room(call, 31)
    rate.count(31, 1, 1)
    assert not rate.has_room(call, 60.9)
    assert rate.has_room(call, 61)


async def test_one_refusal_for_rate_holds_back_every_call_of_the_model(fleet):
    @tool(read_only=True)
    async def think(ctx: Context, pause: float = 0) -> None:
        async with ctx.attempt.spend(Reserve("m", MOST)) as spending:
            spending.pause = pause

    client = await fleet([think])
    refused = await client.submit(
        {"plan": [{"id": "a", "action": "think", "input": {"pause": 0.5}}]}
    )
    paused_at = (await first(refused, "model.used")).at
    later = await client.submit({"plan": thoughts(1)})
    assert (await first(later, "model.used")).at >= paused_at + 0.5
