"""A program that follows a release's user docs keeps working. surface.txt lists what they show."""

import inspect
import re
from functools import cache
from itertools import product
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer
from pydantic import TypeAdapter

from pentabus import Event, Result
from pentabus.agents.memory.archive.schema import jobs
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.cli.app import app
from pentabus.coordinator import inbox
from pentabus.dashboard import api
from pentabus.evals.cases import Case
from pentabus.shared import events
from pentabus.shared.configuration import settings_from
from pentabus.shared.keys import Keys
from pentabus.shared.plan import JobSpec
from pentabus.shared.settings import Settings

DOCUMENTS = {"settings": Settings, "job": JobSpec, "result": Result, "event": Event, "case": Case}


def members(owner):
    if inspect.ismodule(owner):
        return getattr(owner, "__all__", dir(owner))
    assigned = re.findall(r"self\.(\w+)", inspect.getsource(owner))
    return {*dir(owner), *inspect.get_annotations(owner), *assigned}


def words_after(words):
    command = typer.main.get_command(app)
    for word in words:
        command = command.commands[word]
    flags = (flag for p in command.params for flag in (*p.opts, *p.secondary_opts))
    return {*flags, *getattr(command, "commands", ())}


def keys_at(path, schema, root=None):
    """The keys that a JSON Schema allows at this path, or the values if it allows only a few."""
    root = root or schema
    if not isinstance(schema, dict):
        return set()
    if target := schema.get("$ref"):
        return keys_at(path, root["$defs"][target.split("/")[-1]], root)
    forms = (keys_at(path, form, root) for form in (*schema.get("anyOf", ()), schema.get("items")))
    inner = {"*": schema.get("additionalProperties"), **schema.get("properties", {})}
    own = keys_at(path[1:], inner.get(path[0]), root) if path else {*inner, *schema.get("enum", ())}
    return own.union(*forms)


@cache
def schema_of(kind):
    if kind != "tool":
        return TypeAdapter(DOCUMENTS[kind]).json_schema()
    tools = Toolbox(settings_from({"toolbox": {"allow": ["*", "bash"]}}, Path())).specs()
    return {"properties": {tool.name: tool.parameters for tool in tools}}


def routes(method):
    source = inspect.getsource(api)
    paths, commands = (
        re.findall(rf'"{method} (/\S*)":', source),
        re.findall(r'case "(\w+)"', source),
    )
    return {path.replace("{command}", command) for path in paths for command in commands}


def offered(kind, *owner):
    match kind:
        case "python":
            return members(resolve_name(*owner))
        case "command":
            return words_after(owner)
        case "http":
            return routes(*owner)
        case "inbox":
            return re.findall(r'"(\w+)"', inspect.getsource(inbox))
        case "event-type":
            return events.__doc__.split()
        case "redis":
            keys = Keys("default")
            return {
                keys.format,
                keys.inbox,
                keys.events("ID"),
                keys.result("ID"),
                keys.receipt("ID"),
            }
        case "sql":
            return jobs.metadata.tables[owner[0]].columns.keys()
    return keys_at(owner[0].split(".") if owner else (), schema_of(kind))


def accepts(function, parameters):
    """Whether it can be called in every way that `parameters` allows, with the same meaning."""
    shown = inspect.signature(eval(f"lambda {parameters}: None")).parameters.values()
    real = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    placed = [p.name for p in shown if p.kind != p.KEYWORD_ONLY]
    try:
        inspect.Signature(real).bind(*(p for p in shown if p.default is p.empty))
        inspect.Signature(real).bind(*placed, **{p.name: 0 for p in shown if p.name not in placed})
    except TypeError:
        return False
    return placed == [p.name for p in real[: len(placed)]]


def broken(line):
    """The names in a line of surface.txt that no longer work as it says."""
    if call := re.fullmatch(r"call (.*?)\((.*)\)", line):
        names = map(".".join, product(*(part.split("|") for part in call[1].split("."))))
        return [name for name in names if not accepts(resolve_name(name), call[2])]
    owner, names = line.split(": ")
    return sorted(set(names.split()).difference(offered(*owner.split())))


def test_all_that_the_released_docs_show_is_still_there():
    lines = re.findall(r"(?m)^\w.*", Path(__file__).with_name("surface.txt").read_text())
    assert {line: names for line in lines if (names := broken(line))} == {}


@pytest.mark.parametrize(
    "line",
    [
        "python pentabus.Agent: client gone",
        "call pentabus.Job.answer(node)",
        "call pentabus.Job.answer(text, node)",
        "call pentabus.Job.answer(node, text, *, gone=...)",
        "command run: --json --gone",
        "settings models.*.api: chat gone",
        "tool grep: path gone",
        "http POST: /jobs /jobs/{id}/gone",
        "sql jobs: goal gone",
    ],
)
def test_what_is_gone_is_noticed(line):
    assert len(broken(line)) == 1
