import asyncio
import threading

import pytest

from pentabus.agents.tools.toolbox import Context, tool
from tests.support.maths import FUNCTIONS, gold_plan, nestful


def maths(name, function):
    def call(arg_0, arg_1=None):
        return {"result": function(arg_0) if arg_1 is None else function(arg_0, arg_1)}

    return tool(call, name=name, read_only=True)


async def run(client, plan, **job):
    return await (await client.submit({"plan": plan, **job})).wait(30)


async def until(job, kind):
    async for event in job.events():
        if event.type == kind:
            return event
    raise AssertionError(f"the job ended without {kind}")


async def test_every_nestful_gold_plan_reaches_its_answer(fleet, shared_data):
    client = await fleet(tools=[maths(*entry) for entry in FUNCTIONS.items()])
    cases = nestful(shared_data)
    results = await asyncio.gather(*(run(client, gold_plan(case)) for case in cases))
    assert len(results) == 60
    assert [result.output for result in results] == [
        {"result": pytest.approx(case["gold_answer"], rel=1e-9)} for case in cases
    ]


async def test_the_built_in_tools_make_a_report(fleet, tmp_path):
    (tmp_path / "w").mkdir()
    (tmp_path / "w/a.csv").write_text("n\n1\n2\n")
    (tmp_path / "w/b.csv").write_text("n\n10\n")
    total = {"expression": "sum(all.map(s, s.columns.n.max))", "values": {"all": "${{ stats }}"}}
    text = {"text": "合计 {{ n }}", "values": {"n": "${{ total }}"}}
    plan = [
        {"id": "found", "action": "ls", "input": {"pattern": "*.csv"}},
        {
            "id": "stats",
            "action": "csv_stats",
            "for_each": "${{ found.files }}",
            "input": {"path": "${{ item }}"},
        },
        {"id": "total", "action": "compute", "input": total},
        {"id": "text", "action": "template", "input": text, "when": "total > 5"},
        {"id": "save", "action": "write_file", "input": {"path": "r.md", "content": "${{ text }}"}},
    ]
    result = await run(await fleet(), plan, workspace="w", output="${{ total }}")
    assert (result.status, result.output) == ("done", 12)
    assert (tmp_path / "w/r.md").read_text() == "合计 12"


@pytest.mark.parametrize("threaded", [True, False])
async def test_the_context_works_in_both_kinds_of_tool(fleet, threaded):
    def visit(ctx: Context):
        ctx.progress("visiting")
        ctx.details({"hidden": True})
        ctx.vars.incr("visits", scope="fleet")
        first = ctx.vars.compare_and_set("first", None, ctx.idempotency_key)
        return [first, ctx.vars.get("first") == ctx.idempotency_key, ctx.inputs["name"]]

    async def visit_async(ctx: Context):
        return visit(ctx)

    client = await fleet(tools=[tool(name="visit")(visit if threaded else visit_async)])
    plan = [{"id": "v", "action": "visit", "for_each": list(range(50))}]
    job = await client.submit({"plan": plan, "inputs": {"name": "Ada"}})
    result = await job.wait(30)
    assert sorted(result.output) == [[False, False, "Ada"]] * 49 + [[True, True, "Ada"]]
    assert (await client.variables())["visits"] == 50
    assert result.nodes["v[0]"].details == {"hidden": True}
    assert (await until(job, "node.progress")).text == "visiting"


async def test_a_tool_never_runs_more_often_at_once_than_its_cap(fleet):
    running, peaks = set(), []

    @tool(concurrency=3)
    async def capped(n: int):
        running.add(n)
        peaks.append(len(running))
        await asyncio.sleep(0.005)
        running.remove(n)

    node = {
        "id": "c",
        "action": "capped",
        "for_each": list(range(60)),
        "input": {"n": "${{ item }}"},
    }
    assert (await run(await fleet(tools=[capped]), [node])).status == "done"
    assert len(peaks) == 60 and max(peaks) <= 3


async def test_a_call_runs_only_once_it_is_approved(fleet):
    paid = []

    @tool(locks="till")
    def refund(eur: int, ctx: Context):
        paid.append(eur)
        return ctx.fencing

    client = await fleet(tools=[refund], toolbox={"approvals": {"refund": "eur > 100"}})
    job = await client.submit({"plan": [{"id": "r", "action": "refund", "input": {"eur": 150}}]})
    await until(job, "job.waiting")
    assert paid == []
    await job.approve("r")
    assert (await job.wait(30)).output > 0
    assert paid == [150]


async def test_a_thread_that_timed_out_keeps_its_lock_until_it_returns(fleet):
    release, order = threading.Event(), []

    @tool(locks="door", timeout=0.05)
    def stuck():
        release.wait(30)
        order.append("stuck")

    @tool(locks="door")
    async def follow():
        order.append("follow")

    client = await fleet(tools=[stuck, follow])
    first = await client.submit({"plan": [{"id": "s", "action": "stuck"}]})
    assert "timed out" in (await until(first, "node.failed")).text
    second = await client.submit({"plan": [{"id": "f", "action": "follow"}]})
    await until(second, "node.waiting")
    await run(client, [{"id": "pass_time", "action": "ls"}])
    release.set()
    await second.wait(30)
    assert order == ["stuck", "follow"]


async def test_a_header_that_is_marked_public_is_left_in_outputs(fleet):
    host = {"headers": {"X-Tenant": "production", "X-Key": "0123456789"}, "public": "X-Tenant"}
    client = await fleet(toolbox={"hosts": {"crm.internal": host}})
    plan = [{"id": "a", "action": "template", "input": {"text": "production 0123456789"}}]
    assert (await (await client.submit(plan)).wait()).output == "production [secret]"
