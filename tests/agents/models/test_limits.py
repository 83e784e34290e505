"""Contexts, caps on replies and prices that the settings leave open."""

import json
import subprocess
import sys

import pytest

from pentabus import testing
from pentabus.agents.models.client import ModelCall, complete_as
from pentabus.agents.models.limits import learn_limits, recall_limits
from pentabus.agents.models.providers.known_models import priced
from pentabus.agents.models.question import fitting
from pentabus.shared.errors import ModelError
from pentabus.shared.plan import Budget
from pentabus.shared.records import EXCHANGE
from pentabus.shared.settings import ModelSettings
from pentabus.testing import HttpError, ScriptedModel, Stream
from tests.agents.models.ledger import Ledger, configured, say

GPT = {"server": "openai", "name": "gpt-4o"}
THINKING = Stream([{"choices": [{"delta": {"reasoning_content": "Let me see."}}]}], end="length")


def counted(text="", end="stop", **usage):
    return Stream([text, {"choices": [], "usage": usage}], end=end, usage=False)


def caps(model):
    bodies = [request.body for request in model.requests]
    return [body.get("max_tokens") or body["max_completion_tokens"] for body in bodies]


@pytest.mark.parametrize(
    ("given", "context", "has_price"),
    [
        ({"name": "gpt-5"}, 400_000, True),
        ({"name": "gpt-5", "context_tokens": 8192}, 8192, True),
        ({"name": "gpt-of-tomorrow"}, 128_000, False),
        ({"name": "deepseek-flash", "base_url": "https://api.deepseek.com"}, 1_000_000, True),
        ({"name": "o3", "base_url": "https://a.openai.azure.com/openai/v1"}, 200_000, True),
        ({"name": "gpt-oss-20b", "base_url": "http://127.0.0.1/v1"}, 8192, False),
        ({"name": "gpt-oss-20b", "base_url": "https://gpu.invalid/v1"}, 8192, False),
    ],
)
async def test_a_model_is_looked_up_by_its_provider_and_name(given, context, has_price):
    await learn_limits(Ledger(), model := ModelSettings(**given))
    assert (model.context_tokens, priced(model, 10, 10).usd > 0) == (context, has_price)


def test_a_local_model_and_the_coordinator_do_without_the_table():
    program = (
        "import sys, pentabus.coordinator.process\n"
        "from pentabus.agents.models.providers.known_models import ModelSettings, priced\n"
        "priced(ModelSettings(name='gpt-4o', base_url='http://127.0.0.1/v1'), 1, 1)\n"
        "print('genai_prices' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.parametrize(
    "cached", [{"prompt_tokens_details": {"cached_tokens": 800}}, {"prompt_cache_hit_tokens": 800}]
)
@pytest.mark.parametrize(
    ("price", "millionths"),
    [
        (None, 200 * 2.5 + 800 * 1.25 + 10 * 10),
        ({"input": 1, "output": 2, "cached_input": 0.1}, 200 + 80 + 20),
        ({"input": 1, "output": 2}, 1000 + 20),
    ],
)
async def test_cached_tokens_are_priced(cached, price, millionths):
    ledger = Ledger(Budget(usd=1))
    with ScriptedModel(
        [counted("ok", prompt_tokens=1000, completion_tokens=10, **cached)]
    ) as model:
        await say(configured(model, **GPT, price=price), ledger)
    assert ledger.settled[0].used.usd == pytest.approx(millionths / 1e6)


async def test_a_known_models_cap_leaves_room_in_a_small_budget():
    with ScriptedModel(["ok"] * 4) as model:
        for budget in (None, Budget(tokens=32_000), Budget(tokens=5000), Budget(usd=0.05)):
            await say(configured(model, **GPT), Ledger(budget))
    assert caps(model) == [8192, 4000, 2048, 2048]


@pytest.mark.parametrize(
    "spent",
    [
        THINKING,
        Stream(["<think>Let me see"], end="length"),
        counted(
            '{"calls": [',
            "length",
            prompt_tokens=9,
            completion_tokens=2048,
            completion_tokens_details={"reasoning_tokens": 2044},
        ),
        counted("", "length", prompt_tokens=9, completion_tokens=0, total_tokens=2057),
    ],
)
async def test_a_cap_that_reasoning_used_up_is_raised_and_stays_so(spent):
    with ScriptedModel([spent, "one", "two"]) as model:
        settings = configured(model)
        assert [await say(settings), await say(settings)] == ["one", "two"]
    assert caps(model) == [2048, 8192, 8192]


@pytest.mark.parametrize(
    ("options", "expected"), [({}, [2048, 8192, 32768]), ({"max_output_tokens": 500}, [500])]
)
async def test_the_cap_rises_twice_at_most_and_never_over_the_users(options, expected):
    with ScriptedModel(lambda _: THINKING) as model:
        await say(configured(model, **options))
    assert caps(model) == expected


async def test_a_higher_cap_that_overflows_leaves_the_cut_reply():
    with ScriptedModel([THINKING, HttpError(400, "maximum context length is 4096")]) as model:
        assert await say(configured(model)) == ""


@pytest.mark.parametrize(
    "refusal",
    [
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens",
        "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
        "`max_tokens` must be less than or equal to `4096`",
    ],
)
async def test_a_servers_highest_cap_is_learnt_from_its_refusal(refusal):
    with ScriptedModel([HttpError(400, refusal), "one", "two"]) as model:
        settings = configured(model, **GPT)
        assert [await say(settings), await say(settings)] == ["one", "two"]
    assert caps(model) == [8192, 4096, 4096]


async def test_a_generous_cap_gives_way_to_a_low_rate_limit():
    refusal = HttpError(413, "Request too large on tokens per minute (TPM): Limit 8000")
    with ScriptedModel([refusal, "ok"]) as model:
        assert await say(configured(model, **GPT)) == "ok"
    assert caps(model) == [8192, 2048]


async def test_a_cut_reply_is_asked_for_again_shorter_and_not_sent_back_whole():
    call = ModelCall("default", [{"role": "user", "content": "List them"}], 0)
    with ScriptedModel([Stream(["[" + '"word",' * 800], end="length"), [1]]) as model:
        settings = configured(model)
        assert await complete_as(Ledger(), settings, call, "list", lambda t: fitting({}, t)) == [1]
    assert "cut off" in model.requests[1].last and "much shorter" in model.requests[1].last
    assert len(model.requests[1].text) < 600


@pytest.fixture
def ollama(monkeypatch):
    """Make a ScriptedModel list a model once a request with no prompt has loaded it."""
    loaded, post = [], testing._Handler.do_POST

    def answer(handler, page):
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(json.dumps(page).encode())

    def load(handler):
        if handler.path != "/api/generate":
            return post(handler)
        name = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))["model"]
        loaded.append({"name": f"{name}:latest", "context_length": 4096})
        return answer(handler, {"done": True, "done_reason": "load"})

    monkeypatch.setattr(testing._Handler, "do_POST", load)
    monkeypatch.setattr(
        testing._Handler, "do_GET", lambda h: answer(h, {"models": loaded}), raising=False
    )
    return loaded


async def test_ollama_is_asked_for_its_context_and_a_longer_prompt_is_not_sent(ollama):
    ledger = Ledger()
    with ScriptedModel(["ok"]) as model:
        settings = configured(model, server="ollama", name="gpt-oss-20b")
        await say(settings, ledger)
        with pytest.raises(ModelError, match="context of 4,096"):
            await say(settings, prompt="word " * 5000)
    assert (caps(model), len(ollama), ledger.settled[0].used.usd) == ([1024], 1, 0)
    later = configured(model)
    recall_limits(later, [EXCHANGE.decode(ledger.settled[0].exchange)])
    assert later.model("default").context_tokens == 4096


async def test_ollama_is_not_asked_when_the_context_is_set(ollama):
    with ScriptedModel(["ok"]) as model:
        await say(configured(model, server="ollama", context_tokens=16000))
    assert (caps(model), ollama) == ([4000], [])


async def test_a_job_on_a_known_reasoning_model_needs_no_limits_or_price(fleet):
    with ScriptedModel([THINKING, "Hello"]) as model:
        client = await fleet(
            models={"default": model.settings | {"server": "openai", "name": "gpt-5"}},
            agents={"default": {"strategy": "direct"}},
        )
        job = await client.submit({"goal": "Greet me", "judge": False, "budget": {"usd": 5}})
        result = await job.wait(30)
    assert (result.output, caps(model)) == ("Hello", [8192, 32768])
    assert result.usage.usd > 0


async def test_the_max_tokens_of_an_ask_is_not_raised(fleet):
    node = {"id": "a", "action": "ask", "input": {"prompt": "Well?", "max_tokens": 50}}
    with ScriptedModel([THINKING]) as model:
        client = await fleet(models={"default": model.settings})
        result = await (await client.submit({"plan": [node]})).wait(30)
    assert "50 tokens (max_tokens), most of them spent on reasoning" in result.error
