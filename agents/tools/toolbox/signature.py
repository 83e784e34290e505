"""Read a function's signature and docstring into JSON Schemas and a validator."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, NotRequired, get_args

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from pentabus.agents.tools.toolbox.callables import bound_keywords, innermost, resolve
from pentabus.agents.tools.toolbox.codec import UNTYPED, ValueCodec, send
from pentabus.agents.tools.toolbox.context import Context
from pentabus.shared.catalog import ToolSpec, check_call
from pentabus.shared.errors import InputError, SettingsError, describe
from pentabus.shared.limits import Limits
from pentabus.shared.plumbing.validation import Strict, explain
from pentabus.shared.values import EXACT, Json, dump, load, shown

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
    result: ValueCodec = UNTYPED
    codecs: Mapping[str, ValueCodec] | None = None  # of its arguments, if it has Python's types
    bind_exact: Callable[[dict[str, Any]], dict[str, Any]] | None = None  # takes Python's values

    def send(self, arguments: dict[str, Any], limits: Limits) -> dict[str, Json]:
        """Write the arguments of a workflow's step."""
        return send(arguments, self.codecs, limits, "the input")

    def receive(self, given: dict[str, Json], trusted: bool) -> dict[str, Any]:
        """Read a call's arguments. Only a `trusted` one, a workflow's step, has exact values."""
        if EXACT not in given:
            return self.bind(given)
        if not (trusted and self.bind_exact and self.codecs is not None):
            raise InputError(f'"{EXACT}" cannot be the name of an argument')
        exact = {k: self.codecs.get(k, UNTYPED).unpack(v) for k, v in given[EXACT].items()}
        return self.bind_exact(shown(given) | exact)


def read_signature(function: Callable[..., Any], name: str) -> Signature:
    from docstring_parser import parse

    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"its signature cannot be read: {describe(error)}") from None
    fields: dict[str, Any] = {}
    defaults: dict[str, Json] = {}
    codecs: dict[str, ValueCodec] = {}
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
            shape = list[shape]  # type: ignore[valid-type]
            fields[key] = NotRequired[shape]
        elif parameter.default is parameter.empty:
            fields[key] = shape
        elif isinstance(parameter.default, FieldInfo):
            fields[key] = Annotated[shape, parameter.default]
        else:
            fields[key] = NotRequired[shape]
            if isinstance(parameter.default, str | int | float | list | dict | None):
                with suppress(ValueError):
                    defaults[key] = load(dump(parameter.default))
        if key in fields:
            codecs[key] = ValueCodec(shape)
    from_json = _as_object(fields, config)
    from_python = _as_object(fields, config | ConfigDict(allow_inf_nan=True))
    try:
        parameters = from_json.adapter.json_schema(schema_generator=_Compact)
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

    def bind(validate: Callable[[Any], Any], arguments: dict[str, Any]) -> dict[str, Any]:
        for key in hidden.intersection(arguments):  # **kwargs would let it through
            raise InputError(f'{name} has no argument "{key}"')
        try:
            return validate(arguments)  # type: ignore[no-any-return]
        except ValidationError as error:
            if validate == from_json.validate:
                word_fault(spec, arguments)
            raise InputError(explain(error, Strict, arguments, "input")) from None

    description = " ".join(description.split())
    read = Signature(description, parameters, partial(bind, from_json.validate), None, defaults)
    read.context, read.result, read.codecs = context, result_codec(function), codecs
    read.bind_exact = partial(bind, from_python.as_declared)
    with suppress(PydanticUserError):
        schema = read.result.adapter.json_schema(mode="serialization", schema_generator=_Compact)
        read.returns = schema or None
    if any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in signature.parameters.values()):
        read.positional = signature
    return read


def result_codec(function: Callable[..., Any]) -> ValueCodec:
    """Return the codec of what a function returns. An annotation that is of no use is ignored."""
    with suppress(PydanticUserError, NameError, TypeError, ValueError):
        annotation = inspect.signature(function).return_annotation
        if annotation is not inspect.Signature.empty and not inspect.isclass(innermost(function)):
            codec = ValueCodec(resolve(annotation, function))
            if codec.adapter.pydantic_complete:
                return codec
    return UNTYPED


def _as_object(fields: dict[str, Any], config: ConfigDict) -> ValueCodec:
    return ValueCodec(with_config(config)(TypedDict("Arguments", fields)))  # type: ignore[operator]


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


class _Compact(GenerateJsonSchema):
    """Schemas go into prompts: keep fields in their order, and leave out titles."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: dict[str, Json], parent_key: str | None = None) -> dict[str, Json]:
        for schema in (value, *value.get("$defs", {}).values()):
            schema.pop("title", None)
        return value
