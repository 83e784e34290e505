"""Written plans, run by a Coordinator and a worker on a real Redis."""

import asyncio
import json

import pytest

from pentabus import InputError
from tests.support.tools import boom, echo, first, say, statuses


@pytest.fixture
def run(fleet):
    async def run(*plan, tools=(), **job):
        client = await fleet([echo, boom, *tools])
        return await (await client.submit({"plan": list(plan), **job})).wait()

    return run


@pytest.mark.parametrize(
    "value", [[], {}, None, 9223372036854775807, "中文", "${{ x }}", "y" * 99_999]
)
async def test_values_cross_the_bus_untouched(run, value):
    result = await run(say("a", "${{ inputs.v }}"), say("b", "${{ a }}"), inputs={"v": value})
    assert (result.status, result.output) == ("done", value)


async def test_nodes_may_be_listed_in_any_order(run):
    result = await run(
        say("c", "${{ b }}!"), say("b", "${{ a[1] }}?"), say("a", [0, 7]), output="${{ c }}"
    )
    assert result.output == "7?!"
    assert result.nodes["b"].input == {"value": "7?"}


async def test_a_node_does_not_wait_for_the_rest_of_its_layer(run):
    passed = asyncio.Event()

    async def slow() -> None:
        await passed.wait()

    async def follower() -> None:
        passed.set()

    result = await run(
        say("a"),
        {"id": "b", "action": "slow"},
        {"id": "c", "action": "follower", "depends_on": "a"},
        tools=[slow, follower],
    )
    assert result.nodes["c"].started_at < result.nodes["b"].ended_at


async def test_a_false_condition_skips_only_those_who_refer_to_the_node(run):
    result = await run(
        say("a", 1),
        say("b", when="a > 5"),
        say("refers", "${{ b }}"),
        say("follows", "ran", depends_on=["b", "refers"]),
    )
    assert statuses(result) == {"a": "done", "b": "skipped", "refers": "skipped", "follows": "done"}
    assert result.output == "ran"


async def test_a_failure_skips_its_dependants_and_spares_other_branches(run):
    result = await run(
        {"id": "a", "action": "boom"}, say("b", depends_on="a"), say("c", depends_on="b"), say("d")
    )
    assert statuses(result) == {"a": "failed", "b": "skipped", "c": "skipped", "d": "done"}
    assert (result.status, result.error) == ("failed", 'node "a" (boom): it broke')


async def test_a_job_can_continue_past_a_failure(run):
    result = await run(
        {"id": "a", "action": "boom", "on_failure": "continue"}, say("b", 2, depends_on="a")
    )
    assert (result.status, result.output) == ("done", 2)


async def test_for_each_keeps_order_and_leaves_null_for_what_has_no_output(run):
    each = {
        "id": "each",
        "action": "boom",
        "for_each": "${{ inputs.items }}",
        "input": {"unless": "${{ item }}"},
        "when": "index != 3",
        "on_failure": "continue",
    }
    result = await run(each, inputs={"items": [True, False, True, True]})
    assert result.output == ["fine", None, "fine", None]


async def test_for_each_over_nothing_gives_an_empty_list(run):
    assert (await run(say("a", []), say("b", "${{ item }}", for_each="${{ a }}"))).output == []


async def test_a_nested_plan_sees_its_item_and_outer_nodes(run):
    inner = [
        say("cells", "${{ index }}${{ item }}${{ mark }}", for_each="${{ item }}"),
        say("row", {"n": "${{ index }}", "cells": "${{ cells }}"}),
    ]
    result = await run(
        {"id": "rows", "for_each": [["a", "b"], ["c"]], "plan": inner},
        say("mark", "!"),
        output="${{ rows }}",
    )
    assert result.output == [{"n": 0, "cells": ["0a!", "1b!"]}, {"n": 1, "cells": ["0c!"]}]
    assert result.nodes["rows[1].cells[0]"].output == "0c!"


async def test_concurrency_caps_the_children(run):
    inside, seen = set(), []

    async def visit(n: int) -> None:
        inside.add(n)
        seen.append(len(inside))
        await asyncio.sleep(0.01)
        inside.remove(n)

    each = {"id": "e", "action": "visit", "for_each": [*range(20)], "input": {"n": "${{ item }}"}}
    await run(each | {"concurrency": 3}, tools=[visit])
    assert (len(seen), max(seen)) == (20, 3)


async def test_a_reader_of_a_variable_waits_for_the_node_that_saves_it(run):
    result = await run(
        say("b", "${{ vars.n }}/${{ vars.fleet.m }}"),
        say("a", 1, save_as="n"),
        say("c", 2, save_as="fleet.m"),
    )
    assert result.nodes["b"].output == "1/2"


async def test_retry_gives_extra_attempts_and_then_the_last_error(run):
    result = await run({"id": "a", "action": "boom", "retry": 2})
    assert (result.nodes["a"].attempts, result.nodes["a"].error) == (3, "it broke")


async def test_a_failed_check_fails_a_job_that_has_no_goal(run):
    result = await run(say("a", 3), checks=["output > 100"])
    assert result.status == "failed"
    assert "output > 100" in result.error


async def test_a_check_can_call_a_tool_with_the_output(run):
    check = {"action": "echo", "input": {"value": "${{ output }}"}, "expect": "output == [3]"}
    assert (await run(say("a", 3), output=["${{ a }}"], checks=[check])).status == "done"


async def test_the_same_id_is_the_same_job_even_after_it_has_left_memory(fleet):
    client = await fleet([echo])
    original = await client.submit({"id": "once", "plan": [say("a", 1)]})
    first = await original.wait()
    await original.archived()
    second = await client.submit({"id": "once", "plan": [say("a", 1)]})
    await client.set_variable("after_it", 1)
    assert await second.wait() == first


async def test_a_refused_job_leaves_its_id_free(fleet):
    client = await fleet([echo])
    refused = await (
        await client.submit({"id": "j", "plan": [{"id": "a", "action": "ecoh"}]})
    ).wait()
    assert (refused.exit_code, refused.nodes) == (2, {})
    assert 'did you mean "echo"' in refused.error
    assert (await (await client.submit({"id": "j", "plan": [say("a", 1)]})).wait()).output == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (("job", '{"goal": '), "broken JSON at line 1"),
        (("job", b"\xff\x00\xfe"), "not UTF-8"),
        (("job", "42"), "must be an object"),
        (("job", '{"goal": "\\ud800"}'), "not valid JSON"),
        (("jbo", "{}"), "needs one of the fields"),
        (("resume", "j", "budget", "[1]"), "budget must be an object"),
    ],
)
async def test_rubbish_in_the_inbox_fails_that_entry_and_nothing_else(fleet, fields, cause):
    client = await fleet([echo])
    entry = await client.redis.call("XADD", client.redis.keys.inbox, "*", *fields)
    good = await client.submit({"plan": [say("a", 1)]})
    assert cause in (await client.job(entry.decode()).wait()).error
    assert (await good.wait()).output == 1


async def test_any_redis_client_can_follow_a_job(fleet):
    client = await fleet([echo])
    redis, prefix = client.redis, client.redis.keys.prefix
    await redis.call(
        "XADD",
        prefix + "inbox",
        "*",
        "job",
        "id: j1\nplan: [{id: a, action: echo, input: {value: []}}]",
    )
    await client.job("j1").wait()
    events = [
        fields for _, fields in await redis.call("XRANGE", prefix + "job:j1:events", "-", "+")
    ]
    assert [event[b"type"] for event in events][
        :5
    ] == b"job.submitted plan.added node.started node.done job.done".split()
    assert json.loads(events[3][b"data"])["size"] == 2
    result = json.loads(await redis.call("GET", prefix + "job:j1:result"))
    assert (result["status"], result["output"], "nodes" in result) == ("done", [], False)


async def test_a_reader_resumes_after_the_last_event_it_saw(fleet):
    job = await (await fleet([echo])).submit({"plan": [say("a"), say("b")]})
    events = [event async for event in job.events()]
    assert events[-1].type == "job.done"
    assert [event async for event in job.events(after=events[2].id)] == events[3:]


async def test_a_job_says_which_worker_it_lacks_and_goes_on_when_one_comes(fleet):
    client = await fleet([echo], roles=["executor"], redis={"lease_seconds": 1})
    job = await client.submit({"plan": [say("a", 1)], "checks": "output == 1"})
    stalled = await first(job, "job.stalled")
    assert "pentabus worker --role evaluator" in stalled.text
    assert (await job.status()).note == stalled.text
    await fleet(roles=["evaluator"])
    assert (await job.wait()).status == "done"


async def test_a_job_that_comes_before_any_tools_waits_for_them(fleet):
    client = await fleet(roles=["memory"])
    good, bad = [
        await client.submit({"plan": [{"id": "a", "action": name}]}) for name in ("echo", "ehco")
    ]
    await first(bad, "job.stalled")
    await fleet([echo], roles=["executor"])
    assert ((await good.wait()).exit_code, (await bad.wait()).exit_code) == (0, 2)


async def test_a_job_that_waited_for_tools_is_told_that_its_agent_lacks_one(fleet):
    agents = {"default": {"tools": ["say"]}}
    client = await fleet(roles=["memory"], agents=agents)
    job = await client.submit({"plan": [{"id": "a", "action": "echo"}]})
    await first(job, "job.stalled")
    await fleet([echo, say], roles=["executor"], agents=agents)
    assert (await job.wait()).error.endswith("add it to agents.default.tools in the settings")


async def test_an_unknown_job_is_an_error_and_no_endless_wait(fleet):
    with pytest.raises(InputError, match='no job "nobody"'):
        await (await fleet()).job("nobody").wait()


async def test_a_bad_event_id_is_refused(fleet):
    job = await (await fleet([echo])).submit([say("a")])
    with pytest.raises(InputError, match="not the id of an event"):
        await anext(job.events(after="zz"))


async def test_a_check_sees_a_skipped_node_as_null(run):
    assert (await run(say("a", when=False), checks="a == null")).status == "done"
