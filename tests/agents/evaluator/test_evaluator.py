import subprocess
import sys

import pytest

from pentabus.testing import ScriptedModel


def computing(expression, id="sum"):
    return {"id": id, "action": "compute", "input": {"expression": expression}}


async def outcome(client, **job):
    return await (await client.submit({"plan": [computing("2 + 3")], **job})).wait(30)


async def test_checks_see_the_output_inputs_variables_job_and_nodes(fleet):
    checks = [
        "output == 5 && sum == 5",
        "inputs.least < vars.total && job.id == 'j'",
        {
            "action": "compute",
            "input": {"expression": "${{ output }} * 2"},
            "expect": "output == 10",
        },
    ]
    plan = [computing("2 + 3") | {"save_as": "total"}]
    job = {"id": "j", "plan": plan, "inputs": {"least": 1}, "output_schema": {"type": "integer"}}
    result = await outcome(await fleet(), checks=checks, **job)
    assert (result.status, result.output) == ("done", 5)


async def test_every_failed_check_is_named_with_what_it_saw(fleet):
    checks = [
        "output > 100",
        "output < 100",
        "output + 1",
        "output.rows > 0",
        {"action": "compute", "input": {"expression": "7"}, "expect": "output == 0"},
        {"action": "read_file", "input": {"path": "absent.txt"}},
    ]
    result = await outcome(await fleet(), checks=checks, output_schema={"type": "string"})
    assert result.status != "done"
    for words in (
        "5 is not of type 'string'",
        "`output > 100` failed; output was 5",
        "`output + 1` gave a number, not true or false",
        "`output.rows > 0` could not be evaluated",
        "failed; output was 7",
        'there is no "absent.txt"',
    ):
        assert words in result.error
    assert "output < 100" not in result.error


async def test_a_schema_cannot_fetch_a_reference(fleet, tmp_path):
    (tmp_path / "any.json").write_text("{}")
    result = await outcome(await fleet(), output_schema={"$ref": (tmp_path / "any.json").as_uri()})
    assert "which is not inside it" in result.error


async def test_a_failed_check_goes_to_the_planner_and_the_judge_comes_last(fleet):
    with ScriptedModel([[computing("200", "more")], "Yes."]) as model:
        client = await fleet(models={"default": model.settings})
        result = await outcome(
            client, goal="Find a big number", checks=["output > 100"], judge=True
        )
    assert (result.status, result.output) == ("done", 200)
    assert "`output > 100` failed; output was 5" in model.requests[0].last
    assert "Goal:\nFind a big number" in model.requests[1].last
    assert 'compute {"expression":"200"} gave 200' in model.requests[1].last


async def test_rejections_are_reworked_and_then_escalated(fleet):
    no = {"verdict": "reject", "reason": "too small"}
    with ScriptedModel([no, [computing("6", "more")], no]) as model:
        client = await fleet(models={"default": model.settings})
        result = await outcome(client, goal="Find a big number", max_reworks=1, judge=True)
    assert result.status == "escalated"
    assert "too small" in result.error
    assert "too small" in model.requests[1].last


@pytest.mark.parametrize(("last", "accepted"), [({"accept": True}, True), ("Hmm", False)])
async def test_an_unreadable_verdict_is_asked_for_again(fleet, last, accepted):
    with ScriptedModel(["Hmm", "Hmm", last]) as model:
        client = await fleet(models={"default": model.settings})
        result = await outcome(client, goal="Add", judge=True)
    assert (result.status == "done") is accepted


async def test_no_model_judges_unless_the_job_asks_for_it(fleet):
    with ScriptedModel() as model:
        client = await fleet(models={"default": model.settings})
        assert (await outcome(client, goal="Add")).output == 5


async def test_the_judge_sees_the_instructions_and_the_conversation(fleet):
    agents = {"default": {"instructions": "Ask before you cancel."}}
    with ScriptedModel(["Which order?", "Shall I cancel it?", {"verdict": "accept"}]) as model:
        client = await fleet(models={"default": model.settings}, agents=agents)
        for goal, judge in (("Cancel my order", False), ("Order 7", True)):
            job = await client.submit({"goal": goal, "judge": judge, "conversation": "c"})
            assert (await job.wait(30)).status == "done"
    for words in ("Ask before you cancel.", "User: Cancel my order\nAgent: Which order?"):
        assert words in model.requests[2].last


def test_checks_alone_load_no_model_code():
    code = (
        "import sys, pentabus.agents.evaluator, pentabus.agents.tools.builtin.ask;"
        "print([m for m in sys.modules if m == 'openai' or m.endswith('models.client')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
