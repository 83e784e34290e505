"""What a server needs in order to cache, and what workers learn from its refusals and share."""

from dataclasses import replace

import pytest

from pentabus.agents.models.client import complete
from pentabus.shared.errors import ModelError
from pentabus.testing import Calls, HttpError, ScriptedModel, Stream
from tests.agents.models.ledger import Ledger, configured, say
from tests.agents.models.test_limits import caps, counted
from tests.agents.models.test_providers import OBJECT, WITH_TOOLS, delta, events, run  # noqa: F401

TOTAL = Calls(("total", {"numbers": [2, 3]}))
FUSSY = [
    HttpError(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
    HttpError(400, "Unsupported value: 'temperature' does not support 0.3 with this model."),
    HttpError(404, "This is not a chat model and thus not supported in the v1/chat/completions"),
]


async def test_a_new_worker_starts_with_what_another_has_learnt(fleet):
    plan = [{"id": "a", "action": "ask", "input": {"prompt": "Well?"}}]
    with ScriptedModel([*FUSSY, events(text="one")]) as model:
        client = await fleet(models={"default": model.settings})
        assert (await (await client.submit({"plan": plan})).wait(30)).output == "one"
        [key] = await client.redis.call("KEYS", client.redis.keys.lessons("*"))
        assert 0 < await client.redis.call("TTL", key) <= 3600
        other = Ledger()
        other.lessons = {key.decode().rpartition(":")[2]: await client.redis.call("GET", key)}
        model._replies += [events(text="two"), "three"]
        assert await say(configured(model), other) == "two"
        assert await say(configured(model, options={"seed": 1}), other) == "three"
    assert ["temperature" in request.body for request in model.requests[3:]] == [False, False, True]


async def test_a_lesson_about_one_request_is_not_shared():
    refusal, ledger = HttpError(400, "Invalid schema for response_format"), Ledger()
    with ScriptedModel([refusal, "{}"]) as model:
        await say(configured(model), ledger, OBJECT)
    assert ledger.lessons == {}


@pytest.mark.parametrize(
    ("version", "path"),
    [("2024-10-21", "/v1/responses"), ("2025-04-01", "/responses?api-version=2025-04-01")],
)
async def test_azure_is_asked_again_over_the_responses_api(version, path):
    refusal = HttpError(400, "The chatCompletion operation does not work with the specified model")
    with ScriptedModel([refusal, events(text="ok")]) as model:
        url = model.base_url.replace("/v1", f"/openai/deployments/mine?api-version={version}")
        assert await say(configured(model, base_url=url)) == "ok"
    assert (model.requests[1].path, model.requests[1].body["model"]) == (f"/openai{path}", "mine")


@pytest.mark.parametrize(
    "refusal",
    [
        "This model's maximum context length is 4096 tokens and your request has 9 input tokens",
        "the model is loaded with context length of only 4096 tokens, which is not enough",
        "request (9000 tokens) exceeds the available context size (4096 tokens)",
        "The input (9000 tokens) is longer than the model's context length (4096 tokens).",
        "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 9 `inputs` tokens",
        "prompt is too long: 9000 tokens > 4096 maximum",
        "Range of input length should be [1, 4096]",
    ],
)
async def test_a_size_that_a_refusal_names_is_kept_to(refusal):
    with ScriptedModel([HttpError(400, refusal), "one", "two"]) as model:
        settings = configured(model)
        assert [await say(settings), await say(settings)] == ["one", "two"]
        with pytest.raises(ModelError, match="context of 4,096"):
            await say(settings, prompt="word " * 5000)
    assert caps(model) == [8192, 1024, 1024]


async def test_a_cap_that_overflowed_is_not_tried_again_by_any_worker():
    ledger = Ledger()
    with ScriptedModel([HttpError(400, "context_length_exceeded"), "one", "two"]) as model:
        assert [await say(configured(model), ledger) for _ in range(2)] == ["one", "two"]
    assert caps(model) == [8192, 2048, 2048]


def refused(written):
    error = {"message": "Failed to call", "code": "tool_use_failed", "failed_generation": written}
    return {"error": error}


@pytest.mark.parametrize(
    "written",
    [
        '<function=total>{"numbers": [2, 3]}</function>',
        'Well. <function=total={"numbers": [2, 3]}}',
        '<function=total({"numbers": "[2, 3]"})</function>',
        'total{"numbers": [2, 3]}</function>',
        '{"name": "total", "arguments": {"numbers": [2, 3]}}',
        '<|tool_call_begin|>functions.total:4<|tool_call_argument_begin|>{"numbers":[2,3]}<|end|>',
    ],
)
async def test_the_call_that_groq_refused_is_used(written):
    with ScriptedModel([HttpError(400, refused(written)), Stream([refused(written)])]) as model:
        for _ in range(2):
            [call] = (await complete(Ledger(), configured(model), SUMMING)).calls
            assert (call.name, call.arguments.replace(" ", "")) == ("total", '{"numbers":[2,3]}')


NUMBERS = OBJECT | {"properties": {"numbers": {"type": "array"}}}
SUMMING = replace(
    WITH_TOOLS, tools=[{"type": "function", "function": {"name": "total", "parameters": NUMBERS}}]
)


@pytest.mark.parametrize(
    "written",
    ["<function=total[2, 3]</function>", '<function=total>{"start": 1}, "numbers": [2]}', "Hm", ""],
)
async def test_a_call_that_nobody_can_read_leaves_the_prefix_whole(run, written):  # noqa: F811
    with ScriptedModel([HttpError(400, refused(written)), TOTAL, "5"]) as model:
        assert (await run(model))[1] == [[2, 3]]
    first, second, third = (request.messages for request in model.requests)
    assert first == second[: len(first)] and second == third[: len(second)]
    assert ("Error" in second[-1]["content"]) == written.startswith("<")


@pytest.mark.parametrize(("server", "sent"), [("ollama", "So."), (None, None)])
async def test_plain_reasoning_goes_back_to_a_server_that_reads_it(run, server, sent):  # noqa: F811
    with ScriptedModel([Stream([delta(reasoning="So."), *TOTAL.stream(1).pieces]), "5"]) as model:
        await run(model, server=server)
    said = model.requests[1].messages[-2]
    assert said.get("reasoning") == said.get("reasoning_content") == sent


async def test_reasoning_that_a_server_refuses_is_left_out(run):  # noqa: F811
    thinking = Stream([delta(reasoning_content="So."), *TOTAL.stream(1).pieces])
    refusal = HttpError(400, "property 'reasoning_content' is unsupported")
    with ScriptedModel([thinking, refusal, "5"]) as model:
        assert (await run(model))[0].output == "5"
    assert "tools" in model.requests[2].body and "So." not in str(model.requests[2].body)


async def test_openai_gets_a_key_for_each_transcript(run):  # noqa: F811
    with ScriptedModel([TOTAL, "5", "ok", "ok"]) as model:
        await run(model, server="openai")
        await complete(Ledger(), configured(model, server="openai"), WITH_TOOLS)
        await complete(Ledger(), configured(model), WITH_TOOLS)
    first, second, other, none = (r.body.get("prompt_cache_key") for r in model.requests)
    assert first == second != other and first and other and none is None


async def test_claude_behind_a_gateway_gets_marks_and_its_makers_price(run):  # noqa: F811
    details = {"cached_tokens": 600, "cache_write_tokens": 300}
    last = counted("5", prompt_tokens=1000, completion_tokens=0, prompt_tokens_details=details)
    with ScriptedModel([TOTAL, last]) as model:
        usage = (await run(model, name="anthropic/claude-haiku-4-5"))[0].usage
    marked = [m["role"] for m in model.requests[1].messages if "cache_control" in str(m)]
    assert marked == ["system", "user", "tool"]
    first = model.prompt_tokens + 5 * model.completion_tokens
    assert usage.usd == pytest.approx((first + 100 + 60 + 375) / 1e6)


@pytest.mark.parametrize(
    ("options", "hint"), [({"server": "openai"}, "prompt_cache_key"), ({}, "cache_control")]
)
async def test_a_hint_that_is_refused_is_dropped(options, hint):
    with ScriptedModel([HttpError(400, f"Unrecognized argument: {hint}"), "a", "b"]) as model:
        settings = configured(model, name="gpt-4o" if options else "claude-x", **options)
        for _ in range(2):
            await complete(Ledger(), settings, WITH_TOOLS)
    assert [hint in str(request.body) for request in model.requests] == [True, False, False]
