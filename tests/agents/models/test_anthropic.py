"""Anthropic's Messages API, through its SDK, against a mock that follows its rules."""

import sys
from dataclasses import replace

import pytest

from pentabus import tool
from pentabus.agents.models import request
from pentabus.agents.models.client import ModelCall, complete
from pentabus.agents.models.protocol.plain_names import plain_name
from pentabus.shared.configuration import load_settings, model_named
from pentabus.shared.errors import ModelError, SettingsError
from pentabus.shared.plumbing.media import PDF, Media
from pentabus.shared.providers import url_of
from pentabus.testing import HttpError
from tests.agents.models.anthropic_mock import THOUGHT, AnthropicMock, error, text, use
from tests.agents.models.ledger import Ledger, configured, say
from tests.agents.models.test_providers import WITH_TOOLS
from tests.front.replay.conftest import bench  # noqa: F401

REDACTED = {"type": "redacted_thinking", "data": "sealed"}
OVERLOADED = error(529, "overloaded_error", "Overloaded")


@tool(read_only=True)
def page(number: int = 0) -> str:
    """Read a page."""
    return f"Page {number}. " + "Some words. " * 60


@pytest.fixture
def run(fleet):
    async def run(model, agent=None, **options):
        client = await fleet(
            [page],
            models={"default": model.settings | options},
            agents={"default": {"tools": ["page"], **(agent or {})}},
        )
        return await (await client.submit({"goal": "Read the pages"})).wait(60)

    return run


def kinds(body):
    return [[block["type"] for block in message["content"]] for message in body["messages"]]


async def test_a_job_of_thirty_turns_is_read_from_the_cache_and_priced_so(run):
    turns = [[THOUGHT, use("page", number=number)] for number in range(29)]
    turns[10] = [use("page", number=100 + number) for number in range(25)]  # past the 20 blocks
    with AnthropicMock([*turns, [text("Done.")]]) as model:
        result = await run(model)
    usage = result.usage
    plain, read, written = (
        sum(counts[f"{kind}input_tokens"] for counts in model.usages)
        for kind in ("", "cache_read_", "cache_creation_")
    )
    assert (result.output, usage.cached_tokens, usage.cache_write_tokens) == (
        "Done.",
        read,
        written,
    )
    assert read / usage.prompt_tokens > 0.9 and usage.prompt_tokens == plain + read + written
    assert usage.usd == pytest.approx((2 * plain + 0.1 * read + 2.5 * written + 10 * 300) / 1e6)
    before, after = model.usages[10:12]
    assert after["cache_read_input_tokens"] == sum(before.values()) - before["output_tokens"]


async def test_thinking_goes_back_in_its_place(run):
    first = [THOUGHT, text("One."), use("page"), REDACTED, text("Two."), use("page", number=2)]
    with AnthropicMock([first, [text("Done.")]]) as model:
        assert (await run(model, {"reasoning": "high"})).output == "Done."
    body = model.bodies[1]
    assert kinds(body)[1:] == [[block["type"] for block in first], ["tool_result"] * 2]
    said = body["messages"][1]["content"]
    assert (said[1], said[3], said[4]) == (first[1], REDACTED, first[4])
    assert (said[2]["input"], said[5]["input"]) == ({}, {"number": 2})
    assert (body["thinking"], body["output_config"]) == ({"type": "adaptive"}, {"effort": "high"})


async def test_a_compaction_drops_the_thinking_that_it_has_made_stale(run):
    turns = [[THOUGHT, use("page", number=number)] for number in range(16)]
    with AnthropicMock([*turns, [text("Done.")]]) as model:
        assert (await run(model, context_tokens=5000)).output == "Done."
    thoughts = [str(kinds(body)).count("thinking") for body in model.bodies]
    assert thoughts[thoughts.index(0, 1) + 1] == 1  # none right after it, and then the new one


async def test_refused_thinking_is_left_out_of_that_request_alone(run):
    stale = error(400, "invalid_request_error", "Invalid `signature` in `thinking` block")
    turns = [[THOUGHT, use("page")], stale, [use("page", number=2)], [text("Done.")]]
    with AnthropicMock(turns) as model:
        assert (await run(model)).output == "Done."
    assert ["thinking" in str(kinds(body)) for body in model.bodies] == [False, True, False, True]


async def test_arguments_may_be_named_in_any_script(fleet):
    @tool
    def ship(地址: str, 地质: str) -> str:
        """Ship it."""
        return f"{地址}/{地质}"

    names = [plain_name("地址"), plain_name("地质")]
    with AnthropicMock(
        [[use("ship", **dict(zip(names, "ab", strict=True)))], [text("Sent.")]]
    ) as model:
        client = await fleet([ship], models={"default": model.settings})
        result = await (await client.submit({"goal": "Ship it"})).wait(30)
    [offered] = (one["input_schema"] for one in model.bodies[0]["tools"] if one["name"] == "ship")
    assert (offered["required"], offered["properties"][names[0]]["title"]) == (names, "地址")
    assert list(model.bodies[1]["messages"][1]["content"][0]["input"]) == names
    assert result.nodes["ship"].output == "a/b"


async def test_a_job_replays(bench):  # noqa: F811
    with AnthropicMock([[THOUGHT, use("compute", expression="2 + 3")], [text("5")]]) as model:
        await bench.start(model)
        await bench.matches(await bench.run(goal="Add 2 and 3"))


@pytest.mark.parametrize(
    ("name", "effort", "sent"),
    [
        ("claude-opus-5-6", None, {}),
        ("claude-sonnet-4-6", "none", {"temperature": 0}),
        ("claude-haiku-4-5-20251001", None, {"temperature": 0}),
        ("claude-haiku-4-5", "medium", {"thinking": {"type": "enabled", "budget_tokens": 4096}}),
        ("claude-sonnet-4-6", "low", {"thinking": {"type": "adaptive"}}),
    ],
)
async def test_each_generation_gets_the_options_that_it_takes(name, effort, sent):
    with AnthropicMock([[text("ok")]], name) as model:
        await complete(Ledger(), configured(model), replace(WITH_TOOLS, reasoning=effort))
    assert {k: v for k, v in model.bodies[0].items() if k in ("temperature", "thinking")} == sent


async def test_images_pdfs_options_and_another_models_history_are_translated():
    called = {"id": "functions.total:0", "function": {"name": "total", "arguments": ""}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [text("Add"), text(" ")]},
        {"role": "assistant", "content": None, "tool_calls": [called], "reasoning_content": "So"},
        {"role": "tool", "tool_call_id": called["id"], "content": [text("5")]},
    ]
    choice = {"type": "function", "function": {"name": "total"}}
    call = replace(
        WITH_TOOLS,
        messages=messages,
        media=[Media("a.png", "image/png", "QQ=="), Media("b.pdf", PDF, "Qg==")],
        options={"tool_choice": choice, "parallel_tool_calls": False, "stop": "x", "seed": 1},
    )
    with AnthropicMock([[text("ok")]]) as model:
        await complete(Ledger(), configured(model), call)
    [body] = model.bodies
    image, document = body["messages"][-1]["content"][-2:]
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": "QQ=="}
    assert document["source"] == {"type": "base64", "media_type": PDF, "data": "Qg=="}
    assert body["tool_choice"] == {
        "type": "tool",
        "name": "total",
        "disable_parallel_tool_use": True,
    }
    assert (body["system"][0]["text"], body["stop_sequences"]) == ("Be brief.", ["x"])


@pytest.mark.parametrize(
    ("inner", "is_sent"),
    [
        ({"type": "integer", "minimum": 1}, True),
        ({"type": "object"}, False),
        ({"type": "object", "properties": {"b": {}}}, False),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, False),
    ],
)
async def test_a_schema_is_sent_unless_its_grammar_would_forbid_a_right_answer(inner, is_sent):
    with AnthropicMock([[text("{}")]]) as model:
        await say(configured(model), schema={"type": "object", "properties": {"a": inner}})
    schema = model.bodies[0].get("output_config", {}).get("format", {}).get("schema")
    assert bool(schema) == is_sent
    assert not schema or (
        schema["additionalProperties"],
        "minimum" in schema["properties"]["a"],
    ) == (False, False)


async def test_a_lone_question_pays_for_no_write_and_a_reservation_covers_one():
    ledger = Ledger()
    with AnthropicMock([[text("ok")]]) as model:
        await say(configured(model), ledger, prompt="word " * 2000)
    most = ledger.reserved[0].most
    assert ledger.settled[0].used.cache_write_tokens == 0
    assert most.usd == pytest.approx((2.5 * most.prompt_tokens + 10 * most.completion_tokens) / 1e6)


@pytest.mark.parametrize(
    "failure",
    [
        OVERLOADED,
        error(429, "rate_limit_error", "Slow down"),
        [text("Hel"), OVERLOADED.body, "cut"],
        [text("Hel"), "cut"],
        [THOUGHT, "max_tokens"],
        [THOUGHT | {"thinking": ""}, "max_tokens"],
    ],
)
async def test_what_may_pass_is_asked_again(failure):
    whole = HttpError(200, {"content": [text("ok")], "stop_reason": "end_turn", "usage": {}})
    with AnthropicMock([failure, whole]) as model:
        assert await say(configured(model)) == "ok"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(401, "authentication_error", "bad sk-ant-secret"), r"answered 401: bad \[key\]"),
        (error(413, "request_too_large", "Too large"), "too long for its context"),
        ([text("I"), "refusal"], "declined to answer"),
    ],
)
async def test_what_will_not_pass_is_told(reply, words):
    with AnthropicMock([reply]) as model, pytest.raises(ModelError, match=words):
        await say(configured(model, max_output_tokens=500))


async def test_thinking_that_is_not_streamed_is_no_stall():
    opening = {"type": "content_block_start", "index": 9, "content_block": REDACTED}
    with AnthropicMock([[text("a"), opening, 1.5, text("b")]]) as model:
        assert await say(configured(model, stall_seconds=1, retries=0)) == "ab"


@pytest.mark.parametrize("path", ["/", "/v1", "/v1/messages"])
async def test_a_key_and_a_name_are_enough(monkeypatch, tmp_path, path):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with AnthropicMock([[text("ok")]]) as model:
        monkeypatch.setenv("PENTABUS_MODEL", "claude-haiku-4-5")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-secret")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.base_url + path)
        assert await say(load_settings(tmp_path)) == "ok"
    assert model.headers[0]["x-api-key"] == "sk-ant-secret"


@pytest.mark.parametrize(
    ("gateway", "entry", "name", "url", "key"),
    [
        ("", "name: claude-x", "default", "https://api.anthropic.com", "A"),
        ("", "name: claude-x", "gpt-5", "https://api.openai.com/v1", "O"),
        ("", "name: gpt-5", "claude-x", "https://api.anthropic.com", "A"),
        ("", "name: claude-x, base_url: 'http://b.invalid'", "default", "http://b.invalid", None),
        ("http://a.invalid", "name: claude-x", "default", "http://a.invalid", "O"),
        ("http://a.invalid", "name: x, server: anthropic", "y", "https://api.anthropic.com", "A"),
    ],
)
def test_each_key_goes_only_to_its_own_server(
    monkeypatch, tmp_path, gateway, entry, name, url, key
):
    (tmp_path / "pentabus.yaml").write_text(f"models: {{default: {{{entry}}}}}")
    variables = {"OPENAI_API_KEY": "O", "ANTHROPIC_API_KEY": "A", "ANTHROPIC_BASE_URL": ""}
    for variable, value in (variables | {"OPENAI_BASE_URL": gateway}).items():
        monkeypatch.setenv(variable, value)
    model = model_named(load_settings(tmp_path), name)
    assert (url_of(model), model.api_key) == (url, key)


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    monkeypatch.setattr(request, "_imported", set())
    with AnthropicMock([]) as model, pytest.raises(SettingsError, match=r"\[anthropic\]"):
        await complete(Ledger(), configured(model), ModelCall("default", [], 0))
