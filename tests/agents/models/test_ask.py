import threading

import pytest

from pentabus.testing import ScriptedModel, Stream

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture
def ask(fleet):
    async def ask(scripted, sections=None, **arguments):
        models = {"default": scripted.settings, "other": scripted.settings | {"name": "second"}}
        client = await fleet(models=models, **(sections or {}))
        node = {"id": "a", "action": "ask", "input": {"prompt": "Well?", **arguments}}
        return await client.submit({"plan": [node]})

    return ask


async def test_text_streams_and_a_retry_replaces_it(ask):
    seen = threading.Event()
    with ScriptedModel([Stream(["Wrong", seen], end="cut"), Stream(["Right ", "答案"])]) as model:
        job = await ask(model)
        text = ""
        async for event in job.events():
            if event.type == "text.delta":
                assert (event.node, event.attempt) == ("a", 1)
                text = "" if event.data == {"restart": True} else text + event.text
                seen.set()
    assert (await job.status()).output == text == "Right 答案"
    assert model.requests[0].body["temperature"] == 0.7


async def test_it_outlasts_the_default_tool_timeout(ask):
    late = threading.Event()

    def slowly(_):
        threading.Timer(0.3, late.set).start()
        return Stream([late, "at last"])

    with ScriptedModel([slowly]) as model:
        job = await ask(model, {"toolbox": {"timeout_seconds": 0.1}})
        assert (await job.wait(30)).output == "at last"


async def test_a_value_is_repaired_until_it_fits(ask):
    with ScriptedModel([{"n": "three"}, 'Sorry: {"n": 3}']) as model:
        job = await ask(model, schema=COUNT, model="other", max_tokens=50)
        assert (await job.wait(30)).output == {"n": 3}
    assert "at $.n: 'three' is not of type 'integer'" in model.requests[1].last
    body = model.requests[0].body
    assert (body["model"], body["max_tokens"]) == ("second", 50)


@pytest.mark.parametrize(
    ("arguments", "replies", "expected"),
    [
        ({"schema": {"enum": ["spam", "ham"]}}, ["spam\n"], "spam"),
        ({"schema": {"type": "array"}}, [[]], []),
        ({"max_tokens": 2}, [Stream(["Once upon"], end="length")], "Once upon"),
    ],
)
async def test_answers(ask, arguments, replies, expected):
    with ScriptedModel(replies) as model:
        assert (await (await ask(model, **arguments)).wait(30)).output == expected


async def test_text_that_was_cut_says_so(ask):
    with ScriptedModel([Stream(["Once upon"], end="length")]) as model:
        assert "cut off at 8,192 tokens" in (await (await ask(model)).wait(30)).output


@pytest.mark.parametrize(
    ("arguments", "replies", "words"),
    [
        ({"schema": COUNT}, ["none"] * 3, "no valid answer in 3 tries"),
        ({"schema": {"type": "whole"}}, [], "not a JSON Schema"),
        ({"model": "otter"}, [], 'did you mean "other"'),
        ({}, [""], "gave no text"),
    ],
)
async def test_failures_name_their_cause(ask, arguments, replies, words):
    with ScriptedModel(replies) as model:
        assert words in (await (await ask(model, **arguments)).wait(30)).error
