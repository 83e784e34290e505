"""Build a tool's signature from declared parameters: a JSON Schema, or its short form."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeAlias

from jsonschema import Draft202012Validator
from pydantic import FiniteFloat, TypeAdapter, ValidationError

from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.agents.tools.toolbox.signature import Signature, word_fault
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.json_schema import check_schema, misfit
from pentabus.shared.values import Json, kind_of

Builder: TypeAlias = Callable[[dict[str, Json]], Tool]  # takes the operator's options

CONTEXT = "$context"  # the Context's keyword; not an identifier, to avoid the arguments' names

_KEYWORDS = {*Draft202012Validator.VALIDATORS, "description", "default", "title", "examples"}
_SCALARS: dict[str, Json] = {"integer": int, "number": int | FiniteFloat, "boolean": bool}
_TYPES = (*_SCALARS, "string", "array", "object", "null")


def schema_of(parameters: dict[str, Json]) -> dict[str, Json]:
    """Expand `{city: {type: string, required: true}}` to a JSON Schema, unless it is one."""
    if parameters.get("type") == "object" or isinstance(parameters.get("required"), list):
        closed = {"additionalProperties": False} if "properties" in parameters else {}
        return {"type": "object", **closed, **parameters}
    properties, required = {}, []
    for name, written in parameters.items():
        field = {"type": written} if isinstance(written, str) else written
        if not isinstance(field, dict):
            raise InputError(f"parameters.{name} must be a type or an object, got {kind_of(field)}")
        for key in field.keys() - _KEYWORDS:
            raise InputError(f'unknown key "parameters.{name}.{key}"{suggest(key, _KEYWORDS)}')
        properties[name] = field = dict(field)
        if isinstance(kind := field.get("type"), str):
            field["type"] = kind.lower()
            if kind.lower() not in _TYPES:
                raise InputError(f'parameters.{name}: "{kind}" is no type{suggest(kind, _TYPES)}')
        if "default" in field:
            field["default"] = _coerce(field["default"], field)  # `${ENV}` gives text
        if not isinstance(field.get("required", []), list):
            needed = _coerce(field.pop("required"), {"type": "boolean"})
            if not isinstance(needed, bool):
                raise InputError(f"parameters.{name}.required must be true or false")
            required += [name] * needed
    return schema_of({"type": "object", "properties": properties, "required": required})


def signature_of(name: str, schema: dict[str, Json], description: str = "") -> Signature:
    check_schema(schema)
    spec = ToolSpec(name, parameters=schema)
    fields = {k: v for k, v in schema.get("properties", {}).items() if isinstance(v, dict)}

    def bind(given: dict[str, Json]) -> dict[str, Json]:
        arguments = {key: _coerce(value, fields.get(key, {})) for key, value in given.items()}
        if fault := misfit(arguments, schema):
            word_fault(spec, arguments)
            raise InputError(f"input does not fit: {fault}")
        return arguments

    defaults = {key: field["default"] for key, field in fields.items() if "default" in field}
    return Signature(description, schema, bind, defaults=defaults)


def _coerce(value: Json, field: dict[str, Json]) -> Json:
    """Read "12" and "true" as a decorated tool would, where a number or a boolean is wanted."""
    kind = field.get("type")
    if isinstance(kind, str) and kind in _SCALARS and isinstance(value, str | float):
        with suppress(ValidationError):
            return _adapter(kind).validate_python(value)
    return value


@cache
def _adapter(kind: str) -> TypeAdapter[Json]:
    return TypeAdapter(_SCALARS[kind])
