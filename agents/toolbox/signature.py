"""Read a function's signature and docstring into JSON Schemas and a validator."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired, get_args

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from pentabus.agents.toolbox.context import Context
from pentabus.shared.catalog import ToolSpec, check_call
from pentabus.shared.errors import InputError, SettingsError, describe
from pentabus.shared.plumbing.validation import Strict, explain
from pentabus.shared.values import Json, dump, load


@dataclass(slots=True)
class Signature:
    """A tool's schemas and validator. A tool that brings its own schema builds one directly."""

    description: str
    parameters: dict[str, Json]
    bind: Callable[[dict[str, Json]], dict[str, Any]]  # JSON to keyword arguments, or InputError
    returns: dict[str, Json] | None = None
    defaults: dict[str, Json] = field(default_factory=dict)
    context: str | None = None  # the parameter that takes the Context


def read_signature(function: Callable[..., Any], name: str) -> Signature:
    from docstring_parser import parse

    try:
        signature = inspect.signature(function, eval_str=True)
    except (NameError, ValueError) as error:
        raise SettingsError(f"its signature cannot be read: {describe(error)}") from None
    fields: dict[str, Any] = {}
    defaults: dict[str, Json] = {}
    context = None
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    for key, parameter in signature.parameters.items():
        shape = Any if parameter.annotation is parameter.empty else parameter.annotation
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise SettingsError(f'arguments are passed by name, which "{parameter}" does not allow')
        if parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
        elif shape is Context or Context in get_args(shape):
            context = key
        elif parameter.default is parameter.empty:
            fields[key] = shape
        elif isinstance(parameter.default, FieldInfo):
            fields[key] = Annotated[shape, parameter.default]
        else:
            fields[key] = NotRequired[shape]
            if isinstance(parameter.default, str | int | float | list | dict | None):
                defaults[key] = load(dump(parameter.default))
    try:
        adapter = TypeAdapter(with_config(config)(TypedDict("Arguments", fields)))  # type: ignore[operator]
        parameters = adapter.json_schema(schema_generator=_Compact)
    except PydanticUserError as error:
        reason = error.message.split(". ")[0]
        raise SettingsError(f"its arguments must be JSON or pydantic models: {reason}") from None

    docstring = parse(inspect.getdoc(function) or "")
    described = {entry.arg_name: entry.description for entry in docstring.params}
    for key, schema in parameters["properties"].items():
        if text := described.get(key):
            schema.setdefault("description", " ".join(text.split()))
        if defaults.get(key) is not None:
            schema["default"] = defaults[key]
    description = f"{docstring.short_description or ''} {docstring.long_description or ''}"
    spec = ToolSpec(name, parameters=parameters)

    def bind(arguments: dict[str, Json]) -> dict[str, Any]:
        try:
            return adapter.validator.validate_python(arguments)  # type: ignore[no-any-return]
        except ValidationError as error:
            word_fault(spec, arguments)
            raise InputError(explain(error, Strict, arguments, "input")) from None

    returns = _returns(signature.return_annotation)
    return Signature(" ".join(description.split()), parameters, bind, returns, defaults, context)


def word_fault(spec: ToolSpec, arguments: dict[str, Json]) -> None:
    """For a common mistake in the arguments, raise the same message as plan validation does."""
    check_call({spec.name: spec}, spec.name, arguments, resolved=True)


def _returns(shape: Any) -> dict[str, Json] | None:
    if shape is inspect.Signature.empty:
        return None
    try:
        return (
            TypeAdapter(shape).json_schema(mode="serialization", schema_generator=_Compact) or None
        )
    except PydanticUserError:
        return None  # what it really returns is checked at each call


class _Compact(GenerateJsonSchema):
    """Schemas go into prompts: keep fields in their order, and leave out titles."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: dict[str, Json], parent_key: str | None = None) -> dict[str, Json]:
        for schema in (value, *value.get("$defs", {}).values()):
            schema.pop("title", None)
        return value
