"""Contexts, caps on replies and prices that the settings leave open."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import nullcontext, suppress
from datetime import UTC, datetime

import genai_prices
import pytest

from pentabus import testing
from pentabus.agents.models.client import ModelCall, complete_as
from pentabus.agents.models.limits import learn_limits, recall_limits
from pentabus.agents.models.providers import known_models, probes
from pentabus.agents.models.providers.known_models import priced
from pentabus.agents.models.providers.quirks import dialect_of
from pentabus.agents.models.question import fitting
from pentabus.shared.errors import ModelError
from pentabus.shared.plan import Budget
from pentabus.shared.settings import ModelSettings
from pentabus.testing import HttpError, ScriptedModel, Stream
from tests.agents.models.ledger import Ledger, configured, say

GPT = {"server": "openai", "name": "gpt-4o"}
DASHSCOPE = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
PROPS = {"/props": {"default_generation_settings": {"n_ctx": 4096}, "total_slots": 4}}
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
        ({"name": "qwen-plus", "base_url": DASHSCOPE}, 1_000_000, True),
        ({"name": "qwen-max-latest", "base_url": DASHSCOPE}, 32_768, True),
        ({"name": "qwen3-max-2025-09-23", "base_url": DASHSCOPE}, 262_144, True),
        ({"name": "qwen-plus", "base_url": "https://w.cn-beijing.maas.aliyuncs.com"}, 10**6, True),
        ({"name": "gpt-5", "base_url": "https://eu.api.openai.com/v1"}, 400_000, True),
        ({"name": "claude-haiku-4-5"}, 200_000, True),
        ({"name": "qwen-of-tomorrow", "base_url": DASHSCOPE}, 128_000, False),
    ],
)
async def test_a_providers_model_is_looked_up_unasked(monkeypatch, given, context, has_price):
    monkeypatch.delattr(probes, "ask_server")
    await learn_limits(Ledger(), model := ModelSettings(**given))
    assert (model.context_tokens, priced(model, 10, 10).usd > 0) == (context, has_price)


def test_a_local_model_and_the_coordinator_do_without_the_table():
    program = (
        "import sys, pentabus.coordinator.process\n"
        "from pentabus.agents.models.providers.known_models import ModelSettings, priced\n"
        "priced(ModelSettings(name='gpt-oss-20b', base_url='http://127.0.0.1/v1'), 1, 1)\n"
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


@pytest.mark.filterwarnings("ignore:Unsupported price key")
@pytest.mark.parametrize("prompt", [1000, 200_000, 300_000])
def test_every_listed_model_costs_what_genai_prices_says(monkeypatch, prompt):
    model = ModelSettings(name="any")
    counts = {"output_tokens": 70, "cache_read_tokens": 500, "cache_write_tokens": 300}
    tokens = genai_prices.Usage(input_tokens=prompt, **counts)
    for entry in (entry for provider in known_models._providers() for entry in provider.models):
        known = known_models.KnownModel(entry=entry)
        monkeypatch.setattr(known_models, "listing", lambda _, known=known: known)
        theirs = entry.get_prices(datetime.now(UTC)).calc_price(tokens)["total_price"]
        assert priced(model, prompt, 70, 500, 300).usd == pytest.approx(float(theirs)), entry.id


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
        settings = configured(model, context_tokens=8192)
        assert [await say(settings), await say(settings)] == ["one", "two"]
    assert caps(model)[0] == 2048 and 8000 < caps(model)[1] == caps(model)[2] < 8192


@pytest.mark.parametrize(
    ("options", "expected"), [({}, [8192, 32768, 65536]), ({"max_output_tokens": 500}, [500])]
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


class Site:
    """The pages beside a ScriptedModel's: JSON, bytes, a status, or a function that gives one."""

    def __init__(self, monkeypatch):
        self.pages, self.asked, self.headers = {}, [], []
        chat = testing._Handler.do_POST

        def answer(handler):
            path = handler.path.partition("?")[0]
            if path.endswith("/chat/completions"):
                chat(handler)
                return
            handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
            self.asked.append(handler.path)
            self.headers.append(handler.headers)
            page = self.pages.get(path, 404)
            page = page() if callable(page) else page
            with suppress(ConnectionError):
                handler.send_response(page if isinstance(page, int) else 200)
                handler.send_header("Location", "/moved")
                handler.end_headers()
                handler.wfile.write(page if isinstance(page, bytes) else json.dumps(page).encode())

        monkeypatch.setattr(testing._Handler, "do_POST", answer)
        monkeypatch.setattr(testing._Handler, "do_GET", answer, raising=False)

    def be_ollama(self, **entry):
        """List a model once a request with no prompt has loaded it."""

        def load():
            self.pages["/api/ps"] = {"models": [{"name": "x"}, entry]}
            return {"done": True, "done_reason": "load"}

        self.pages = {"/api/ps": {"models": []}, "/api/generate": load}


@pytest.fixture
def site(monkeypatch):
    return Site(monkeypatch)


@pytest.fixture
def server(site):
    with ScriptedModel(lambda _: "ok") as model:
        yield model


async def learnt(server, /, **options):
    await learn_limits(Ledger(), model := ModelSettings(**server.settings | options))
    return model


def listed(**fields):
    return {
        "/v1/models": {"data": [{"id": "x", "context_length": 999}, {"id": "GPT-4o", **fields}]}
    }


def studio(**fields):
    return {"/api/v0/models": {"data": [{"id": "gpt-4o", "max_context_length": 131_072, **fields}]}}


@pytest.mark.parametrize(
    "pages",
    [
        PROPS,
        PROPS | {"/api/ps": {"models": []}},
        {"/props": {"default_generation_settings": {"n_ctx": 0}}} | listed(meta={"n_ctx": 4096}),
        {"/api/ps": {"models": [{"name": "gpt-4o:latest", "context_length": 4096}]}},
        studio(state="loaded", loaded_context_length=4096),
        listed(max_model_len=4096),
        listed(context_length=9000, top_provider={"context_length": 4096}),
        listed(context_window="4096"),
        listed(max_input_tokens=4096.0),
        {"/v1/models": [{"id": "gpt-4o", "context_length": 4096}]},
        {"/v1/models": {"data": [{"id": "/weights", "max_model_len": 4096}]}},
        {"/v1/models": [{"id": "gpt-4o", "parent": "b"}, {"id": "b", "max_model_len": 4096}]},
    ],
)
async def test_a_stated_size_holds_the_prompt_and_the_cap(site, server, pages):
    site.pages, settings, ledger = pages, configured(server, name="gpt-4o"), Ledger()
    await say(settings)
    await say(settings, ledger, prompt="word " * 3400)
    with pytest.raises(ModelError, match="context of 4,096"):
        await say(settings, prompt="word " * 5000)
    reserved = ledger.reserved[0].most
    assert caps(server) == [1024, 4096 - reserved.prompt_tokens] and len(site.asked) == 4


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("gpt-4o", 128_000),
        ("OpenAI/GPT-5", 400_000),
        ("azure/gpt-5-2025-08-07", 400_000),
        ("openrouter/openai/o3:batch", 200_000),
        ("us.anthropic.claude-3-5-haiku-20241022-v1:0", 200_000),
        ("Qwen/Qwen3-Coder-480B-A35B-Instruct", 262_144),
        ("auto", 128_000),
        ("our-own-7b", 128_000),
    ],
)
async def test_a_gateway_that_states_nothing_goes_by_name(server, name, size):
    await say(settings := configured(server, name=name))
    assert settings.model("default").context_tokens == size
    assert caps(server) == [8192]


@pytest.mark.parametrize(
    ("name", "pages", "usd"),
    [
        ("openai/GPT-4o", {}, 2.5),
        ("us.anthropic.claude-3-5-haiku-20241022-v1:0", {}, 0.8),
        ("gemini-2.5-flash", {}, 0.3),
        ("gpt-4o", PROPS, None),
        ("gpt-4o", listed(max_model_len=4096, owned_by="vllm"), None),
        ("gpt-4o:free", {}, None),
        ("gpt-oss-20b", {}, None),
        ("deepseek-r1", {}, None),
        ("qwen3-32b", {}, None),
    ],
)
async def test_a_name_gives_a_price_only_if_nobody_else_can_run_the_model(
    site, server, name, pages, usd
):
    site.pages = pages
    usage = priced(await learnt(server, name=name), 1000, 0)
    assert (usage.usd * 1000, usage.unpriced) == (pytest.approx(usd or 0), usd is None)


def test_other_addresses_of_a_provider_and_cache_writes_are_priced():
    def usd(name, host, **more):
        return priced(
            ModelSettings(name=name, base_url=f"https://{host}/v1", **more), 1000, 0, 0, 100
        ).usd

    llama = "meta-llama/Llama-3.3-70B-Instruct-Turbo"
    assert usd(llama, "api.together.ai") == usd(llama, "api.together.xyz") > 0
    assert usd("gpt-4o", "eu.api.openai.com") == pytest.approx(0.00275)
    assert usd("x", "a.invalid", price={"input": 1, "cache_write": 2}) == pytest.approx(0.0011)


@pytest.mark.parametrize("host", ["api.together.ai", "api.groq.com/openai", "api.anthropic.com"])
async def test_a_provider_is_asked_for_a_size_that_is_not_listed(monkeypatch, host):
    async def fetch(client, base, path):
        assert path.endswith("/v1/models")
        return probes._Page([{"id": "new", "context_length": 5000}])

    monkeypatch.setattr(probes, "_fetch", fetch)
    await learn_limits(Ledger(), model := ModelSettings(name="new", base_url=f"https://{host}/v1"))
    assert model.context_tokens == 5000


async def test_lm_studio_loads_its_model_before_the_first_prompt_is_fitted(site, server):
    loaded = studio(state="loaded", loaded_context_length=6000)
    site.pages = studio(state="not-loaded")
    site.pages["/api/v0/completions"] = lambda: site.pages.update(loaded)
    assert (await learnt(server, name="gpt-4o")).context_tokens == 6000


@pytest.mark.parametrize(
    "page",
    [
        *(b"", b"<html>", b"\xff\xfe\xfd", None, "text", [None, 1, []], 302, 401),
        pytest.param(b"[" * 100_000, id="deep"),
        {"data": {"id": "scripted"}, "models": "x", "default_generation_settings": []},
        {"data": [None, {"id": None, "state": []}, {"id": [{}], "context_length": 4096}]},
        *(
            {"data": [{"id": "scripted", "max_model_len": size}]}
            for size in (0, -1, True, 7, 10**30, "big", [4096], float("inf"), float("nan"))
        ),
    ],
)
async def test_an_absurd_answer_counts_as_none_and_no_redirect_is_followed(site, server, page):
    site.pages = dict.fromkeys(["/props", "/api/ps", "/api/v0/models", "/v1/models"], page)
    await learn_limits(Ledger(), model := await learnt(server))
    assert (model.context_tokens, len(site.asked)) == (128_000, 4)


async def test_settings_that_cannot_be_sent_are_left_for_the_call_to_report(site, server):
    for options in ({"api_key": "clé"}, {"base_url": "http://127.0.0.1:port"}, {"base_url": "v1"}):
        assert (await learnt(server, **options)).context_tokens == 128_000
    assert site.asked == []


async def test_the_probes_keep_the_addresss_prefix_query_and_key(site, server):
    await learnt(server, base_url=server.base_url.replace("/v1", "/a/v1?team=b"), api_key="k")
    paths = ["/a/api/ps", "/a/api/v0/models", "/a/props", "/a/v1/models"]
    assert sorted(site.asked) == [f"{path}?team=b" for path in paths]
    assert {headers["Authorization"] for headers in site.headers} == {"Bearer k"}


async def test_calls_that_start_at_once_share_probes_that_go_side_by_side(site, server):
    together = threading.Barrier(5, timeout=10)
    for path in ("/props", "/api/ps", "/api/v0/models", "/v1/models"):
        site.pages[path] = lambda path=path: (together.wait(), PROPS.get(path, 404))[1]
    model = ModelSettings(**server.settings)
    first, *others = [asyncio.create_task(learn_limits(Ledger(), model)) for _ in range(200)]
    await asyncio.sleep(0)
    first.cancel()
    copy = model.model_copy(deep=True)
    await asyncio.gather(asyncio.to_thread(together.wait), *others)
    assert (model.context_tokens, copy.context_tokens, len(site.asked)) == (4096, 128_000, 4)


async def test_a_server_that_is_down_or_starting_is_asked_again(site, server):
    with ScriptedModel() as gone:
        pass
    model = await learnt(gone)
    model.base_url = server.base_url
    site.pages = dict.fromkeys(["/props", "/api/ps", "/api/v0/models", "/v1/models"], 503)
    for _ in range(5):
        await learn_limits(Ledger(), model)
    site.pages = PROPS
    await learn_limits(Ledger(), model)
    assert model.context_tokens == 4096


async def test_a_page_that_hangs_delays_only_three_calls(site, server, monkeypatch):
    monkeypatch.setattr(probes, "_SECONDS", 0.3)
    site.pages = {"/props": (over := threading.Event()).wait}
    model = await learnt(server)
    for _ in range(5):
        await learn_limits(Ledger(), model)
    over.set()
    assert site.asked.count("/props") == 3


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (studio(state="not-loaded"), studio(state="loaded", loaded_context_length=6000)),
        (
            {"/props": {"role": "router", "default_generation_settings": {"n_ctx": 0}}},
            listed(meta={"n_ctx": 6000}),
        ),
        (
            {"/api/ps": {"models": []}},
            {"/api/ps": {"models": [{"name": "gpt-4o", "context_length": 6000}]}},
        ),
    ],
)
async def test_a_model_that_is_not_loaded_yet_is_asked_about_again(site, server, before, after):
    site.pages = before
    model = await learnt(server, name="gpt-4o")
    site.pages = before | after
    await learn_limits(Ledger(), model)
    assert model.context_tokens == 6000


@pytest.mark.parametrize(("stated", "size"), [(16_384, 16_384), (None, 4096), (-1, 4096)])
async def test_ollama_on_any_port_loads_its_model_and_never_goes_by_name(
    site, server, stated, size
):
    site.be_ollama(name="gpt-5:latest", context_length=stated)
    await learn_limits(Ledger(), model := await learnt(server, name="gpt-5"))
    assert (model.context_tokens, dialect_of(model).truncates) == (size, True)
    assert site.asked.count("/api/generate") == 1


async def test_an_ollama_that_cannot_be_asked_has_its_small_default(server):
    assert (await learnt(server, name="gpt-5", server="ollama")).context_tokens == 4096


async def test_a_size_that_is_set_wins_and_loads_no_model(site, server):
    site.be_ollama(name="scripted", context_length=4096)
    for options in ({"server": "ollama"}, {"native_tools": True}):
        await say(configured(server, context_tokens=16000, **options))
    assert site.asked == []
    await say(configured(server, context_tokens=16000))
    assert caps(server) == [4000] * 3 and "/api/generate" not in site.asked


@pytest.mark.parametrize(
    ("pages", "options", "tools", "prefers_json"),
    [
        (PROPS, {}, True, True),
        (PROPS, {"context_tokens": 2000}, True, True),
        (PROPS, {"native_tools": True}, True, False),
        (PROPS, {"native_tools": False}, False, False),
        ({}, {"server": "llama.cpp"}, True, True),
        ({}, {"server": "llama.cpp", "native_tools": True}, True, False),
        (listed(max_model_len=4096), {}, True, False),
    ],
)
async def test_llama_cpp_prefers_json(site, server, pages, options, tools, prefers_json):
    site.pages = pages
    dialect = dialect_of(await learnt(server, **options))
    assert (dialect.tools, dialect.prefers_json) == (tools, prefers_json)


async def test_a_replay_asks_no_server_and_keeps_the_recorded_size_and_cap(site, server):
    site.pages, ledger, replay = PROPS, Ledger(), Ledger()
    replay.stand_in = object()
    await learn_limits(replay, ModelSettings(**server.settings))
    assert site.asked == []
    await say(configured(server), ledger, prompt="word " * 3400)
    recall_limits(later := configured(server), [ledger.settled[0].exchange])
    await say(later, prompt="word " * 3400)
    assert later.model("default").context_tokens == 4096 and len(site.asked) == 4
    assert caps(server)[0] == caps(server)[1] < 1024


async def test_a_recorded_size_that_was_only_assumed_refuses_no_prompt(server):
    await say(configured(server), ledger := Ledger())
    exchange = ledger.settled[0].exchange
    exchange.context_tokens = 8192
    recall_limits(later := configured(server), [exchange])
    assert await say(later, prompt="word " * 9000) == "ok"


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


@pytest.mark.parametrize(("read", "context"), [(4090, 4096), (20_000, 128_000)])
async def test_a_prompt_that_ollama_cut_behind_a_gateway_is_not_answered(read, context):
    last = {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": read}}
    with ScriptedModel([Stream(["ok", last], usage=False)]) as model:
        settings, is_cut = configured(model), read < 20_000
        with pytest.raises(ModelError, match="read 4,090 tokens") if is_cut else nullcontext():
            assert await say(settings, prompt="word " * 20_000) == "ok"
    assert settings.model("default").context_tokens == context
