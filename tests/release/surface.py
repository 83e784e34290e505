"""The public surface, a line for each thing that a user's program can depend on.

`python -m tests.release.surface` adds what is new to surface.txt. It never removes a line.
"""

import dataclasses
import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel, TypeAdapter

from pentabus import Event, Result
from pentabus.agents import attempt
from pentabus.agents.memory.archive.schema import jobs
from pentabus.agents.tools.toolbox import Toolbox
from pentabus.agents.tools.toolbox.context import Variables
from pentabus.agents.tools.toolbox.definition import Keywords
from pentabus.cli.app import app
from pentabus.coordinator import inbox
from pentabus.dashboard import api
from pentabus.evals.cases import Case
from pentabus.shared import events
from pentabus.shared.configuration import settings_from
from pentabus.shared.keys import Keys
from pentabus.shared.plan import Job
from pentabus.shared.settings import Settings

SNAPSHOT = Path(__file__).with_name("surface.txt")
MODULES = ("pentabus", "pentabus.strategy", "pentabus.testing")
FOR_HANDLERS = ("pentabus.shared.messages", "pentabus.shared.plan", "pentabus.agents.attempt")
# Users never build these.
HANDED_OUT = ("AsyncJob", "Job", "Context", "TurnContext", "Variables", "Attempt")
INTERNAL = re.compile(
    r"AsyncClient\.(check|command|endings|pause_conversations|records|redis|snapshots)"
    r"|AsyncJob\.(record|snapshot)"
    r"|\.Context\.(attached|attempt|close|mail|secrets)|Calls\.stream| takes private"
)


def _signature(name, function):
    """The first line changes if an argument moves or becomes required, and not if one is added."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in variadic]
    yield f"python {'async ' * inspect.iscoroutinefunction(function)}{name}({', '.join(required)})"
    for at, parameter in enumerate(parameters, 1):
        if parameter.name not in required:
            place = f" as argument {at}" * (parameter.kind == parameter.POSITIONAL_OR_KEYWORD)
            yield f"python {name} takes {parameter.name}{place}"


def _members(name, kind):
    yield f"python {name}"
    if dataclasses.is_dataclass(kind):
        yield from (f"python {name}.{field.name}" for field in dataclasses.fields(kind))
    elif inspect.isfunction(kind.__init__) and not issubclass(kind, BaseModel):
        attributes = re.findall(r"self\.([a-z]\w*)(?::.*)? = ", inspect.getsource(kind.__init__))
        yield from (f"python {name}.{attribute}" for attribute in attributes)
        yield from () if kind.__name__ in HANDED_OUT else _signature(name, kind.__init__)
    for member, value in vars(kind).items():
        if inspect.isfunction(value) and not member.startswith("_"):
            yield from _signature(f"{name}.{member}", value)
        elif isinstance(value, property | cached_property) and not member.startswith("_"):
            yield f"python {name}.{member}"


def python():
    yield from _members("pentabus.Context.vars", Variables)
    yield from (f"python pentabus.tool takes {option}" for option in Keywords.__annotations__)
    for module in map(import_module, MODULES):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            if inspect.isfunction(value):
                yield from _signature(name, value)
            else:
                yield from _members(name, value) if inspect.isclass(value) else [f"python {name}"]


def handlers():
    """What a replaced handler imports, and what it may call on its attempt."""
    for module in map(import_module, FOR_HANDLERS):
        for short, kind in vars(module).items():
            if inspect.isclass(kind) and kind.__module__ == module.__name__:
                name = f"{module.__name__}.{short}"
                yield from _members(name, kind)
                if dataclasses.is_dataclass(kind):
                    yield from _signature(name, kind.__init__)
    yield from _members("pentabus.agents.attempt.Spending", attempt.Spending)
    yield from _signature("pentabus.agents.attempt.Spending", attempt.Spending.__init__)


def commands(command, words="pentabus"):
    yield f"command {words}"
    for parameter in command.params:
        for spelling in (*parameter.opts, *parameter.secondary_opts):
            shown = spelling if spelling.startswith("-") else "ARGUMENT"
            yield f"command {words} {shown}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")


def fields(path, schema, root=None, seen=()):
    """Every key of a JSON Schema by its path, and the values of those that take only a few."""
    root = root or schema
    if not isinstance(schema, dict):
        return
    if (target := schema.get("$ref")) and target not in seen:
        yield from fields(path, root["$defs"][target.split("/")[-1]], root, (*seen, target))
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield (own := f"{path}.{name}" if " " in path else f"{path} {name}")
        yield from fields(own, inner, root, seen)
    for inner in (*schema.get("anyOf", ()), schema.get("items")):
        yield from fields(path, inner, root, seen)
    yield from fields(f"{path}.*", schema.get("additionalProperties"), root, seen)


def documents():
    kinds = {"settings": Settings, "job": Job, "result": Result, "event": Event, "case": Case}
    for name, kind in kinds.items():
        yield from fields(name, TypeAdapter(kind).json_schema())
    yield from (f"event type {type}" for type in re.findall(r"\b[a-z]+\.[a-z]+\b", events.__doc__))


def tools():
    toolbox = Toolbox(settings_from({"toolbox": {"allow": ["*", "bash"]}}, Path()))
    for tool in toolbox.specs():
        yield f"tool {tool.name}({', '.join(tool.parameters.get('required', ()))})"
        yield from fields(f"tool {tool.name}", tool.parameters)


def routes():
    source = inspect.getsource(api)
    for method, path in re.findall(r'"(GET|POST) (/\S*)":', source):
        named = re.findall(r'case "(\w+)":', source) if "{command}" in path else [""]
        yield from (f"http {method} /api{path.replace('{command}', name)}" for name in named)


def storage():
    keys = Keys("NAMESPACE")
    yield from (f"redis {key}" for key in vars(keys).values())
    for name, build in inspect.getmembers(keys, inspect.ismethod):
        if name not in ("__init__", "of_job"):
            words = inspect.signature(build).parameters.values()
            yield f"redis {build(*(w.name.upper() for w in words if w.default is w.empty))}"
    source = inspect.getsource(inbox) + inspect.getsource(inbox.private_in)
    read = re.findall(r'(?:_text\(fields, |\bb)"([a-z_]+)"', source)
    yield from (f"inbox {field}" for field in (*read, *inbox._VERDICTS))
    for table in jobs.metadata.tables.values():
        yield from (f"sql {table.name}.{column.name}" for column in table.columns)


def surface():
    parts = python(), commands(typer.main.get_command(app)), documents(), tools(), routes()
    lines = (line for part in (*parts, handlers(), storage()) for line in part)
    return {line for line in lines if not INTERNAL.search(line)}


def released():
    return set(SNAPSHOT.read_text().splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(released() | surface())))
