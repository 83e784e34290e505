"""Failures of similar systems that take no kill to bring about."""

import asyncio
import gc
import json

import pytest
from redis import Redis

from tests.support.processes import until

TOOLS = {"modules": ["tests.survival.tools"]}
UNJUDGED = {"goal": "planned with no model", "judge": False, "archive": False}


def planner(name):
    return {"planner": {"handler": f"tests.survival.tools.{name}"}}


async def test_a_timeout_equal_to_the_lease_has_one_successor_and_the_old_writes_do_not_count(
    fleet, ledger, tmp_path
):
    client = await fleet(toolbox=TOOLS, redis={"lease_seconds": 1})
    (tmp_path / "go.2").touch()
    plan = [{"id": "n", "action": "held_claim", "timeout": 1, "retry": 3}]
    job = await client.submit({"plan": plan})
    result = await job.wait()
    (tmp_path / "go").touch()
    [refusal] = await asyncio.to_thread(until, lambda: ledger.entries("refused"))
    await job.archived()

    old, new = ledger.calls()
    assert (result.output, result.nodes["n"].attempts, refusal["id"]) == (new.id, 2, old.id)
    assert await client.variables(job.id) == {"calls": 1, "owner": new.id}


async def test_a_streamed_child_that_arrives_as_its_parent_ends_runs_once(fleet, ledger):
    client = await fleet(toolbox=TOOLS, workers=planner("Streamer"))
    delays = [0.003 * number for number in range(50)]  # before, at and after the parent's end
    jobs = [await client.submit(UNJUDGED | {"inputs": {"delay": delay}}) for delay in delays]
    results = [await job.wait() for job in jobs]

    children = ledger.calls("child")
    assert len(children) == len(ledger.calls("parent")) == len(jobs)
    assert {(child.job, child.saw, child.id) for child in children} == {
        (result.id, result.nodes["parent"].output, result.output) for result in results
    }


@pytest.mark.parametrize(("goal", "status"), [({}, "failed"), (UNJUDGED, "done")])
async def test_the_dependants_of_a_failed_parent_are_skipped_or_replanned(
    fleet, ledger, goal, status
):
    client = await fleet(toolbox=TOOLS, workers=planner("Replanner"))
    plan = [
        {"id": "parent", "action": "broken"},
        {"id": "child", "action": "step", "depends_on": ["parent"]},
        {"id": "grandchild", "action": "step", "input": {"saw": "${{ child }}"}},
    ]
    result = await (await client.submit({"plan": plan, **goal})).wait()

    assert result.status == status
    assert [result.nodes[node["id"]].status for node in plan] == ["failed", "skipped", "skipped"]
    assert [call.node for call in ledger.calls()] == (["instead"] if goal else [])


async def test_fifty_parallel_increments_make_fifty(fleet):
    client = await fleet(toolbox=TOOLS)
    plan = [{"id": f"n{i}", "action": "effect" if i % 2 else "step"} for i in range(50)]
    job = await client.submit({"plan": plan})
    await job.wait()
    assert await client.variables(job.id) == await client.variables() == {"calls": 50}


async def test_memory_levels_off_over_five_thousand_jobs_with_a_short_retention(fleet, redis_url):
    async def nothing() -> None:
        """Do nothing."""

    client = await fleet(tools=[nothing], redis={"retention_seconds": 0.1})
    keys, redis = client.redis.keys, Redis.from_url(redis_url, decode_responses=True)

    def job(number):
        node = {"id": "n", "action": "nothing", "locks": [f"lock{number}"] * (number % 10 == 0)}
        return {"plan": [node], "archive": number % 10 == 1}

    def settled():
        return not redis.exists(keys.live) and not redis.xlen(keys.inbox) + len(
            redis.keys(keys.job("*"))
        )

    def census():
        gc.collect()
        return set(redis.keys(keys.prefix + "*")), len(gc.get_objects())

    counts = []
    for wave in (range(1000), range(1000, 5000)):
        pipeline = redis.pipeline()
        for number in wave:
            pipeline.xadd(keys.inbox, {"job": json.dumps(job(number))})
        pipeline.execute()
        await asyncio.to_thread(until, settled)
        counts.append(census())

    (early_keys, early_objects), (late_keys, late_objects) = counts
    assert late_keys == early_keys
    assert late_objects < early_objects + 2000  # half an object a job would be a leak
    assert redis.xinfo_stream(keys.endings)["entries-added"] == 5000
    lengths = {key: redis.xlen(key) for key in late_keys if redis.type(key) == "stream"}
    assert lengths.pop(keys.endings) < 1200
    assert lengths.pop(keys.feed) <= 300
    assert sum(lengths.values()) <= 2
    assert not redis.exists(keys.leases, keys.locks)
    redis.close()
