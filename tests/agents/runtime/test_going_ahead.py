"""A worker runs a sole successor, or a workflow's next step, ahead of the Coordinator."""

import asyncio
from itertools import pairwise

import pytest

from pentabus import Context, Flow, tool, workflow
from pentabus.agents import worker
from pentabus.agents.runtime import reports
from pentabus.shared.errors import BusError
from pentabus.shared.redis.connection import Connection
from tests.agents.workflows.starting import eventually, start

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


def chain(**fields):
    inputs = [0, *(f"${{{{ n{at} }}}}" for at in range(LENGTH - 1))]
    nodes = enumerate(inputs)
    return [{"id": f"n{at}", "action": "add", "input": {"number": n}, **fields} for at, n in nodes]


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
