"""Helpers for users' JSON values, which cross the bus as opaque text (`JsonText`)."""

from itertools import chain
from typing import Any, TypeAlias

from pydantic_core import from_json, to_json

Json: TypeAlias = Any
JsonText: TypeAlias = str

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
