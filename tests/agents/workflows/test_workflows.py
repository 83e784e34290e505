"""Workflows on a fleet."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from pentabus import CallFailed, Flow, InputError, ToolError, UnknownJobError, tool, workflow
from pentabus.agents.workflows import kept
from pentabus.shared.errors import SettingsError
from pentabus.testing import ScriptedModel
from tests.agents.workflows.starting import start
from tests.support.tools import Doors, boom, echo, first, solve


class Parcel(BaseModel):
    kilos: int


async def test_loops_branches_types_and_compensation(run, memory):
    calls = []

    @tool
    def weigh(parcel: Parcel) -> Parcel:
        calls.append(parcel.kilos)
        return Parcel(kilos=parcel.kilos + 1)

    @workflow
    async def double(flow: Flow, number: int) -> int:
        return sum(await asyncio.gather(*(flow.call(echo, value=number) for _ in "ab")))

    @workflow
    async def main(flow: Flow, parcel: Parcel) -> list:
        for _ in range(5):
            await flow.call(weigh, parcel=parcel)  # the same call, which an agent may not repeat
        parcel = await flow.call(weigh, parcel=parcel)
        try:
            await flow.call(boom)
        except CallFailed as failure:
            caught = str(failure)
        finally:
            text = await flow.call("echo", value="${{ as it is }}")
        return [await flow.call(double, number=parcel.kilos), caught, text]

    result = await run(main, parcel={"kilos": 2})
    assert result.output == [6, "boom failed: it broke", "${{ as it is }}"]
    assert (calls, result.failures) == ([2] * 6, 0)
    assert result.nodes["w.step7"].action == "boom"


async def test_time_chance_and_local_functions_replay_the_same(run, memory):
    seen, ran = set(), []

    def draw(base):
        ran.append(1)
        return base + len(ran)

    @workflow
    async def main(flow: Flow) -> list:
        values = flow.now(), flow.random.random(), await flow.once(draw, 10)
        seen.add(values)
        await flow.sleep(0.05)
        await asyncio.sleep(0.05)
        with pytest.raises(CallFailed, match="division"):
            await flow.once(lambda: 1 / 0)
        return [values[2], (flow.now() - values[0]).total_seconds() >= 0.1]

    assert (await run(main)).output == [11, True]
    assert (len(seen), ran) == (1, [1])


async def test_a_fast_branch_goes_on_and_a_race_has_one_winner(fleet, memory):
    doors = Doors(idempotent=True)

    @workflow
    async def main(flow: Flow) -> list:
        async def branch(name):
            return [await flow.call("hold", name=f"{name}{number}") for number in (1, 2)]

        racers = [asyncio.create_task(branch(name)) for name in ("slow", "fast")]
        [winner], [loser] = await asyncio.wait(racers, return_when="FIRST_COMPLETED")
        loser.cancel()
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05):
                await flow.event("never")
        return await flow.call(echo, value=winner.result())

    doors.open("fast1", "fast2")
    result = await (await start(await fleet(tools=[main, doors.tool]), "main")).wait()
    assert result.output == ["fast1", "fast2"]
    assert "slow2" not in doors.entered and result.nodes["w.step1"].status == "cancelled"


async def test_a_call_names_its_retry_timeout_locks_and_approval(fleet):
    tries = []

    @tool(idempotent=True)
    async def flaky(timeout: int = 0) -> int:
        tries.append(timeout)
        if len(tries) == 1:
            raise ConnectionError
        return timeout

    @workflow
    async def main(flow: Flow) -> list:
        with pytest.raises(CallFailed, match="timed out"):
            await flow.call("hold", name="x", timeout=0.05)
        again = await flow.call(flaky, timeout=7, retry=1, locks=["a"])
        return [again, await flow.call(echo, value=1, approval=True)]

    job = await start(await fleet(tools=[main, Doors().tool]), "main")
    await first(job, "lock.granted")
    await first(job, "job.waiting")
    await job.approve("w.step3", input={"value": 2})
    assert ((await job.wait()).output, tries) == ([7, 2], [7, 7])


async def test_events_are_kept_in_order_and_count_once(fleet, memory):
    doors = Doors()

    @workflow
    async def main(flow: Flow) -> list:
        await flow.call("hold", name="first")
        got = [await flow.event("paid") for _ in range(3)]
        with pytest.raises(TimeoutError, match='no event "paid" came within'):
            await flow.event("paid", timeout=0.05)
        return got

    client = await fleet(tools=[main, doors.tool])
    job = await start(client, "main")
    for value, id in [({"n": 1}, "a"), ({"n": 9}, "a"), (None, None)]:
        await job.signal("paid", value, id=id)
    doors.open("first")
    await first(job, "node.waiting", "w.step4")
    await job.signal("paid", "${{ late }}")
    assert (await job.wait()).output == [{"n": 1}, None, "${{ late }}"]

    await job.signal("paid", id="a")  # a webhook that is sent again is no error
    with pytest.raises(InputError, match="is done, so it takes no more events"):
        await job.signal("paid")
    with pytest.raises(InputError, match="a signal needs a name"):
        await job.signal("two words")
    with pytest.raises(InputError, match="must be JSON"):
        await job.signal("paid", object())
    with pytest.raises(UnknownJobError):
        await client.job("nobody").signal("paid")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ([("echo", 2)], 'step1 was echo {"value":1}, and is now echo {"value":2}'),
        ([("echo", 1), ("echo", 1)], 'step2 was flow.event {"name":"go","timeout":null}, and is'),
        ([("echo",)], "is now no call, as it raised ValueError: not enough values"),
        ([], 'step1 was echo {"value":1}, and is now flow.event'),
    ],
)
async def test_changed_code_escalates_and_the_old_code_carries_on(
    fleet, monkeypatch, change, message
):
    monkeypatch.setattr(kept, "_MOST_KEPT", 0)
    code = [("echo", 1)]

    @workflow
    async def inner(flow: Flow) -> list:
        return [*[await flow.call(name, value=n) for name, n in code], await flow.event("go")]

    @workflow
    async def main(flow: Flow) -> list:
        try:
            return await flow.call(inner)
        except CallFailed:
            return ["a change is not the code's to catch"]

    job = await start(await fleet(tools=[main, echo]), "main")
    await first(job, "node.waiting")
    code[:] = change
    await job.signal("go", "on")
    result = await job.wait()
    assert (result.status, message in result.error) == ("escalated", True), result.error
    code[:] = [("echo", 1)]
    await job.resume()
    assert (await job.wait()).output == [1, "on"]


async def test_a_resume_retries_the_failed_call_and_keeps_the_rest(fleet, memory):
    calls = []

    @tool
    def pay(name: str) -> str:
        calls.append(name)
        if calls == ["a", "b"]:
            raise ToolError("the bank is closed")
        return name

    @workflow
    async def main(flow: Flow) -> list:
        return [await flow.call(pay, name=name) for name in "abc"] + [await flow.event("go")]

    job = await start(await fleet(tools=[main]), "main")
    result = await job.wait()
    assert result.status == "failed"
    assert "pay failed: the bank is closed (test_workflows.py, line" in result.error
    await job.resume()
    await first(job, "node.waiting")
    await job.cancel()
    assert (await job.wait()).status == "cancelled"
    await job.resume()
    await job.signal("go", "d")
    result = await job.wait()
    assert (result.output, calls) == (list("abcd"), list("abbc")), result.error


async def test_a_budget_and_a_timeout_bind_a_workflow(fleet):
    @workflow
    async def endless(flow: Flow) -> None:
        while True:
            await flow.call(echo)

    @workflow(timeout=0.1)
    async def patient(flow: Flow) -> None:
        await flow.event("never")

    client = await fleet(tools=[endless, patient])
    result = await (await start(client, "endless", {"budget": {"seconds": 0.3}})).wait()
    assert (result.status, "budget" in result.error) == ("escalated", True)
    assert "timed out after 0.1 s" in (await (await start(client, "patient")).wait()).error


async def _thread(flow):
    await asyncio.to_thread(print)


async def _nothing(flow):
    await asyncio.Event().wait()


async def _exit(flow):
    raise SystemExit(3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda flow: flow.call("ecko"), 'did you mean "echo"'),
        (lambda flow: flow.call(echo, value=object()), "the input of echo is not JSON"),
        (lambda flow: flow.call(echo, valve=1), "valve"),
        (lambda flow: flow.call(3), "takes a tool or its name"),
        (lambda flow: flow.call(echo, retry="often"), "retry"),
        (lambda flow: flow.event("two words"), "name"),
        (_thread, "only what its flow gives it, and a thread"),
        (_nothing, "only what its flow gives it"),
        (_exit, "SystemExit"),
    ],
)
async def test_a_mistake_fails_the_job_and_says_why(run, body, message):
    @workflow
    async def main(flow: Flow) -> None:
        await flow.call(echo)
        await body(flow)

    result = await run(main)
    assert (result.status, message in result.error) == ("failed", True), result.error


async def test_its_arguments_are_checked(run):
    @workflow
    async def main(flow: Flow, count: Annotated[int, Field(gt=0)]) -> None: ...

    assert "count" in (await run(main, count=0)).error
    with pytest.raises(SettingsError, match="must be an `async def`"):
        workflow(lambda flow: None)
    with pytest.raises(SettingsError, match="retry is an option of the tools"):
        workflow(main.function, retry=2)


async def test_a_model_starts_a_workflow_that_calls_an_agent_but_not_its_steps(fleet):
    @tool
    def refund(order: int) -> str:
        return f"refunded {order}"

    @workflow
    async def settle(flow: Flow, order: int) -> list:
        """Settle an order."""
        assert flow.started <= datetime.now(UTC)
        return [await flow.call(refund, order=order), await flow.call("writer", goal="Apologise")]

    plan = [{"id": "s", "action": "settle", "input": {"order": 7}}]
    with ScriptedModel([plan, "Sorry."]) as model:
        agents = {"writer": {"strategy": "direct"}}
        client = await fleet(tools=[settle], models={"default": model.settings}, agents=agents)
        result, _ = await solve(client, "Settle order 7")
    assert result.output == ["refunded 7", "Sorry."]
    assert "settle" in model.requests[0].text and "refund" not in model.requests[0].text
