"""`pentabus doctor`, against a real Redis and scripted models."""

import pytest

from pentabus import testing
from pentabus.cli.commands.doctor import examine
from pentabus.cli.commands.doctor.models import check_model
from pentabus.testing import Calls, HttpError, ScriptedModel
from tests.agents.models.test_limits import PROPS, Site

ABLE = ["ok", {"ok": True}, Calls(("ping", {}))]
TWINS = '''
from pentabus import tool

@tool
def find_order(id: str):
    """Look up an order by its id."""

@tool(queue="gpu")
def get_order(id: str):
    """Looks orders up by id."""
'''


async def findings(source):
    return [(found.status, f"{found.text} | {found.fix}") async for found in source]


def having(found, status, *parts):
    return any(kind == status and all(p in text for p in parts) for kind, text in found)


def test_a_folder_with_nothing_wrong_passes_and_broken_settings_do_not(cli):
    report = cli.json("doctor")
    checks = {found["check"]: found["status"] for found in report["findings"]}
    assert report["ok"] and checks.pop("model") == "warning"
    assert checks == dict.fromkeys(
        ["settings", "redis", "workers", "archive", "tools", "sandbox"], "ok"
    )
    cli.settings(modles={})
    assert 'did you mean "models"' in cli("doctor", code=1).stdout


async def test_each_fault_of_a_fleet_and_its_tools_has_a_fix(
    fleet, configure, tmp_path, monkeypatch
):
    await fleet(roles=["executor", "memory"])
    (tmp_path / "twins.py").write_text(TWINS)
    monkeypatch.setattr("pentabus.cli.commands.doctor.bubblewrap", lambda: None)
    toolbox = {"modules": ["twins"], "allow": ["*", "bash"], "bash": {"require_sandbox": True}}
    agents = {"clerk": {"tools": ["get_ordr"], "prompt": "gone.md"}}
    found = await findings(examine(configure(toolbox=toolbox, agents=agents), False))
    assert having(found, "fault", "pentabus worker --role planner")
    assert not having(found, "fault", "--role executor")
    assert having(found, "warning", "fleet lacks", "find_order", "restart")
    assert having(found, "warning", "find_order and get_order are described alike")
    assert sum("alike" in text for _, text in found) == 1
    assert having(found, "fault", 'did you mean "get_order"')
    assert having(found, "fault", "gone.md")
    assert having(found, "fault", "every bash call is refused", "bubblewrap")


async def test_a_redis_that_is_down_does_not_end_the_examination(configure, tmp_path):
    found = await findings(examine(configure(redis={"url": f"unix://{tmp_path}/none"}), False))
    assert having(found, "fault", "PENTABUS_REDIS_URL") and having(found, "ok", "load here")


async def test_what_a_model_lacks_is_found_by_asking_it(configure):
    refusals = [
        HttpError(400, "json_schema is unknown"),
        "no",
        HttpError(400, "does not support tools"),
    ]
    with ScriptedModel(["ok", *refusals, HttpError(401, "bad key")]) as model:
        settings = configure(models={"m": model.settings})
        found = await findings(check_model(settings, "m", False))
        refused = await findings(check_model(settings, "m", False))
    assert having(found, "ok", "structured output: json_object; native tools: none")
    assert having(found, "warning", "did not give the JSON")
    assert having(found, "warning", "states no context size")
    assert having(refused, "fault", "bad key", "models.m.api_key")


@pytest.mark.parametrize(
    ("pages", "options", "status", "text"),
    [
        (PROPS, {}, "ok", "4,096 tokens by llama.cpp's word; 4,096 are used"),
        (PROPS, {"context_tokens": 8192, "native_tools": True}, "fault", "context_tokens: 4096"),
        (PROPS, {"context_tokens": 2048}, "ok", "context_tokens: 4096 to use it all"),
        ({"/v1/models": [{"id": "scripted", "max_model_len": 4096}]}, {}, "ok", "server's word"),
        ({"/api/ps": {"models": [{"name": "scripted"}]}}, {}, "warning", "4,096, Ollama's default"),
        ({}, {"name": "openai/gpt-5"}, "ok", "400,000 goes by the model's name"),
        ({}, {"context_tokens": 9000}, "ok", "9,000 is set in context_tokens"),
        ({}, {}, "warning", "128,000 is assumed"),
    ],
)
async def test_the_server_is_asked_once_and_the_source_of_the_size_is_told(
    configure, monkeypatch, pages, options, status, text
):
    (site := Site(monkeypatch)).pages = pages
    with ScriptedModel(ABLE) as model:
        settings = configure(models={"m": model.settings | options})
        found = await findings(check_model(settings, "m", False))
    assert having(found, "ok", "native tools: yes")
    assert having(found[-1:], status, text) and len(site.asked) == 4


async def test_ollama_loads_its_model_to_be_held_against_the_settings(configure, monkeypatch):
    Site(monkeypatch).be_ollama(name="scripted:latest", context_length=4096)
    with ScriptedModel(ABLE) as model:
        settings = configure(models={"m": model.settings | {"context_tokens": 8192}})
        found = await findings(check_model(settings, "m", True))
    assert having(found, "fault", "4,096 tokens by Ollama's word", "OLLAMA_CONTEXT_LENGTH")


@pytest.mark.parametrize(
    ("reply", "status", "text"),
    [
        ("ok", "ok", "tokens whole"),
        (
            HttpError(400, "maximum context length is 2048"),
            "fault",
            "lower models.m.context_tokens",
        ),
        (
            testing.Stream([{"usage": {"prompt_tokens": 2048}}], usage=False),
            "fault",
            "tokens: 2048",
        ),
    ],
)
async def test_a_context_that_it_does_not_state_can_be_measured(configure, reply, status, text):
    with ScriptedModel([*ABLE, reply]) as model:
        found = await findings(check_model(configure(models={"m": model.settings}), "m", True))
    assert having(found[-1:], status, text)


async def test_a_known_model_has_its_context_and_price_without_a_measurement(configure):
    with ScriptedModel(ABLE) as model:
        known = model.settings | {"server": "openai", "name": "gpt-4o"}
        found = await findings(check_model(configure(models={"m": known}), "m", True))
    assert having(found, "ok", "128,000 tokens by genai-prices")
    assert having(found, "ok", "priced as gpt-4o")


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({}, ["chat protocol, by default", "left to its server", "its price is unknown"]),
        ({"server": "openai", "price": {"input": 1}}, ["prompt_cache_key", "$1 in, $1 cached"]),
        ({"name": "claude-haiku-4-5"}, ["cache_control", "$0.1 cached and $5 out", "name alone"]),
    ],
)
async def test_the_api_the_caching_and_the_price_are_told_with_their_source(
    configure, options, told
):
    with ScriptedModel(ABLE) as model:
        settings = configure(models={"m": model.settings | options})
        found = str(await findings(check_model(settings, "m", False)))
    assert [words for words in told if words not in found] == []
