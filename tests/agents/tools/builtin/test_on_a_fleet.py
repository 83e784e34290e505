"""The built-in tools as a person and a scripted model meet them."""

import pytest

from pentabus.agents.models.text import prompt_tokens
from pentabus.agents.tools.builtin.web import fetch
from pentabus.testing import ScriptedModel
from tests.support.site import serving

HARMLESS = [{"id": "sum", "action": "compute", "input": {"expression": "1 + 1"}}]


async def test_a_question_waits_for_its_answer_and_holds_no_worker(fleet):
    client = await fleet(workers={"executor": {"concurrency": 1}})
    question = {"id": "q", "action": "ask_human", "input": {"question": "Tea, ${{ inputs.who }}?"}}
    job = await client.submit({"plan": [question], "inputs": {"who": "Ada"}})
    async for event in job.events():
        if event.type == "node.waiting":
            break
    [waiting] = (await job.status()).waiting
    assert waiting.needs == "answer" and "Tea, Ada?" in waiting.reason
    assert (await (await client.submit({"plan": HARMLESS})).wait(30)).output == 2
    await job.answer("q", "${{ yes }}", by="ada")
    result = await job.wait(30)
    assert (result.output, result.nodes["q"].decided_by) == ("${{ yes }}", "ada")


@pytest.mark.parametrize(
    ("action", "arguments", "reason"),
    [
        (
            "edit_file",
            {"path": "a", "old": "kept", "new": "lost"},
            '"edit_file" is unknown or not allowed',
        ),
        (
            "write_file",
            {"path": "../a", "content": "lost"},
            "outside the workspace; give a path inside",
        ),
        ("http_request", {"url": "http://intranet.test:PORT/"}, '"intranet.test" is a private'),
    ],
)
async def test_a_model_is_refused_and_told_why(
    fleet, tmp_path, monkeypatch, action, arguments, reason
):
    async def resolve(host):
        return ["127.0.0.1"]

    monkeypatch.setattr(fetch, "look_up", resolve)
    (tmp_path / "work").mkdir()
    files = [tmp_path / "a", tmp_path / "work/a"]
    for file in files:
        file.write_text("kept")
    toolbox = {"workspace": "work", "allow": ["compute", "write_file", "http_request"]}
    with serving({}) as site:
        arguments = {k: v.replace("PORT", str(site.server_port)) for k, v in arguments.items()}
        with ScriptedModel(
            [[{"id": "bad", "action": action, "input": arguments}], HARMLESS]
        ) as model:
            client = await fleet(toolbox=toolbox, models={"default": model.settings})
            result = await (await client.submit({"goal": "Try it", "judge": False})).wait(60)
    first, second = model.requests
    assert reason in second.last and reason not in first.text
    assert (result.status, result.output) == ("done", 2)
    assert not site.requests and [file.read_text() for file in files] == ["kept", "kept"]


async def test_every_built_in_together_leaves_most_of_a_small_window_free(fleet):
    with ScriptedModel([HARMLESS]) as model:
        toolbox = {"search": {"url": "http://search.test"}}
        small = {"context_tokens": 8192, "native_tools": False}
        client = await fleet(toolbox=toolbox, models={"default": model.settings | small})
        named = list(await client.tools())
        await (await client.submit({"goal": "Add", "judge": False, "tools": named})).wait(60)
    [request] = model.requests
    left_out = {name for name in named if f"- {name}(" not in request.text}
    assert left_out == {
        "send_message", "receive_message",
        "get_variable", "set_variable", "add_to_variable", "compare_and_set",
        "write_file",  # which is a move of its own
    }  # fmt: skip
    assert prompt_tokens(request.messages) < 8192 * 0.4
