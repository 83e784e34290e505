"""The catalog of tools that Executors publish, and the check of a call against its schema."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeAlias

from pentabus.shared.errors import InputError, suggest
from pentabus.shared.plans.references import is_reference
from pentabus.shared.values import Json, dump, kind_of, shorten

ISOLATED = "isolated"  # the queue of isolated tools, which must not hold up the others
FILE_TOOLS = frozenset({"read_file", "query", "ls", "find"})  # without one, no `look` node runs
SHOWS_FILE = ("read_file", "write_file", "chart")  # after these, a model knows what a file holds
_TYPES: dict[str, tuple[str, type | tuple[type, ...]]] = {
    "string": ("text", str),
    "integer": ("a whole number", (int, float)),
    "number": ("a number", (int, float)),
    "boolean": ("true or false", (bool, int, str)),
    "array": ("a list", list),
    "object": ("an object", dict),
    "null": ("null", type(None)),
}


@dataclass(slots=True)
class ToolSpec:
    name: str
    description: str = ""
    parameters: dict[str, Json] = field(default_factory=dict)  # a JSON Schema of type object
    returns: dict[str, Json] | None = None
    idempotent: bool = False
    read_only: bool = False
    queue: str = "executor"
    threaded: bool = False  # a plain `def`, which needs one of a worker's few threads
    agent: bool = False
    built_in: bool = False
    repeatable: bool = False  # a Planner may mean the same call twice
    workflow: bool = False
    step_only: bool = False  # it is here because a workflow uses it, and only workflows may


Catalog: TypeAlias = Mapping[str, ToolSpec]


def threads_of(queue: str) -> str:
    """Name the separate queue for threaded tools, which keeps them from delaying async ones."""
    return f"{queue}:threads"


def allows(patterns: Iterable[str] | None, name: str) -> bool:
    return patterns is None or any(fnmatchcase(name, pattern) for pattern in patterns)


def narrow(catalog: Catalog, patterns: Iterable[str] | None) -> Catalog:
    if patterns is None:
        return catalog
    return {name: tool for name, tool in catalog.items() if allows(patterns, name)}


def unknown_tool(name: str, known: Iterable[str]) -> str:
    return f'the tool "{shorten(name, 80)}" is unknown or not allowed{suggest(name, known)}'


def check_call(
    catalog: Catalog,
    action: str,
    arguments: dict[str, Json],
    retry: int | None = None,
    *,
    resolved: bool = False,
) -> None:
    """Refuse a call that cannot work whatever its references hold. The Executor checks the rest.

    In `resolved` arguments, `${{ }}` is plain text.
    """
    tool = catalog.get(action)
    if tool is None:
        raise InputError(unknown_tool(action, catalog))
    check_retry(tool, retry)
    properties = tool.parameters.get("properties", {})
    for name, value in arguments.items():
        if name in properties:
            templated = not resolved and isinstance(value, str) and "${{" in value
            if templated and is_reference(value):
                continue
            if wanted := _mismatch(value, properties[name], templated):
                got = shorten(dump(value), 40) if isinstance(value, str) else kind_of(value)
                raise InputError(f"input.{name} must be {wanted}, got {got}")
        elif tool.parameters.get("additionalProperties") is False:
            raise InputError(f'{action} has no argument "{name}"{suggest(name, properties)}')
    for name in tool.parameters.get("required", ()):
        if name not in arguments:
            raise InputError(f"input.{name} is missing; {action} needs it")


def check_retry(tool: ToolSpec, retry: int | None) -> None:
    if retry and not tool.idempotent:
        raise InputError(
            f'retry is refused: "{tool.name}" is not idempotent, '
            "so a second attempt could repeat its effect"
        )


def _mismatch(value: Json, schema: Json, templated: bool) -> str | None:
    """Say what `schema` wants if `value` cannot match it. Templated text still has references."""
    if not isinstance(schema, dict):
        return None
    if options := schema.get("anyOf"):
        wanted = [_mismatch(value, option, templated) for option in options]
        return None if None in wanted else " or ".join(filter(None, wanted))
    if "enum" in schema and not templated:
        return None if value in schema["enum"] else "one of " + dump(schema["enum"])
    kind = schema.get("type")
    if not isinstance(kind, str) or kind not in _TYPES or isinstance(value, _TYPES[kind][1]):
        return None
    if kind in ("integer", "number") and isinstance(value, str) and (templated or _numeric(value)):
        return None
    return _TYPES[kind][0]


def _numeric(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
