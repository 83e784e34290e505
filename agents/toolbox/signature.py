"""Read a function's signature and docstring into JSON Schemas and a validator."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, NotRequired, get_args

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from pentabus.agents.toolbox.callables import bound_keywords, innermost, resolve
from pentabus.agents.toolbox.context import Context
from pentabus.shared.catalog import ToolSpec, check_call
from pentabus.shared.errors import InputError, SettingsError, describe
from pentabus.shared.plumbing.validation import Strict, explain
from pentabus.shared.values import Json, dump, load

_HIDDEN = object()
_PLAIN = (str, int, float, bool)


@dataclass(slots=True)
class Signature:
    """A tool's schemas and validator. A tool that brings its own schema builds one directly."""

    description: str
    parameters: dict[str, Json]
    bind: Callable[[dict[str, Json]], dict[str, Any]]  # JSON to keyword arguments, or InputError
    returns: dict[str, Json] | None = None
    defaults: dict[str, Json] = field(default_factory=dict)
    context: str | None = None  # the parameter that takes the Context
    positional: inspect.Signature | None = None  # if some arguments cannot be passed by name
    typed: Callable[[Json], Any] = lambda output: output  # its output, as the type that it returns


def read_signature(function: Callable[..., Any], name: str) -> Signature:
    from docstring_parser import parse

    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"its signature cannot be read: {describe(error)}") from None
    fields: dict[str, Any] = {}
    defaults: dict[str, Json] = {}
    context, bound = None, bound_keywords(function)
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    hidden = set(bound)
    for key, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
        elif key in bound:
            continue
        elif (shape := _shape(parameter, function)) is Context or Context in get_args(shape):
            context = key
        elif shape is _HIDDEN:
            hidden.add(key)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            fields[key] = NotRequired[list[shape]]  # type: ignore[valid-type]
        elif parameter.default is parameter.empty:
            fields[key] = shape
        elif isinstance(parameter.default, FieldInfo):
            fields[key] = Annotated[shape, parameter.default]
        else:
            fields[key] = NotRequired[shape]
            if isinstance(parameter.default, str | int | float | list | dict | None):
                with suppress(ValueError):
                    defaults[key] = load(dump(parameter.default))
    try:
        adapter = TypeAdapter(with_config(config)(TypedDict("Arguments", fields)))  # type: ignore[operator]
        parameters = adapter.json_schema(schema_generator=_Compact)
    except PydanticUserError as error:
        reason = error.message.split(". ")[0]
        raise SettingsError(f"its arguments must be JSON or pydantic models: {reason}") from None

    docstring = parse(inspect.getdoc(innermost(function)) or "")
    described = {entry.arg_name.lstrip("*"): entry.description for entry in docstring.params}
    for key, schema in parameters["properties"].items():
        if text := described.get(key):
            schema.setdefault("description", " ".join(text.split()))
        if defaults.get(key) is not None:
            schema["default"] = defaults[key]
    description = f"{docstring.short_description or ''} {docstring.long_description or ''}"
    spec = ToolSpec(name, parameters=parameters)

    def bind(arguments: dict[str, Json]) -> dict[str, Any]:
        for key in hidden.intersection(arguments):  # **kwargs would let it through
            raise InputError(f'{name} has no argument "{key}"')
        try:
            return adapter.validator.validate_python(arguments)  # type: ignore[no-any-return]
        except ValidationError as error:
            word_fault(spec, arguments)
            raise InputError(explain(error, Strict, arguments, "input")) from None

    read = Signature(" ".join(description.split()), parameters, bind, None, defaults, context)
    with suppress(PydanticUserError, NameError):  # what it really returns is checked at each call
        if signature.return_annotation is not signature.empty:
            result = TypeAdapter(resolve(signature.return_annotation, function))
            read.returns = (
                result.json_schema(mode="serialization", schema_generator=_Compact) or None
            )
            read.typed = partial(_typed, result)
    if any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in signature.parameters.values()):
        read.positional = signature
    return read


def _shape(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Return a parameter's type, or _HIDDEN if it has a default and no model could give one."""
    if parameter.annotation is parameter.empty or parameter.name == "self":
        return Any
    optional = parameter.default is not parameter.empty
    try:
        shape = resolve(parameter.annotation, function)
        if optional and shape not in _PLAIN and Context not in (shape, *get_args(shape)):
            TypeAdapter(shape).json_schema()
    except PydanticUserError:
        return _HIDDEN
    except NameError as error:
        if optional:
            return _HIDDEN
        raise SettingsError(
            f'the type of "{parameter.name}" cannot be found: {error}. It is needed to check '
            "calls, so import it outside TYPE_CHECKING, or put @tool where it is defined"
        ) from None
    texts = (part for part in getattr(shape, "__metadata__", ()) if isinstance(part, str))
    return Annotated[shape, Field(description=text)] if (text := next(texts, None)) else shape


def word_fault(spec: ToolSpec, arguments: dict[str, Json]) -> None:
    """For a common mistake in the arguments, raise the same message as plan validation does."""
    check_call({spec.name: spec}, spec.name, arguments, resolved=True)


def _typed(adapter: TypeAdapter[Any], output: Json) -> Any:
    try:
        return adapter.validate_json(dump(output))
    except ValidationError:  # its annotation is wrong
        return output


class _Compact(GenerateJsonSchema):
    """Schemas go into prompts: keep fields in their order, and leave out titles."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: dict[str, Json], parent_key: str | None = None) -> dict[str, Json]:
        for schema in (value, *value.get("$defs", {}).values()):
            schema.pop("title", None)
        return value
