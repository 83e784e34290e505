"""A worker runs a sole successor, or a workflow's next step, ahead of the Coordinator."""

import asyncio
import time
from itertools import pairwise

import pytest

from pentabus import Context, Flow, tool, workflow
from pentabus.agents import worker
from pentabus.agents.runtime import reports
from pentabus.coordinator.scheduler import ahead
from pentabus.shared.errors import BusError
from pentabus.shared.messages import Started, Turned
from pentabus.shared.plans.workflows import FlowTurn
from pentabus.shared.redis.connection import Connection
from pentabus.shared.values import dump
from tests.agents.workflows.starting import eventually, executor, start
from tests.coordinator.simulation.world import World
from tests.support.tools import echo

LENGTH = 12


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine a line would end early."""
    monkeypatch.setattr(worker, "_LINE_SECONDS", 600)


class Counting:
    """Tools that note each call, and whether their worker had gone ahead to it."""

    def __init__(self, at=None, then=None):
        self.calls, self.ahead, self.times = [], [], []

        @tool
        async def add(ctx: Context, number: int) -> int:
            self.calls.append(number)
            self.ahead += [number] * (ctx.attempt.behind is not None)
            if number == at:
                await then(ctx)
            return number + 1

        @workflow
        async def count(flow: Flow) -> list:
            number, times = 0, []
            try:
                while number < LENGTH:
                    number = await flow.call(add, number=number)
                    times.append(flow.now().timestamp())
            except asyncio.CancelledError:
                await flow.call(add, number=-1)
                raise
            self.times.append(times)
            await flow.event("end")
            self.times.append(times)
            return number

        self.tools = [add, count]


def chain():
    inputs = [0, *(f"${{{{ n{at} }}}}" for at in range(LENGTH - 1))]
    nodes = enumerate(inputs)
    return [{"id": f"n{at}", "action": "add", "input": {"number": n}} for at, n in nodes]


@pytest.fixture(params=["plan", "workflow"])
def submit(request):
    async def submit(client):
        if request.param == "plan":
            return await client.submit({"id": "j", "plan": chain()})
        job = await start(client, "count", {"id": "j"})
        await job.signal("end")
        return job

    return submit


async def test_every_call_has_its_result_and_its_events_in_order(fleet, submit):
    own = Counting()
    job = await submit(await fleet(tools=own.tools))
    assert (await job.wait()).output == LENGTH
    assert (own.calls, own.ahead) == (list(range(LENGTH)), list(range(1, LENGTH)))
    events = [event async for event in job.events() if event.action == "add"]
    assert [event.type for event in events] == ["node.started", "node.done"] * LENGTH
    assert all(earlier.at <= later.at for earlier, later in pairwise(events))


async def test_nothing_starts_after_a_cancel(fleet, submit):
    async def cancel(ctx):
        await client.job("j").cancel()

    own = Counting(5, lambda ctx: asyncio.shield(cancel(ctx)))
    client = await fleet(tools=own.tools)
    job = await submit(client)
    assert (await job.wait()).status == "cancelled"
    assert await job.archived(30)
    assert [number for number in own.calls if number >= 0] == list(range(6))


async def test_a_failure_ends_the_line_and_a_resume_goes_on_from_it(fleet, submit):
    async def fail_once(ctx):
        if own.calls.count(5) == 1:
            raise ValueError("no")

    own = Counting(5, fail_once)
    job = await submit(await fleet(tools=own.tools))
    assert (await job.wait()).status == "failed"
    await job.resume()
    assert (await job.wait()).output == LENGTH
    assert own.calls == [*range(6), *range(5, LENGTH)]


async def test_a_call_reads_the_variable_that_the_one_before_it_wrote(fleet):
    @tool
    async def add(ctx: Context, number: int) -> int:
        seen = ctx.vars.get("last", -1)
        ctx.vars.set("last", number)
        return seen + 2

    client = await fleet(tools=[add])
    assert (await (await client.submit({"plan": chain()})).wait()).output == LENGTH


async def test_a_replay_sees_the_times_that_the_code_saw_when_it_went_ahead(fleet):
    own = Counting()
    job = await start(await fleet(tools=own.tools), "count")
    await eventually(lambda: own.times)
    await job.cancel(force=True)
    await job.resume()  # which replays it
    await job.signal("end")
    assert (await job.wait()).output == LENGTH
    assert own.ahead and len(own.times) == 3 and own.times[0] == own.times[2]


@pytest.mark.parametrize("hold_seconds", [0, 1], ids=["sent apart", "sent together"])
async def test_a_lost_reply_from_redis_repeats_no_call(fleet, submit, monkeypatch, hold_seconds):
    script, replies = Connection.script, []

    async def lossy(self, name, *arguments, **named):
        reply = await script(self, name, *arguments, **named)
        replies.append(name)
        if name == "report" and replies.count(name) % 3 == 0:
            raise BusError("the reply was lost")
        return reply

    monkeypatch.setattr(Connection, "script", lossy)
    monkeypatch.setattr(reports, "_HOLD_SECONDS", hold_seconds)
    own = Counting()
    job = await submit(await fleet(tools=own.tools))
    assert (await job.wait(9)).output == LENGTH  # sooner than a lease could lapse
    assert own.calls == list(range(LENGTH)) and own.ahead


async def test_a_neighbour_that_blocks_the_loop_for_a_lease_interrupts_nothing(fleet, submit):
    inside, go = asyncio.Event(), asyncio.Event()

    @tool
    async def block() -> None:
        inside.set()
        await go.wait()
        await asyncio.sleep(0)
        time.sleep(1.5)

    async def let_go(ctx):
        go.set()

    own = Counting(3, let_go)
    client = await fleet(tools=[*own.tools, block], redis={"lease_seconds": 1})
    await client.submit({"plan": [{"id": "b", "action": "block"}]})
    await inside.wait()
    assert (await (await submit(client)).wait()).output == LENGTH


async def test_of_two_workers_that_read_one_turn_only_one_starts_its_step(configure):
    """That happens when Redis forgets their group."""
    redis = Connection(configure().redis)
    await redis.call("ZADD", redis.keys.leases, 2e12, "a0")
    turned = Turned("a0", 1, FlowTurn())
    row = reports.items_of(turned) + reports.items_of(Started(turned.step_token))
    verdicts = [await reports.Reports(redis, worker).send([row]) for worker in ("w1", "w2", "w1")]
    assert verdicts == [[True], [False], [True]]
    await redis.close()


async def test_several_workers_replay_a_workflow_once_each(fleet, monkeypatch):
    monkeypatch.setattr(ahead, "MOST_CREDIT", 4)
    begun = []

    @workflow
    async def long(flow: Flow) -> None:
        begun.append(1)
        for number in range(150):
            await flow.call(echo, value=number)

    client = await fleet(tools=[echo, long], roles=["executor"])
    async with executor(client, echo, long), executor(client, echo, long):
        assert (await (await start(client, "long")).wait()).status == "done"
    assert len(begun) <= 3


async def test_workflows_side_by_side_keep_to_the_limit_of_nodes(fleet):
    own = Counting()
    client = await fleet(tools=own.tools, limits={"nodes": 40})
    job = await client.submit({"plan": [{"id": f"w{at}", "action": "count"} for at in range(8)]})
    assert "limits.nodes" in (await job.wait()).error
    assert len(own.calls) <= 32


def test_a_new_leader_keeps_no_room_for_the_rest_of_a_line():
    world = World(0, jobs=0)
    plan = [node | {"action": "read"} for node in chain()]
    world.command(job=dump({"id": "j", "plan": plan}))
    world.coordinate()
    assert len(world.spare) == LENGTH - 1
    world.take_over()
    assert len(world.scheduler.state.queues["executor"].unclaimed) == 1
