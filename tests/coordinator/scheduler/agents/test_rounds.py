"""Replans and reworks, with Planners that follow a script in place of a model."""

import sys

import pytest

from pentabus import ToolError
from tests.support.tools import Doors, boom, echo, first, hold, say, statuses

PLANNER = """
from pentabus.shared.messages import Expand
from pentabus.shared.plan import Node

plans, asked = [], []

class Planner:
    def __init__(self, settings):
        pass

    async def handle(self, attempt):
        asked.append(attempt.assignment.node.input)
        return Expand([Node.model_validate(node) for node in plans.pop(0)])
"""


@pytest.fixture
def submit(fleet, tmp_path):
    module = f"planner_{tmp_path.name}"
    (tmp_path / f"{module}.py").write_text(PLANNER)

    async def submit(*plans, tools=(), settings=(), allow=None, **job):
        workers = {"planner": {"handler": f"{module}.Planner"}}
        memory = {"top_k": 0, "learn": False}
        client = await fleet([echo, boom, *tools], workers=workers, memory=memory, **dict(settings))
        script = sys.modules[module]
        script.plans += plans
        return await client.submit(
            {"goal": "reach it", "judge": False, "tools": allow, **job}
        ), script.asked

    return submit


async def test_a_replan_gets_the_error_keeps_finished_nodes_and_drops_unstarted_ones(submit):
    written = [say("a", 1), {"id": "b", "action": "boom", "depends_on": "a"}, say("c", "${{ b }}")]
    job, asked = await submit([say("b", "${{ a }}+")], plan=written)
    result = await job.wait()
    assert asked == [
        {"goal": "reach it", "cause": "failed", "feedback": 'node "b" (boom): it broke'}
    ]
    assert (result.output, result.nodes["a"].attempts) == ("1+", 1)
    assert statuses(result) == {
        "a": "done",
        "b": "failed",
        "c": "skipped",
        "look#1": "done",
        "plan#2": "done",
        "b~2": "done",
    }
    assert [node.id for node in await job.plan()] == ["a", "b"]


async def test_an_id_that_is_used_again_means_the_new_node_also_in_the_saved_plan(submit):
    written = [say("a", 1), {"id": "b", "action": "boom", "depends_on": "a"}]
    job, _ = await submit([say("a", 2), say("c", "${{ a }}")], plan=written)
    assert (await job.wait()).output == 2
    saved = [(node.id, node.input["value"]) for node in await job.plan()]
    assert saved == [("a", 1), ("a_2", 2), ("c", "${{ a_2 }}")]


async def test_replans_are_bounded(submit):
    plans = [[{"id": "a", "action": "boom"}]] * 2
    job, asked = await submit(*plans, settings={"agents": {"default": {"max_replans": 1}}})
    result = await job.wait()
    assert (result.status, len(asked)) == ("escalated", 2)
    assert result.error.endswith('(max_replans): node "a~2" (boom): it broke')


async def test_a_rejected_result_is_reworked_until_max_reworks(submit):
    plans = [say("a", 1)], [say("b", 2)], [say("c", 300)]
    job, asked = await submit(*plans, checks="output > 100", max_reworks=1)
    result = await job.wait()
    assert (result.status, result.output, asked[1]["cause"]) == ("escalated", 2, "rejected")
    assert "output > 100" in asked[1]["feedback"]
    await job.resume()
    assert (await job.wait()).output == 300


async def test_a_rejections_reason_goes_to_the_planner(submit):
    job, asked = await submit([say("a", approval=True)], [say("b", "cheaper")])
    await first(job, "node.waiting")
    await job.reject("a", "too dear", by="ops")
    assert (await job.wait()).output == "cheaper"
    assert asked[1]["feedback"].endswith("rejected by ops: too dear")


async def test_after_a_timeout_a_planners_call_of_that_tool_needs_approval_under_any_name(submit):
    doors = Doors(timeout=0.05)
    again = {"id": "each", "action": "hold", "for_each": ["y"], "input": {"name": "${{ item }}"}}
    written = [{"id": "pay", "action": "hold", "input": {"name": "x"}}]
    job, _ = await submit([again], plan=written, tools=[doors.tool])
    assert (await first(job, "node.waiting")).node == "each[0]"
    assert doors.entered == ["x"]


async def test_a_plan_cannot_widen_the_jobs_allowlist(submit):
    nested = {"id": "a", "plan": [{"id": "b", "action": "boom"}]}
    job, asked = await submit([nested], [say("c")], allow="echo")
    assert "a" not in (await job.wait()).nodes
    assert '"boom" is unknown or not allowed' in asked[1]["feedback"]


async def test_a_job_cannot_widen_the_operators_allowlist(submit):
    written = [{"id": "a", "action": "boom"}]
    job, _ = await submit(plan=written, allow="boom", settings={"toolbox": {"allow": "echo"}})
    assert '"boom" is unknown or not allowed' in (await job.wait()).error


async def test_a_replan_cannot_get_around_an_approval_that_the_written_plan_asks_for(submit):
    doors = Doors()
    job, _ = await submit([hold("sneak")], plan=[hold("pay", approval=True)], tools=[doors.tool])
    await first(job, "node.waiting", "pay")
    await job.reject("pay")
    assert "own plan asks for approval" in (await first(job, "node.waiting", "sneak")).text
    assert doors.entered == []


@pytest.mark.parametrize("nested", [False, True])
async def test_a_replan_does_not_repeat_the_calls_that_a_failed_for_each_had_made(submit, nested):
    sent = []

    async def send(to: str) -> str:
        sent.append(to)
        if sent == ["a", "b"]:
            raise ToolError("busy")
        return to

    call = {"action": "send", "input": {"to": "${{ item }}"}}
    each = {"id": "each", "for_each": [*"abac"], "concurrency": 1}
    each |= {"plan": [{"id": "one", **call}]} if nested else call
    job, _ = await submit([each], plan=[each], tools=[send])
    assert (await job.wait()).output == [*"abac"]
    assert sorted(sent) == [*"aabbc"]


async def test_a_rework_can_replace_an_output_that_a_check_rejected(submit):
    job, _ = await submit(
        [say("b", 200)], plan=[say("a", 1)], output="${{ a }}", checks="output > 100"
    )
    assert (await job.wait()).output == 200


async def test_a_rework_keeps_the_output_when_the_fault_lay_elsewhere(submit):
    written = {"plan": [say("a", 1)], "output": "${{ a }}", "checks": "has(vars.fixed)"}
    job, _ = await submit([say("b", 200, save_as="fixed")], **written)
    result = await job.wait()
    assert (result.status, result.output) == ("done", 1)


async def test_fail_inside_a_nested_plan_fails_a_job_that_has_a_goal(submit):
    job, asked = await submit(
        plan=[{"id": "g", "plan": [{"id": "x", "action": "boom", "on_failure": "fail"}]}]
    )
    assert ((await job.wait()).status, asked) == ("failed", [])


async def test_a_goal_that_is_cancelled_before_its_look_is_resumed(fleet):
    client = await fleet(roles=["planner"])
    job = await client.submit({"goal": "reach it", "archive": False})
    await first(job, "plan.added")
    await job.cancel()
    assert statuses(await job.wait()) == {"look#1": "cancelled", "plan#1": "cancelled"}
    await job.resume()
    assert statuses(await job.status()) == {"look#1": "pending", "plan#1": "pending"}


def paying(who, **more):
    return {"action": "pay", "input": {"who": who, "currency": "${{ vars.currency }}"}, **more}


PAY_EACH = paying("${{ item }}", id="each", for_each=["a", "b", "c"], concurrency=1)
SET_CURRENCY = say("currency", "EUR") | {"save_as": "currency"}


@pytest.fixture
def till():
    """A tool whose first payment to c fails, and the payments that it has made."""
    paid, refused = [], []

    def pay(who: str, currency: str, cents: float = 100) -> str:
        if who == "c" and not refused:
            refused.append(who)
            raise ToolError("the bank is down")
        paid.append(who)
        return f"paid {who}"

    return pay, paid


@pytest.mark.parametrize(
    "again",
    [
        [PAY_EACH],
        [PAY_EACH | {"id": "other", "when": "true"}],
        [paying(who, id=f"pay_{who}") for who in "abc"],
        [
            {"id": who, "action": "pay", "input": {"cents": 100, "currency": "EUR", "who": who}}
            for who in "abc"
        ],
    ],
    ids=["the same", "with a new id and a condition", "unrolled", "with its values written out"],
)
async def test_a_replan_pays_nobody_twice(submit, till, again):
    pay, paid = till
    job, _ = await submit([SET_CURRENCY, PAY_EACH | {"depends_on": "currency"}], again, tools=[pay])
    assert (await job.wait(30)).status == "done"
    assert sorted(paid) == ["a", "b", "c"]


async def test_a_replan_that_changes_something_and_pays_again_needs_approval(submit, till):
    pay, paid = till
    note = {"id": "note", "action": "write_file", "input": {"path": "a.txt", "content": "x"}}
    first_plan = [SET_CURRENCY, PAY_EACH | {"depends_on": "currency"}]
    job, _ = await submit(first_plan, [note, paying("a", id="a", depends_on="note")], tools=[pay])
    waits = await anext(event async for event in job.events() if event.type == "node.waiting")
    assert '"each[0]" has made this same call of pay already' in waits.text
    assert paid == ["a", "b"]


async def test_a_rework_runs_the_tests_again_after_an_edit(submit, tmp_path):
    def run_tests() -> str:
        return (tmp_path / "code.txt").read_text()

    def edit_and_test(text):
        edit = {"id": text, "action": "write_file", "input": {"path": "code.txt", "content": text}}
        return [edit, {"id": f"test_{text}", "action": "run_tests", "depends_on": text}]

    checks = [{"expect": "output == 'green'"}]
    job, _ = await submit(
        edit_and_test("red"), edit_and_test("green"), tools=[run_tests], checks=checks
    )
    assert (await job.wait(30)).output == "green"
