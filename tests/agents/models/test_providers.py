"""Replies and errors in the forms that providers publish, replayed on loopback."""

import json

import pytest

from pentabus import testing, tool
from pentabus.agents.models.client import ModelCall, NoToolsError, complete
from pentabus.agents.models.protocol.reasoning import ThoughtFilter
from pentabus.shared.errors import ModelError
from pentabus.testing import Calls, HttpError, ScriptedModel, Stream
from tests.agents.models.ledger import Ledger, configured, say

OBJECT = {"type": "object"}
TOOLS = [{"type": "function", "function": {"name": "total", "parameters": OBJECT}}]
WITH_TOOLS = ModelCall("default", [{"role": "user", "content": "Add"}], 0, tools=TOOLS)
TOTAL = '{"name": "total", "arguments": {"numbers": [2, 3]}}'
USE_RESPONSES = HttpError(
    400,
    "Function tools with reasoning_effort are not supported for gpt-5.6-sol in "
    "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort "
    "to 'none'.",
)
MISCALLED = {
    "error": {
        "message": "Failed to call a function. Please adjust your prompt.",
        "type": "invalid_request_error",
        "code": "tool_use_failed",
        "failed_generation": "total of 2 and 3",
    }
}


def delta(**words):
    return {"choices": [{"delta": words}]}


def fragment(id, **function):
    return delta(tool_calls=[{"index": 0, "id": id, "function": function}])


def events(*items, text="", **ending):
    """A stream of the Responses API."""
    usage = {"input_tokens": 50, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 40}}
    response = {"status": "completed", "error": None, "usage": usage} | ending
    pieces = [
        {"type": "response.created", "response": {"status": "in_progress"}},
        *({"type": "response.output_text.delta", "delta": letter} for letter in text),
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": f"response.{response['status']}", "response": response},
    ]
    return Stream(pieces, end="cut")


@pytest.fixture
def run(fleet):
    """Run a goal with one tool. Return the job's result, and what the tool was given."""

    async def run(model, others=None, **options):
        given = []

        @tool
        def total(numbers: list[int] = (), start: int = 0) -> int:
            """Add numbers."""
            given.append(list(numbers))
            return sum(numbers, start)

        client = await fleet(
            [total],
            models={"default": model.settings | options, **(others or {})},
            agents={"default": {"strategy": "react", "tools": ["total"]}},
        )
        job = await client.submit({"goal": "Add 2 and 3", "judge": False})
        return await job.wait(30), given

    return run


@pytest.mark.parametrize(
    ("reply", "numbers"),
    [
        (f"<tool_call>\n{TOTAL}\n</tool_call>", [2, 3]),
        (f"[{TOTAL}]", [2, 3]),
        (f"<tool_call>{TOTAL.replace('2', '9')}</tool_call> No.\n</think>\n[{TOTAL}]", [2, 3]),
        (Calls(("total", None)), []),
        (Calls(("total", {"numbers": "[2, 3]", "start": None})), [2, 3]),
        (
            Stream([fragment("a", name="total"), fragment("b", arguments='{"numbers":[2,3]}')]),
            [2, 3],
        ),
        *(
            (Stream([fragment(a, name="total", arguments="{}"), *rest]), [2, 3])
            for a, *rest in [
                ("a", fragment(None, arguments='{"numbers":'), fragment("a", arguments="[2,3]}")),
                ("a", fragment("a", name="total", arguments='{"numbers":[2,3]}')),
                (None, fragment(None, name="total", arguments='{"numbers":[2,3]}')),
                ("a", fragment("b", arguments='{"numbers":[2,3]}'), fragment("c", arguments="{}")),
            ]
        ),
    ],
)
async def test_a_call_in_any_form_runs(run, reply, numbers):
    with ScriptedModel([reply, "It is 5."]) as model:
        result, given = await run(model)
    assert (result.output, given) == ("It is 5.", [numbers])


async def test_mistrals_parts_are_read(run):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Easy."}]}
    last = Stream([delta(content=[thinking]), delta(content=[{"type": "text", "text": "5"}]), "."])
    with ScriptedModel([Calls(("total", {})), last]) as model:
        assert (await run(model))[0].output == "5."


async def test_an_emoji_split_across_deltas_is_joined(run, monkeypatch):
    monkeypatch.setattr(testing, "dump", json.dumps)  # which can write half of a character
    last = Stream([delta(reasoning_content="\ud83d"), "5 \ud83d", "\ude00"])
    with ScriptedModel([Calls(("total", {})), last]) as model:
        assert (await run(model))[0].output == "5 😀"
    halves = [
        fragment("a", name="total", arguments='{"a":"\ud83d'),
        fragment("b", arguments='\ude00"}'),
    ]
    with ScriptedModel([Stream(halves)]) as model:
        answer = await complete(Ledger(), configured(model), WITH_TOOLS)
    assert answer.calls[0].arguments == '{"a":"😀"}'


async def test_an_unopened_thought_is_taken_back_once_and_then_held_back(fleet):
    node = {"id": "a", "action": "ask", "input": {"prompt": "Well?"}}
    with ScriptedModel([Stream(["4? No.\n</th", "ink>\n\n5"])] * 2 + ["6"]) as model:
        client = await fleet(models={"default": model.settings})
        assert (await (await client.submit({"plan": [node]})).wait(30)).output == "5"
        for expected in ("5", "6"):
            job = await client.submit({"plan": [node]})
            assert [e.text async for e in job.events() if e.type == "text.delta"] == [expected]


@pytest.mark.parametrize("size", [1, 4, 100])
@pytest.mark.parametrize("text", ["It ends with </think> as a rule.", "Use <think>x</think>\nso."])
def test_a_tag_that_is_talked_about_closes_no_thought(text, size):
    thoughts = ThoughtFilter()
    assert "".join(thoughts.feed(text[at : at + size]) for at in range(0, len(text), size)) == text
    assert not thoughts.retracted


async def test_openrouters_reasoning_goes_back_whole_unless_it_is_refused(run):
    block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "abc", "index": 0}
    parts = [block | {"text": "Let"}, block | {"text": " me"}, block | {"signature": "s"}, sealed]
    first = [*(delta(reasoning_details=[p]) for p in parts), fragment("a", name="total")]
    refusal = HttpError(400, "property 'reasoning_details' is unsupported")
    with ScriptedModel([Stream(first), refusal, "5"]) as model:
        assert (await run(model))[0].output == "5"
    said, again = (next(m for m in r.messages if "tool_calls" in m) for r in model.requests[1:])
    assert said.pop("reasoning_details") == [block | {"text": "Let me", "signature": "s"}, sealed]
    assert said == again and "extra_content" not in said["tool_calls"][0]


async def test_geminis_wait_is_read_from_the_body():
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.03s"}
    body = [{"error": {"code": 429, "message": "You exceeded your quota", "details": [wait]}}]
    ledger = Ledger()
    with ScriptedModel([HttpError(429, body), "ok"]) as model:
        assert await say(configured(model), ledger) == "ok"
    assert ledger.settled[0].pause == 0.03


async def test_a_rate_limit_is_sat_out_unless_the_settings_say_otherwise(run):
    limited = HttpError(429, "Too many requests")
    with ScriptedModel([*[limited] * 8, Calls(("total", {})), "5"]) as model:
        assert (await run(model))[0].output == "5"
    with ScriptedModel([limited] * 10) as model, ScriptedModel(["spare"]) as spare:
        assert await say(configured(model, {"spare": spare.settings}, fallback="spare")) == "spare"
        with pytest.raises(ModelError, match="Too many requests"):
            await say(configured(model, retries=4))


@pytest.mark.parametrize(
    "refusal",
    [
        HttpError(400, "Your credit balance is too low to access the Anthropic API."),
        HttpError(400, "The supported API model names are deepseek-flash, but you passed x."),
        HttpError(400, {"error": {"message": "No longer served", "code": "model_decommissioned"}}),
        HttpError(429, [{"error": {"details": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}}]),
    ],
)
async def test_an_empty_account_or_a_retired_model_reaches_the_fallback(run, refusal):
    with (
        ScriptedModel([refusal] * 2) as model,
        ScriptedModel([Calls(("total", {})), "5"]) as spare,
    ):
        assert (await run(model, {"spare": spare.settings}, fallback="spare"))[0].output == "5"


def relayed(cause):
    metadata = {"raw": json.dumps({"error": {"message": cause}}), "provider_name": "Anthropic"}
    return {"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, "prompt is too long: 213462 tokens > 200000 maximum"),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 34307"),
        (400, {"error": "This model's maximum prompt length is 131072 but the request has more"}),
        (400, "The input (516368 tokens) is longer than the model's context length (262144"),
        (400, {"error": "The number of tokens to keep is greater than the context length"}),
        (400, {"message": "Input is too long for requested model."}),
        (400, "prompt too long; exceeded max context length by 812 tokens"),
        (500, "the input length exceeds the context length"),
        (400, relayed("prompt is too long")),
    ],
)
async def test_an_overflow_is_known(status, body):
    with (
        ScriptedModel([HttpError(status, body)]) as model,
        pytest.raises(ModelError, match="too long for its context"),
    ):
        await say(configured(model, max_output_tokens=500), schema=OBJECT)


async def test_a_job_goes_on_in_a_smaller_window_after_an_overflow(run):
    with ScriptedModel([HttpError(429, "Request too large"), Calls(("total", {})), "5"]) as model:
        assert (await run(model))[0].output == "5"
    assert model.requests[1].body["max_tokens"] < model.requests[0].body["max_tokens"]


async def test_a_model_that_keeps_miscalling_is_left_to_ask_in_json():
    with (
        ScriptedModel([HttpError(400, MISCALLED)] * 3) as model,
        pytest.raises(NoToolsError, match="wrote a bad call"),
    ):
        await complete(Ledger(), configured(model), WITH_TOOLS)


async def test_openrouters_cause_is_shown():
    with (
        ScriptedModel([HttpError(400, relayed("roles must alternate"))]) as model,
        pytest.raises(ModelError, match="roles must alternate"),
    ):
        await say(configured(model))


async def test_no_endpoint_for_tools_means_calls_in_json(run):
    refusal = HttpError(404, "No endpoints found that support tool use.")
    with ScriptedModel([refusal, Calls(("total", {"numbers": [2, 3]})), {"reply": "5"}]) as model:
        assert (await run(model))[1] == [[2, 3]]
    assert ["tools" in request.body for request in model.requests] == [True, False, False]


@pytest.mark.parametrize(
    "refusal",
    [
        HttpError(400, {"error": {"message": "It was filtered", "code": "content_filter"}}),
        HttpError(400, "Content Exists Risk"),
        Stream([delta(refusal="I cannot help.")]),
    ],
)
async def test_what_a_content_filter_refused_is_not_sent_again(run, refusal):
    with ScriptedModel([refusal]) as model:
        result, _ = await run(model, {"spare": model.settings}, fallback="spare")
    assert "declined to answer" in result.error


@pytest.mark.parametrize("route", ["", "/", "/chat/completions"])
async def test_azures_address_keeps_its_version(run, route):
    path, query = "/openai/deployments/mine", "?api-version=2024-10-21"
    with ScriptedModel([Calls(("total", {})), "5"]) as model:
        url = model.base_url.removesuffix("/v1") + path + route + query
        assert (await run(model, base_url=url, api_key="secret"))[0].output == "5"
    assert model.requests[0].path == f"{path}/chat/completions{query}"
    assert model.requests[0].headers["api-key"] == "secret"


async def test_a_model_that_needs_the_responses_api_gets_it_with_its_reasoning(run):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "total"}
    call["arguments"] = '{"numbers":[2,3]}'
    with ScriptedModel([USE_RESPONSES, events(thought, call), events(text="It is 5.")]) as model:
        result, given = await run(model)
    assert (result.output, given, result.usage.tokens) == ("It is 5.", [[2, 3]], 114)
    assert [request.path for request in model.requests[1:]] == ["/v1/responses"] * 2
    body = model.requests[-1].body
    at = body["input"].index(thought)
    output = {"type": "function_call_output", "call_id": "call_1", "output": "5"}
    assert body["input"][at + 1 : at + 3] == [call, output]
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert (body["tools"][0]["name"], body["tools"][0]["strict"]) == ("total", False)
    assert not body.keys() & {"messages", "max_tokens", "stream_options"}


async def test_the_responses_api_takes_a_schema_and_tells_of_cuts_and_failures():
    hidden = {"reasoning_tokens": 2048}
    cut = events(
        status="incomplete",
        incomplete_details={"reason": "max_output_tokens"},
        usage={"input_tokens": 9, "output_tokens": 2048, "output_tokens_details": hidden},
    )
    failed = events(status="failed", error={"code": "server_error", "message": "Try again"})
    said = {"type": "message", "content": [{"type": "output_text", "text": "{}"}]}
    whole = HttpError(200, {"status": "completed", "error": None, "output": [said]})
    with ScriptedModel([cut, failed, whole]) as model:
        settings = configured(model, api="responses", options={"reasoning_effort": "low"})
        assert await say(settings, schema=OBJECT) == "{}"
    body = model.requests[-1].body
    assert (body["max_output_tokens"], body["reasoning"]) == (32768, {"effort": "low"})
    assert body["text"]["format"]["schema"] == OBJECT


@pytest.mark.parametrize(("api", "more"), [("chat", []), (None, [HttpError(404, "Not found")])])
async def test_without_the_responses_api_such_a_model_takes_no_tools(api, more):
    with ScriptedModel([USE_RESPONSES, *more]) as model, pytest.raises(NoToolsError):
        await complete(Ledger(), configured(model, api=api), WITH_TOOLS)
