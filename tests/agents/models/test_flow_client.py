"""What `flow.openai()` passes to a model and back."""

import pytest

from pentabus import Flow, workflow
from pentabus.testing import ScriptedModel, Stream
from tests.agents.models.test_providers import TOOLS, TOTAL, delta, events

HELLO = [{"role": "user", "content": "Hello"}]


@workflow
async def chat(flow: Flow, request: dict) -> dict:
    reply = await flow.openai().chat.completions.create(model="default", **request)
    return (await anext(aiter(reply)) if request.get("stream") else reply).model_dump()


@pytest.fixture
def ask(fleet):
    async def ask(model, options=None, **request):
        client = await fleet([chat], models={"default": model.settings | (options or {})})
        node = {"id": "a", "action": "chat", "input": {"request": {"messages": HELLO} | request}}
        return await (await client.submit({"plan": [node]})).wait(30)

    return ask


@pytest.mark.parametrize(("stream", "field"), [(False, "message"), (True, "delta")])
async def test_each_choice_is_whole_and_has_its_reasoning(ask, stream, field):
    with ScriptedModel([Stream([delta(reasoning_content="So."), "one"]), "two"]) as model:
        result = await ask(model, n=2, stream=stream)
    choices = result.output["choices"]
    said = [(c["index"], c[field]["content"], c[field].get("reasoning_content")) for c in choices]
    assert said == [(0, "one", "So."), (1, "two", None)]
    assert result.output["usage"]["total_tokens"] == result.usage.tokens
    assert not any("n" in request.body for request in model.requests)


async def test_a_call_that_came_as_text_gets_an_id(ask):
    with ScriptedModel([f"<tool_call>{TOTAL}</tool_call>"]) as model:
        result = await ask(model, tools=TOOLS)
    assert result.output["choices"][0]["message"]["tool_calls"][0]["id"]


NAMED, FLAT = (
    {"type": "function", "function": {"name": "total"}},
    {"type": "function", "name": "total"},
)


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        (NAMED, FLAT),
        ("required", "required"),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NAMED]}},
            {"type": "allowed_tools", "mode": "auto", "tools": [FLAT]},
        ),
    ],
)
async def test_the_responses_api_gets_its_own_forms(ask, choice, sent):
    messages = [*HELLO, {"role": "assistant", "content": [{"type": "text", "text": "Hi"}]}, *HELLO]
    with ScriptedModel([events(text="ok")]) as model:
        await ask(model, {"api": "responses"}, messages=messages, tools=TOOLS, tool_choice=choice)
    body = model.requests[0].body
    assert (body["tool_choice"], body["input"][1]["content"]) == (sent, "Hi")
