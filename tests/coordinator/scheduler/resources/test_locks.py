import asyncio
import threading
from dataclasses import replace

from pentabus import Context, tool
from pentabus.fleet import open_fleet
from tests.support.tools import Doors, echo, first, hold, say

SHARED = {"name": "x", "mode": "shared"}


async def queue_up(client, id, **fields):
    """Submit a one-node job, and wait until it stands in line."""
    job = await client.submit({"id": id, "plan": [hold(id, **fields)]})
    return await first(job, "node.waiting")


async def test_a_lock_spans_jobs_and_is_granted_in_order_of_arrival(fleet):
    doors = Doors()
    client = await fleet([doors.tool])
    await client.submit({"id": "a", "plan": [hold("a", locks="x")]})
    await doors.arrival()
    assert (await queue_up(client, "b", locks="x")).text == "waits for lock x, held by a/a"
    await queue_up(client, "c", locks="x")
    assert doors.entered == ["a"]
    doors.open("a", "b", "c")
    await client.job("c").wait()
    assert doors.entered == ["a", "b", "c"]


async def test_sharers_run_together_and_do_not_overtake_a_waiting_writer(fleet):
    doors = Doors()
    client = await fleet([doors.tool])
    await client.submit({"plan": [hold("r1", locks=[SHARED]), hold("r2", locks=[SHARED])]})
    assert {await doors.arrival(), await doors.arrival()} == {"r1", "r2"}
    await queue_up(client, "w", locks="x")
    await queue_up(client, "r3", locks=[SHARED])
    doors.open("r1", "r2", "w", "r3")
    await client.job("r3").wait()
    assert doors.entered[2:] == ["w", "r3"]


async def test_a_counted_lock_takes_as_many_holders_as_its_resource(fleet):
    doors = Doors()
    client = await fleet([doors.tool], resources={"gpu": 2})
    job = await client.submit({"plan": [hold(id, locks="gpu") for id in "abc"]})
    inside = [await doors.arrival(), await doors.arrival()]
    assert (await first(job, "node.waiting")).node not in inside
    doors.open(*"abc")
    assert (await job.wait()).status == "done"


async def test_locks_named_in_opposite_orders_never_deadlock(fleet):
    client = await fleet([echo])
    plan = [say(f"n{i}", locks=["x", "y"] if i % 2 else ["y", "x"]) for i in range(40)]
    result = await (await client.submit({"plan": plan})).wait()
    spans = sorted((node.started_at, node.ended_at) for node in result.nodes.values())
    assert all(spans[i][1] <= spans[i + 1][0] for i in range(39))


async def test_a_jobs_lock_is_held_to_its_end_and_its_nodes_take_turns_under_it(fleet):
    doors = Doors()
    client = await fleet([doors.tool])
    plan = [hold("a", locks="repo"), hold("b", locks="repo")]
    owner = await client.submit({"id": "owner", "locks": "repo", "plan": plan})
    inside = await doors.arrival()
    assert (await first(owner, "node.waiting")).node != inside
    other = await client.submit({"locks": "repo", "plan": [hold("c")]})
    await first(other, "job.stalled")
    assert (await other.status()).note == "waits for lock repo, held by job owner"
    doors.open(*"abc")
    await other.wait()
    assert doors.entered[-1] == "c"


async def test_a_cycle_of_waits_fails_the_youngest_holder_and_is_named(fleet):
    doors = Doors()
    client = await fleet([doors.tool, echo], redis={"lease_seconds": 2})
    jobs = []
    for id, mine, theirs in (("old", "x", "y"), ("young", "y", "x")):
        plan = [hold(id), say("cross", depends_on=id, locks=theirs)]
        jobs.append(await client.submit({"id": id, "locks": mine, "plan": plan}))
        await doors.arrival()
    doors.open("old", "young")
    old, young = [await job.wait() for job in jobs]
    assert (old.status, young.status) == ("done", "failed")
    assert young.error.endswith(
        "young/cross waits for x -> job old holds x -> old/cross waits for y -> job young holds y"
    )


async def test_a_thread_that_timed_out_keeps_its_locks_until_it_returns(fleet):
    release = threading.Event()

    @tool(timeout=0.05, locks=["x"])
    def stuck() -> None:
        release.wait()

    client = await fleet([stuck, echo])
    timed_out = await (await client.submit({"plan": [{"id": "a", "action": "stuck"}]})).wait()
    assert "timed out" in timed_out.error
    follower = await client.submit({"plan": [say("b", locks="x")]})
    await first(follower, "node.waiting")
    release.set()
    assert (await follower.wait()).status == "done"


async def test_every_grant_carries_a_higher_fencing_number(fleet):
    numbers = []

    async def fenced(ctx: Context) -> None:
        numbers.append(ctx.fencing)
        await asyncio.sleep(0)

    client = await fleet([fenced])
    each = {"id": "e", "action": "fenced", "for_each": [*range(10)], "locks": "x"}
    await (await client.submit({"plan": [each]})).wait()
    assert numbers == sorted(set(numbers))
    assert len(numbers) == 10


async def test_a_killed_runs_job_does_not_keep_another_run_from_its_lock(configure):
    settings = configure(redis={"lease_seconds": 1})
    async with open_fleet(settings, [echo]) as fleet:
        gone = replace(fleet.private, queue="a-run-that-was-killed")
        orphan = await fleet.client.submit({"locks": "repo", "plan": [say("a")]}, private=gone)
        mine = await fleet.client.submit(
            {"locks": "repo", "plan": [say("a")]}, private=fleet.private
        )
        assert (await mine.wait()).status == "done"
        assert "its process is gone" in (await orphan.wait()).error
