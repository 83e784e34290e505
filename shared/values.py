"""Helpers for users' JSON values, which cross the bus as opaque text (`JsonText`)."""

from itertools import chain
from typing import Any, TypeAlias

from pydantic_core import from_json, to_json

Json: TypeAlias = Any
JsonText: TypeAlias = str

# A workflow's step has this key beside its JSON, where that alone would lose something. Its output
# is then an object of the two keys. See agents/tools/toolbox/codec.py.
EXACT, VALUE = "$exact", "$value"

_CONTAINERS = frozenset({dict, list})
_KINDS = {
    type(None): "null",
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}


def dump(value: Json) -> JsonText:
    """Write a value or a pydantic model as JSON. NaN and infinity, which JSON lacks, give null."""
    return to_json(value, inf_nan_mode="null").decode()


def load(text: JsonText | bytes) -> Json:
    return from_json(text)


def shown(value: Json) -> Json:
    """Return a step's input or output as plain JSON, in which a SecretStr is masked."""
    if type(value) is not dict or EXACT not in value:
        return value
    rest = {key: part for key, part in value.items() if key != EXACT}
    return rest.get(VALUE, rest)


def preview(text: JsonText, limit: int) -> str:
    """Shorten an input or an output for a person, as `shown` would show it."""
    start, exact, _ = text[: limit + 20].partition(f',"{EXACT}":')
    if start.startswith(opening := f'{{"{VALUE}":'):
        return shorten(start.removeprefix(opening), limit)
    return shorten(start + "}" * bool(exact), limit)


def differing(before: dict[str, Json], after: dict[str, Json]) -> dict[str, Json]:
    """The arguments that are new or changed. To `==`, 0 and false would be the same."""
    return {k: v for k, v in after.items() if k not in before or dump(v) != dump(before[k])}


def edited(arguments: dict[str, Json], changes: dict[str, Json]) -> dict[str, Json]:
    """Change a call's arguments. One that changes loses its exact form, and nobody can set one."""
    changed = differing(arguments, changes)
    exact = {key: form for key, form in arguments.get(EXACT, {}).items() if key not in changed}
    after = {key: value for key, value in (arguments | changes).items() if key != EXACT}
    return after | {EXACT: exact} if exact else after


def kind_of(value: Json) -> str:
    """Name a value's type as a message to a person would."""
    return _KINDS.get(type(value), type(value).__name__)


def nests_deeper(value: Json, limit: int) -> bool:
    """Say whether lists and objects are nested more than `limit` deep."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            break
        children = chain.from_iterable([p.values() if type(p) is dict else p for p in level])
        level = [child for child in children if type(child) in _CONTAINERS]
    return bool(level)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def has_exact_form(output: JsonText) -> bool:
    """Say whether the output of a workflow's step is the object of `VALUE` and `EXACT`."""
    return output.startswith(f'{{"{VALUE}":')
