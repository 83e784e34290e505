import json
import os
import sys

import pytest

from pentabus import Agent
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.shared.configuration import load_settings, settings_from
from pentabus.shared.errors import SettingsError

HANDLERS = """
import datetime, os, pathlib
from pentabus import Context, tool
pathlib.Path(__file__).parent.with_name("imported").touch()

def forecast(city, days=0, day: datetime.date | None = None, *, ctx: Context):
    return [city, days, day and day.isoweekday(), bool(ctx.idempotency_key)]

async def double(n: int):
    return 2 * n

def pid():
    return os.getpid()

@tool(approval=True)
def guarded(): ...
"""
SHORT = {
    "city": {"type": "string", "required": True},
    "days": {"type": "integer", "default": 3, "maximum": 7},
    "day": "string",
}
FORECAST = {"name": "forecast", "handler": "tools.weather.forecast", "parameters": SHORT}
TOOL_FILE = "name: ping\nhttp: {url: 'http://${PING_HOST:-example.com}/'}\n"


@pytest.fixture(autouse=True)
def handlers(tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/weather.py").write_text(HANDLERS)


@pytest.mark.parametrize("lazy", [False, True])
async def test_a_handler_gets_checked_arguments_and_a_context(fleet, call, tmp_path, lazy):
    double = {"name": "double", "handler": "tools.weather:double", "lazy": lazy}
    double["parameters"] = {"type": "object", "properties": {"n": {"type": "integer"}}}
    client = await fleet(declared=[FORECAST | {"lazy": lazy}, double])
    assert (tmp_path / "imported").exists() != lazy
    node = await call(client, "forecast", city="Oslo", day="2026-01-05")
    assert node.output == ["Oslo", 3, 1, True]
    node = await call(client, "forecast", city="Oslo", days="2")
    assert node.output == ["Oslo", 2, None, True]
    assert (
        "greater than the maximum of 7" in (await call(client, "forecast", city="", days=8)).error
    )
    assert (await call(client, "double", n=4)).output == 8


async def test_an_isolated_tool_is_found_by_name_in_another_process(redis_url, tmp_path):
    entry = {"name": "pid", "handler": "tools.weather.pid", "isolation": "process"}
    settings = {"redis": {"url": redis_url, "namespace": "isolated-yaml"}, "tools": [entry]}
    (tmp_path / "pentabus.yaml").write_text(json.dumps(settings))
    result = await Agent(settings_path=tmp_path).arun({"plan": [{"id": "it", "action": "pid"}]})
    assert result.status == "done"
    assert result.output != os.getpid()


def test_the_short_form_forgives_letter_case_and_quoted_numbers(tmp_path):
    typed = SHORT | {"days": {"type": "Integer", "default": "3", "required": "no"}}
    tools = Toolbox(settings_from({"tools": [FORECAST | {"parameters": typed}]}, tmp_path)).tools
    assert tools["forecast"].spec.parameters["properties"]["days"] == {
        "type": "integer",
        "default": 3,
    }


def test_options_pass_through(tmp_path):
    options = {"read_only": True, "timeout": 10, "retry": 2, "cache": 5, "isolation": "process"}
    tool = Toolbox(settings_from({"tools": [FORECAST | options]}, tmp_path)).tools["forecast"]
    assert tool.options.model_dump(include=set(options)) == options
    assert tool.spec.parameters["required"] == ["city"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"retry": 2}, r'tools\[0\]: tool "forecast": retry is refused: .* not idempotent'),
        ({"timeuot": 2}, 'unknown key "timeuot"; did you mean "timeout"'),
        ({"handler": None}, "exactly one of handler, http, openapi, mcp"),
        ({"handler": "tools.weather.forcast"}, 'did you mean "forecast"'),
        ({"handler": "tools.weather.guarded"}, "is a @tool already"),
        ({"parameters": {"city": {"requird": True}}}, 'did you mean "required"'),
        (
            {"parameters": {"city": "str"}},
            'parameters.city: "str" is no type; did you mean "string"',
        ),
        ({"parameters": {"town": "string"}}, 'has no argument "town"'),
        ({"parameters": {}}, 'needs the argument "city"'),
        ({"parameters": None, "lazy": True}, "must declare its parameters"),
        ({"approval": "dayz > 2"}, 'no argument "dayz"'),
    ],
)
def test_a_wrong_declaration_says_why(tmp_path, change, message):
    with pytest.raises(SettingsError, match=message):
        Toolbox(settings_from({"tools": [FORECAST | change]}, tmp_path))


def test_files_in_the_tools_folder_are_read_beside_a_settings_file(tmp_path):
    (tmp_path / "tools/one.YML").write_text(TOOL_FILE.replace("\n", "\r\n"), "utf-8-sig")
    (tmp_path / "tools/many.yaml").write_text("- {name: double, handler: tools.weather.double}")
    (tmp_path / "tools/api.json").write_text('{"openapi": "3.1.0", "paths": {}}')
    assert load_settings(tmp_path).tools == []
    (tmp_path / "pentabus.yaml").touch()
    assert {"ping", "double"} <= set(Toolbox(load_settings(tmp_path)).tools)
    (tmp_path / "pentabus.yaml").write_text("tools: [{name: ping, handler: tools.weather.double}]")
    with pytest.raises(SettingsError, match=r'named "ping", in tools\[0\] and tools/one.YML'):
        Toolbox(load_settings(tmp_path))


async def test_a_file_tool_cannot_declare_or_change_tools(fleet, call, tmp_path):
    (tmp_path / "api.yaml").write_text("{openapi: 3.1.0, paths: {}}")
    client = await fleet(declared=[FORECAST, {"openapi": "api.yaml"}])
    for path in ("tools/new.yaml", "tools/weather.py", "tools.py", "api.yaml"):
        assert "may not change" in (await call(client, "write_file", path=path, content="")).error
    assert (await call(client, "write_file", path="notes.md", content="")).status == "done"


def test_installed_packages_offer_tools_by_entry_point(tmp_path, caplog):
    (tmp_path / "kit-1.0.dist-info").mkdir()
    (tmp_path / "kit-1.0.dist-info/METADATA").write_text("Name: kit\nVersion: 1.0\n")
    (tmp_path / "kit-1.0.dist-info/entry_points.txt").write_text(
        "[pentabus.tools]\nall = installed_kit\none = installed_kit:double\nbad = absent_kit\n"
    )
    (tmp_path / "installed_kit.py").write_text(HANDLERS)
    sys.path.append(str(tmp_path))
    tools = Toolbox(settings_from({}, tmp_path / "elsewhere")).tools
    assert {"guarded", "double", "forecast"}.intersection(tools) == {"guarded", "double"}
    assert '"absent_kit" are left out' in caplog.text
