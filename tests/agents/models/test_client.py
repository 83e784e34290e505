"""The client against a scripted server, with a ledger in the Coordinator's place."""

import socket
import threading
from dataclasses import replace

import pytest

from pentabus.agents.models.providers.quirks import dialect_of
from pentabus.shared.errors import ModelError, SettingsError
from pentabus.shared.messages import Usage
from pentabus.shared.plan import Budget
from pentabus.shared.settings import ModelSettings
from pentabus.testing import HttpError, ScriptedModel, Stream
from tests.agents.models.ledger import Ledger, configured, say

OBJECT = {"type": "object"}
KEY = "sk-test-0123456789abcdef"


def ending(reason):
    choice = {"delta": {"content": "half a"}, "finish_reason": reason}
    return Stream([{"choices": [choice]}], end="cut")


def formats(model):
    return [request.body.get("response_format", {}).get("type") for request in model.requests]


async def test_usage_is_the_servers_count_at_the_models_price():
    ledger = Ledger()
    with ScriptedModel(["你好, 世界"]) as model:
        settings = configured(model, price={"input": 2, "output": 10}, rpm=60, tpm=9000)
        assert await say(settings, ledger) == "你好, 世界"
    prompt, completion = model.prompt_tokens, model.completion_tokens
    assert ledger.settled[0].used == Usage(prompt, completion, (2 * prompt + 10 * completion) / 1e6)
    [reserve] = ledger.reserved
    assert (reserve.rpm, reserve.tpm) == (60, 9000)
    assert reserve.most.prompt_tokens >= prompt
    assert reserve.most.completion_tokens == model.requests[0].body["max_tokens"] == 8192


async def test_usage_is_estimated_when_the_server_gives_none():
    ledger = Ledger()
    with ScriptedModel([Stream(["one two six"], usage=False)]) as model:
        await say(configured(model), ledger)
    assert ledger.settled[0].used.estimated
    assert ledger.settled[0].used.completion_tokens == 3


async def test_structured_output_steps_down_and_is_remembered():
    refusal = HttpError(400, "response_format is unavailable, in {'temperature': 0.3}")
    ledger = Ledger()
    with ScriptedModel([refusal, refusal, {}, {}]) as model:
        settings = configured(model, retries=0)
        await say(settings, ledger, OBJECT)
        await say(settings, ledger, OBJECT)
    assert formats(model) == ["json_schema", "json_object", None, None]
    assert ledger.settled[0].used == Usage()


async def test_a_refusal_that_stepping_down_does_not_cure_teaches_nothing():
    with ScriptedModel([*[HttpError(400, "bad prompt")] * 3, {}]) as model:
        settings = configured(model)
        with pytest.raises(ModelError, match="answered 400: bad prompt"):
            await say(settings, schema=OBJECT)
        await say(settings, schema=OBJECT)
    assert formats(model)[-1] == "json_schema"


async def test_one_refused_schema_does_not_cost_other_calls_theirs():
    refusal = HttpError(400, "Invalid schema for response_format: the root must be an object")
    with ScriptedModel([refusal, [], {}]) as model:
        settings = configured(model)
        await say(settings, schema={"type": "array"})
        await say(settings, schema=OBJECT)
    assert formats(model) == ["json_schema", None, "json_schema"]


async def test_refused_parameters_are_replaced_or_left_out():
    refusals = [
        "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'.",
        "Unsupported value: 'temperature' does not support 0.3 with this model.",
        "Unknown field stream_options",
        "Your organization must be verified to stream this model.",
    ]
    with ScriptedModel([*(HttpError(400, text) for text in refusals), "one", "two"]) as model:
        settings = configured(model, options={"seed": 7})
        assert [await say(settings), await say(settings)] == ["one", "two"]
    body = model.requests[-1].body
    assert body.keys() == {"model", "messages", "stream", "max_completion_tokens", "seed"}
    assert body["stream"] is False


@pytest.mark.parametrize(
    ("url", "field", "value"),
    [
        (None, "limit_field", "max_completion_tokens"),
        ("https://api.deepseek.com", "structure", "json_object"),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "quota_returns", True),
        ("http://ollama:11434/v1", "truncates", True),
        ("http://gpu:8000/v1", "limit_field", "max_tokens"),
    ],
)
def test_known_servers_are_told_by_their_address(url, field, value):
    assert getattr(dialect_of(ModelSettings(name="m", base_url=url)), field) == value


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (HttpError(503, "overloaded"), "answered 503: overloaded"),
        (HttpError(500, [{"error": {"message": "in a list"}}]), "answered 500: in a list"),
        (HttpError(200, "the upstream died"), "answered 200: the upstream died"),
        (HttpError(200, {"choices": None}), "answered 200"),
        (Stream(["half a"], end="cut"), "broke off its reply"),
        (Stream(["half", {"error": {"message": "out of memory"}}]), "out of memory"),
        (Stream([{"choices": "nonsense"}]), "not a chat completion"),
        (Stream(["half a"], end="stall"), "setting stall_seconds"),
        (ending("insufficient_system_resource"), "insufficient_system_resource"),
        (ending("abort"), "abort"),
        (ending("function_call_filter: MALFORMED_FUNCTION_CALL"), "function_call_filter"),
    ],
)
async def test_passing_trouble_is_retried_a_bounded_number_of_times(trouble, words):
    with ScriptedModel([trouble, "whole", trouble, trouble]) as model:
        settings = configured(model, retries=1, stall_seconds=0.5)
        assert await say(settings) == "whole"
        with pytest.raises(ModelError, match=words):
            await say(settings)


async def test_keep_alives_do_not_extend_the_deadlines():
    with ScriptedModel(lambda _: Stream([threading.Event()])) as model:
        with pytest.raises(ModelError, match="setting first_token_seconds"):
            await say(configured(model, retries=0, first_token_seconds=0.2))
        with pytest.raises(ModelError, match="setting timeout_seconds"):
            await say(configured(model, timeout_seconds=0.2))


async def test_a_cut_reply_is_charged_its_whole_reservation():
    ledger = Ledger()
    with ScriptedModel([Stream(["half"], end="cut"), "whole"]) as model:
        await say(configured(model), ledger)
    assert ledger.settled[0].used == replace(ledger.reserved[0].most, estimated=True)


async def test_a_rate_limit_pauses_the_fleet_for_as_long_as_the_server_asks():
    ledger = Ledger()
    with ScriptedModel([HttpError(429, "slow down", retry_after=0.05), "ok"]) as model:
        assert await say(configured(model), ledger) == "ok"
    assert (ledger.settled[0].used, ledger.settled[0].pause) == (Usage(), 0.05)


async def test_a_wait_longer_than_the_timeout_is_not_sat_out():
    limited = HttpError(429, "tomorrow", retry_after="Fri, 01 Jan 2100 00:00:00 GMT")
    with ScriptedModel([limited]) as model, pytest.raises(ModelError, match="tomorrow"):
        await say(configured(model))


async def test_an_empty_account_is_not_retried_except_where_quota_returns():
    quota = HttpError(429, {"error": {"message": "pay up", "code": "insufficient_quota"}})
    with ScriptedModel([quota, quota, "ok"]) as model:
        with pytest.raises(ModelError, match="pay up"):
            await say(configured(model))
        assert await say(configured(model, server="qwen")) == "ok"


async def test_a_prompt_that_is_too_long_fails_at_once():
    with ScriptedModel([HttpError(400, "This model's maximum context length is 9")]) as model:
        with pytest.raises(ModelError, match="too long for its context"):
            await say(configured(model, max_output_tokens=500), schema=OBJECT)
        for options in ({"server": "ollama"}, {"context_tokens": 100}):  # and is never sent
            with pytest.raises(ModelError, match="setting context_tokens"):
                await say(configured(model, **options), prompt="word " * 9000)


@pytest.mark.parametrize(
    "reply",
    [
        HttpError(400, "The decoder prompt is longer than the maximum model length of 8192."),
        HttpError(400, "However, the model's context length is only 8192 tokens"),
        Stream([{"error": {"message": "too big", "type": "exceed_context_size_error"}}]),
    ],
)
async def test_an_overflow_is_known_in_each_wording_and_inside_a_stream(reply):
    with ScriptedModel([reply]) as model, pytest.raises(ModelError, match="too long for its"):
        await say(configured(model, max_output_tokens=500), schema=OBJECT)


@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}],
        {"error": {"code": "Arrearage", "message": "Access denied"}},
    ],
)
async def test_a_bad_key_or_an_empty_account_turns_to_the_fallback_though_it_is_a_400(body):
    with ScriptedModel([HttpError(400, body)]) as model, ScriptedModel(["spare"]) as spare:
        settings = configured(model, {"spare": spare.settings}, fallback="spare")
        assert await say(settings, schema=OBJECT) == "spare"


async def test_the_fallback_answers_for_a_model_that_is_down():
    ledger = Ledger()
    with socket.socket() as deaf, ScriptedModel(["spare", HttpError(404, "gone")]) as spare:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        others = {"spare": spare.settings | {"fallback": "default"}}
        settings = configured(spare, others, base_url=url, retries=1, fallback="spare")
        assert await say(settings, ledger) == "spare"
        with pytest.raises(ModelError, match=r"cannot be reached.*its fallback.*gone"):
            await say(settings)
    assert [reserve.model for reserve in ledger.reserved] == ["default", "default", "spare"]
    assert ledger.settled[0].used == Usage()


async def test_thoughts_are_left_out():
    reasoning = {"choices": [{"delta": {"reasoning_content": "hmm"}}]}
    with ScriptedModel([Stream([reasoning, "<thi", "nk>[1]</th", "ink>\n\nYes"])]) as model:
        assert await say(configured(model)) == "Yes"


@pytest.mark.parametrize("reason", ["content_filter", "content_filter: RECITATION"])
async def test_a_filtered_reply_is_an_error(reason):
    with ScriptedModel([ending(reason)]) as model, pytest.raises(ModelError, match="declined"):
        await say(configured(model))


async def test_the_key_is_sent_and_never_shown():
    ledger = Ledger()
    replies = [HttpError(500, f"no {KEY}"), HttpError(401, f"Bad key {KEY}, or sk-te*****cdef")]
    with ScriptedModel(replies) as model, pytest.raises(ModelError) as caught:
        await say(configured(model, api_key=KEY), ledger)
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert str(caught.value).endswith("Bad key [key], or [key]")
    assert "no [key]" in ledger.notes[0]


@pytest.mark.parametrize("key", [f"{KEY}\nmore", f"{KEY}é"])
async def test_a_key_that_cannot_be_a_header_is_not_shown(key):
    with ScriptedModel() as model, pytest.raises(SettingsError, match="api_key") as caught:
        await say(configured(model, api_key=key))
    assert KEY not in str(caught.value)


async def test_the_environments_key_does_not_go_to_another_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedModel(["ok"]) as model:
        await say(configured(model))
    assert KEY not in str(model.requests[0].headers)


async def test_a_usd_budget_needs_a_price():
    with ScriptedModel(["free"]) as model:
        with pytest.raises(SettingsError, match=r"models\.default\.price"):
            await say(configured(model), Ledger(Budget(usd=1)))
        assert await say(configured(model, price={}), Ledger(Budget(usd=1))) == "free"


async def test_a_base_url_without_a_scheme_is_named():
    with ScriptedModel() as model, pytest.raises(SettingsError, match="must start with http"):
        await say(configured(model, base_url=model.base_url.removeprefix("http://")))
