"""Put a server's question into words for a person, and read the answer that they type."""

from contextlib import suppress

import yaml
from pydantic import TypeAdapter, ValidationError

from pentabus.agents.tools.sources.parameters import signature_of
from pentabus.shared.documents import parse_document
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.values import Json, dump, shorten

_LONGEST_PART = 10_000
_KINDS = {"boolean": "yes or no", "integer": "a whole number", "number": "a number"}


def in_words(question: Json) -> str:
    parts = [shorten(question["message"], _LONGEST_PART)]
    fields, required = _fields(question)
    if url := question.get("url"):
        parts.append(f"Open {url} if you trust it. Then answer yes, or else no.")
    elif not fields:
        parts.append("Answer yes or no.")
    else:
        several, listed = len(fields) > 1, []
        for name, field in fields.items():
            notes = [field.get("description"), _takes(field)]
            notes += [f"by default {dump(field['default'])}"] if "default" in field else []
            notes += ["optional"] * (several and name not in required)
            listed.append(f"{name} ({'; '.join(filter(None, notes))})")
        parts.append(f"Answer with {'{name: value, ...} for ' * several}{', '.join(listed)}.")
    return shorten(" ".join(parts), 2 * _LONGEST_PART)


def read_answer(question: Json, text: str, limits: Limits) -> Json:
    """Return the protocol's reply, or raise an InputError that says what to change."""
    fields, required = _fields(question)
    if not fields:
        try:
            agreed = TypeAdapter(bool).validate_python(text.strip())
        except ValidationError:
            raise InputError("it must be yes or no") from None
        empty: Json = {"content": {}} if agreed and "url" not in question else {}
        return {"action": "accept" if agreed else "decline", **empty}
    given = None
    with suppress(InputError, yaml.YAMLError):
        parse_document(text.encode(), limits)  # for its limits
        given = yaml.load(text, yaml.BaseLoader)  # all text, so that 1.50 stays as it was typed
    if not (isinstance(given, dict) and (not given or given.keys() & fields.keys())):
        if len(alone := fields if len(fields) == 1 else required) != 1:
            raise InputError("it must be {name: value, ...}")
        name = next(iter(alone))
        listed = isinstance(given, list) and fields[name].get("type") == "array"
        given = {name: given if listed else text.strip()}
    schema = {"type": "object", "properties": fields, "required": required}
    form = signature_of("the form", schema | {"additionalProperties": False})
    typed = {name: _typed(value, fields.get(name, {})) for name, value in given.items()}
    return {"action": "accept", "content": form.bind(form.defaults | typed)}


def _fields(question: Json) -> tuple[dict[str, Json], list[str]]:
    schema = question.get("requested_schema") or {}
    return schema.get("properties") or {}, schema.get("required") or []


def _takes(field: Json) -> str:
    many = field.get("type") == "array"
    one = field.get("items", {}) if many else field
    titled = one.get("oneOf") or one.get("anyOf") or ()
    choices = [f"{option.get('const')} ({option.get('title')})" for option in titled]
    if choices := choices or list(map(str, one.get("enum", ()))):
        return f"{'any' if many else 'one'} of {', '.join(choices)}"
    return _KINDS.get(str(field.get("type"))) or field.get("format") or "text"


def _typed(value: Json, field: Json) -> Json:
    """A person types a list as `a, b`. The form itself reads numbers and booleans."""
    if field.get("type") == "array" and isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value
