"""A replay knows each step by all that it was given, and changes of the code can be guarded."""

import asyncio
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field

from pentabus import CallFailed, Flow, tool, workflow
from pentabus.agents.roles import build_worker
from pentabus.agents.workflows.instance import Instance
from pentabus.fleet import working
from pentabus.shared.limits import Limits
from pentabus.shared.messages import ROLES
from pentabus.shared.plan import Node
from pentabus.shared.plans.workflows import FlowState, StepResult
from pentabus.shared.records import NodeDef
from tests.agents.workflows.starting import eventually, executor, start
from tests.support.tools import echo, first

pytestmark = pytest.mark.usefixtures("forgetful")


def rate(currency, client=None):
    return {"JPY": 145, "USD": 1}[currency]


def by_closure(currency):
    return lambda: rate(currency)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((rate, "JPY"), (rate, "USD")),
        ((partial(rate, currency="JPY"),), (partial(rate, currency="USD"),)),
        ((lambda: rate("JPY"),), (lambda: rate("USD"),)),
        ((by_closure("JPY"),), (by_closure("USD"),)),
        (("jpy".upper,), ("usd".upper,)),
    ],
)
async def test_a_once_with_other_arguments_escalates(fleet, old, new):
    call = [old]

    @workflow
    async def main(flow: Flow) -> list:
        return [await flow.once(*call[0]), await flow.event("go")]

    job = await start(await fleet(tools=[main]), "main")
    await first(job, "node.waiting")
    call[0] = new
    await job.signal("go", 1)
    assert "with other arguments" in (result := await job.wait()).error
    assert result.status == "escalated" and "JPY" not in str(result.nodes["w.step1"].input)
    call[0] = old
    await job.resume()
    assert (await job.wait()).output == [old[0](*old[1:]), 1]


class Order(BaseModel):
    id: str = Field(default_factory=lambda: uuid4().hex)


async def test_what_differs_between_runs_of_the_same_code_does_not_escalate(run):
    @workflow
    async def main(flow: Flow, order: Order) -> list:
        tries, log = 0, []

        def count():
            nonlocal tries
            log.append(tries := tries + 1)

        for _ in range(2):
            await flow.once(count)
        await flow.once(rate, "JPY", client=object())
        return [await flow.call(echo, value=order.id), await flow.call(echo, value=order.id)]

    result = await run(main, order={})
    assert result.output == [result.nodes["w"].input["order"]["id"]] * 2, result.error


async def test_once_keeps_types_hides_secrets_and_runs_on_the_workers_loop(fleet):
    loop, key = asyncio.get_running_loop(), "sk-0123456789"

    async def price() -> tuple[Decimal, datetime]:
        assert asyncio.get_running_loop() is loop
        return Decimal("1.10"), datetime(2027, 1, 1, tzinfo=UTC)

    @workflow
    async def main(flow: Flow) -> list:
        with pytest.raises(CallFailed, match=r"\[secret\]"):
            await flow.once(int, key)
        flow.publish("key", key)
        return [await flow.once(price) == await price_again(), await flow.once(str, key), key]

    async def price_again():
        return Decimal("1.10"), datetime(2027, 1, 1, tzinfo=UTC)

    models = {"default": {"name": "m", "base_url": "http://127.0.0.1:9/v1", "api_key": key}}
    result = await (await start(await fleet(tools=[main], models=models), "main")).wait()
    assert result.output == [True, "[secret]", "[secret]"] and key not in result.model_dump_json()


async def test_patched_is_false_only_for_runs_that_had_passed_the_place(fleet):
    changed = []

    @workflow
    async def main(flow: Flow) -> list:
        await flow.event("first")
        way = await flow.call(echo, value="new" if changed and flow.patched("way") else "old")
        await flow.event("second")
        return [way, flow.patched("way")]

    client = await fleet(tools=[main])
    past, before = await start(client, "main"), await start(client, "main")
    await past.signal("first")
    await first(past, "node.waiting", "w.step3")
    await first(before, "node.waiting")
    changed.append(True)
    await before.signal("first")
    for job in (past, before):
        await job.signal("second")
    assert [(await job.wait()).output for job in (past, before)] == [["old", False], ["new", True]]


async def test_in_a_rolling_deploy_an_old_executor_hands_on_what_it_cannot_run(fleet):
    @tool(name="ship")
    async def old_ship(item: int) -> int:
        return item

    @tool(name="ship")
    async def ship(item: int, fast: bool = False) -> int:
        return item

    @workflow(name="main")
    async def old(flow: Flow) -> list:
        return [await flow.event("never")]

    @workflow(name="main")
    async def new(flow: Flow) -> list:
        await flow.event("go")
        calls = [
            (await flow.call(ship, item=n, fast=True), await flow.call(echo, value=n))
            for n in range(4)
        ]
        with pytest.raises(CallFailed, match="unknown"):
            await flow.call("nowhere")
        return [await flow.once(len, calls) for _ in range(3)]

    client = await fleet(tools=[new])
    job = await start(client, "main")
    await first(job, "node.waiting")
    async with executor(client, old, old_ship):
        await job.signal("go")
        assert (result := await job.wait()).output == [4, 4, 4], result.error


async def test_an_old_executor_that_drains_leaves_its_successors_tools_published(fleet):
    client = await fleet(roles=["memory"])
    async with working(old := build_worker(client.settings, ["executor"])), executor(client, echo):
        old.drain()

        async def has_left():
            return old.name not in {worker.name for worker in await client.workers()}

        await eventually(has_left)
        assert "echo" in await client.tools()


def test_what_0_2_0_recorded_still_replays():
    """It recorded less of a `once` and of a timeout, a set in any order, and dropped at once."""

    @workflow
    async def main(flow: Flow) -> list:
        paid = await flow.once(rate, "JPY")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(5):
                await flow.call(echo, value={"a", "b", "c"})
        return [paid, await flow.event("go")]

    calls = [
        (0, "flow.once", {"function": "rate"}),
        (1, "flow.sleep", {"seconds": 5.0}),
        (1, "echo", {"value": ["b", "c", "a"]}),
        (2, "flow.event", {"name": "go", "timeout": None}),
    ]
    recorded = [
        NodeDef("", Node(id=f"step{number}", action=action, input=given), number, round=position)
        for number, (position, action, given) in enumerate(calls, 1)
    ]
    news = [StepResult(f"step{n}", 9, output) for n, output in [(1, "145"), (2, "null"), (4, "7")]]
    state = FlowState(9, "seed", made=4, heard=3, told=2, token="1")
    turn = Instance("j", main, {}, state, {}, Limits()).turn(state, recorded, news)
    assert turn.ending.text == "[145,7]"


@pytest.mark.parametrize("roles", [["memory"], ROLES])
async def test_the_processes_of_a_service_hand_on_to_one_another(fleet, roles):
    @tool(name="ship")
    def old_ship(item: int) -> int:
        return item

    @tool
    def ship(item: int, fast: bool = False) -> int:
        return item

    @tool
    def label() -> str:
        return "new"

    @workflow(name="main")
    async def old(flow: Flow) -> None:
        await flow.event("go")
        await flow.call(old_ship, item=1)

    @workflow(name="main")
    async def new(flow: Flow) -> list:
        await flow.event("go")
        shipped = await flow.call(ship, item=1, fast=True)
        await flow.event("again")
        with pytest.raises(CallFailed, match="unknown"):
            await flow.call("nowhere")
        return [shipped, await flow.call(label), await flow.call(ship, item=2, fast=True)]

    def process(main):
        private = "tools" if roles is ROLES else "everything"
        return build_worker(
            client.settings, ["executor"], tools=[main], private=private, service="s"
        )

    client, plan = await fleet(roles=roles), [{"id": "w", "action": "main"}]
    async with working(first_old := process(old)):
        job = await client.submit({"plan": plan}, private=first_old.private)
        await first(job, "node.waiting")
    async with working(process(new)):
        await job.signal("go")
        await first(job, "node.waiting", "w.step3")
    async with working(process(old)), working(process(new)), working(process(old)):
        await job.signal("again")
        assert (result := await job.wait(20)).output == [1, "new", 2], result.error
