"""The strict pydantic base class of hand-written documents, and readable validation errors."""

import json
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from pentabus.shared.errors import InputError, suggest
from pentabus.shared.values import Json, kind_of, shorten

M = TypeVar("M", bound=BaseModel)

# An error shows no value that lies under one of these keys.
SECRET_KEYS = frozenset(
    {"secrets", "password", "keys", "env", "headers", "otlp_headers", "webhook_secret"}
    | {"api_key", "embedding_api_key"}
)
_EXPECTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "dict": "an object",
    "model": "an object",
}


class Strict(BaseModel):
    """A model that refuses keys it does not know."""

    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)


def validate(model: type[M], value: Json, root: str = "") -> M:
    """Build `model`, or raise an InputError that says where the first fault is and what it is."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise InputError(explain(error, model, value, root)) from None


def explain(error: ValidationError, model: type[BaseModel], value: Json, root: str = "") -> str:
    faults = error.errors(include_url=False)
    # A misspelt key also shows up as a missing one; the misspelling is the cause.
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    node, path = _place(fault["loc"], value, root)
    if fault["type"] == "extra_forbidden":
        known = _fields_at(model, fault["loc"][:-1])
        return f'{node}unknown key "{path}"{suggest(str(fault["loc"][-1]), known)}'
    if fault["type"] == "value_error":
        return f"{node}{path + ': ' if path else ''}{fault['ctx']['error']}"
    return f"{node}{path or ('it' if node else 'the document')} {_complaint(fault)}"


def _complaint(fault: ErrorDetails) -> str:
    if fault["type"] == "missing":
        return "is missing"
    kind, _, problem = fault["type"].partition("_")
    got = fault["input"]
    shown = kind_of(got)
    if isinstance(got, str | int | float) and SECRET_KEYS.isdisjoint(fault["loc"]):
        shown = shorten(json.dumps(got, ensure_ascii=False), 40)
    if kind in _EXPECTED and problem in ("type", "parsing", "from_float"):
        return f"must be {_EXPECTED[kind]}, got {shown}"
    if fault["type"] == "string_pattern_mismatch":
        return f"must match {fault['ctx']['pattern']}, got {shown}"
    return f"{fault['msg'].replace('Input should', 'must')}, got {shown}"


def _place(location: Sequence[int | str], value: Json, path: str) -> tuple[str, str]:
    """Split a location into the node that it lies in, if any, and the path from there."""
    node = ""
    for part in location:
        in_plan = path in ("plan", "nodes")
        path += f"[{part}]" if isinstance(part, int) else f".{part}" if path else part
        try:
            value = value[part]
        except (LookupError, TypeError):
            value = None
        if in_plan and isinstance(value, dict) and isinstance(value.get("id"), str):
            node, path = f'node "{shorten(value["id"], 80)}": ', ""
    return node, path


def _fields_at(model: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    keyed = False  # the next part is a mapping's key or a list's index, not a field
    for part in location:
        field = None if keyed else model.model_fields.get(str(part))
        keyed = False
        if field and (inner := _model_in(field.annotation)):
            model = inner
            keyed = getattr(field.annotation, "__origin__", None) is dict
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
