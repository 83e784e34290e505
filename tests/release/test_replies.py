"""A scripted model that was written for the release keeps working."""

import json

import pytest

from pentabus.testing import ScriptedModel

WRITE = {"id": "save", "action": "write_file", "input": {"path": "note.txt", "content": "hi"}}


@pytest.fixture
def run(fleet):
    async def run(goal, reply):
        with ScriptedModel([reply]) as model:
            client = await fleet(models={"default": model.settings})
            return await (await client.submit({"goal": goal, "judge": False})).wait(30)

    return run


async def test_a_bare_reply_stands_beside_a_table_that_the_goal_does_not_name(run, tmp_path):
    (tmp_path / "orders.csv").write_text("order,day\n" + "1,Monday\n" * 100)
    result = await run("How many orders can ship in a day?", {"reply": "Up to ten."})
    assert (result.status, result.output) == ("done", "Up to ten.")


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```"])
async def test_a_plan_that_writes_a_file_is_not_taken_for_the_file(run, tmp_path, form):
    result = await run("Create note.txt that says hi", form.format(json.dumps({"nodes": [WRITE]})))
    assert result.output == {"path": "note.txt", "bytes": 2}
    assert (tmp_path / "note.txt").read_text() == "hi"
