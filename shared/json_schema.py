"""Check a value against a JSON Schema that a user or a model wrote."""

import re
from collections.abc import Iterator
from functools import cache

from pentabus.shared.errors import InputError
from pentabus.shared.values import Json, shorten


def check_schema(schema: dict[str, Json]) -> None:
    import jsonschema

    try:
        _validator(schema).check_schema(schema, format_checker=_formats())
    except jsonschema.SchemaError as error:
        raise InputError(f"the schema is not a JSON Schema: {error.message}") from None


def misfit(value: Json, schema: dict[str, Json]) -> str | None:
    """Say where and how `value` does not fit, if it does not. A broken schema raises."""
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # Without a registry of its own, a validator fetches any URL that a `$ref` names.
    own = {key: part for key, part in schema.items() if key != "$schema"}
    validator = _with_patterns(_validator(schema))(own, registry=Registry())
    try:
        fault = best_match(validator.iter_errors(value))
    except Unresolvable as error:
        raise InputError(f'the schema refers to "{error.ref}", which is not inside it') from None
    except re.error as error:
        raise InputError(f"a key of patternProperties cannot be used: {error}") from None
    except RecursionError:
        raise InputError("the schema refers to itself without end") from None
    if fault is None:
        return None
    # The message starts with the whole value. Shorten that, so that the complaint is not cut off.
    shown = repr(fault.instance)
    message = shorten(fault.message.replace(shown, shorten(shown, 200), 1), 1000)
    return f"at {fault.json_path}: {message}" if fault.absolute_path else message


def _validator(schema: dict[str, Json]) -> Json:
    from jsonschema.validators import Draft202012Validator, validator_for

    named = schema if isinstance(schema.get("$schema"), str) else {}
    return validator_for(named, Draft202012Validator)


@cache
def _with_patterns(validator: Json) -> Json:
    r"""Patterns are JavaScript's, whose `\p{L}` and `(?<name>...)` Python's `re` lacks."""
    import jsonschema
    import regex

    def pattern(_: Json, written: str, value: Json, __: Json) -> Iterator[Exception]:
        if isinstance(value, str) and not regex.search(written, value):
            yield jsonschema.ValidationError(f"{value!r} does not match {written!r}")

    return jsonschema.validators.extend(validator, {"pattern": pattern})  # type: ignore[no-untyped-call]


@cache
def _formats() -> Json:
    import jsonschema
    import regex

    formats = jsonschema.FormatChecker(())
    formats.checks("regex", regex.error)(lambda v: not isinstance(v, str) or bool(regex.compile(v)))
    return formats
