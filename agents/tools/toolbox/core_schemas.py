"""Read and adapt the schemas of pydantic's core, so that a field is read as it was written."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic_core import core_schema

from pentabus.shared.values import Json


def copied(part: Any) -> Any:
    if type(part) is dict:
        return {key: item if key == "default" else copied(item) for key, item in part.items()}
    return type(part)(map(copied, part)) if type(part) in (list, tuple) else part


def schemas(part: Any) -> Iterator[dict[str, Any]]:
    """Yield every object within a schema of pydantic's core."""
    if type(part) is dict:
        yield part
    if type(part) in (dict, list, tuple):
        for item in part.values() if type(part) is dict else part:
            yield from schemas(item)


def is_class(schema: dict[str, Any]) -> bool:
    return schema.get("type") in ("model", "dataclass") and "cls" in schema


def with_serializers(schema: Any) -> set[type]:
    classes = filter(is_class, schemas(schema))
    return {one["cls"] for one in classes if any(map(_has_serializer, schemas(one)))}


def _has_serializer(schema: dict[str, Any]) -> bool:
    """pydantic's own, as of a path or a URL, can be read back."""
    own = schema.get("serialization")
    function = own.get("function") if type(own) is dict else None
    module = str(getattr(function, "__module__", ""))
    return callable(function) and not module.startswith("pydantic")


def read_as_written(schema: dict[str, Any]) -> bool:
    """Let each field be read under the key that it is written with. Say whether any needed it."""
    if schema.get("type") == "typed-dict":  # such as a tool's arguments
        return False
    unread = _unread_keys(fields := _fields(schema))
    for key, name in unread.items():
        fields[name]["validation_alias"] = [*_paths(name, fields[name]), [key]]
    return bool(unread)


def rename_for_inits(schema: Any, original: Any) -> None:
    """A model with its own `__init__` validates by itself, so it gets the keys that it reads."""
    known = {one["ref"]: one for one in schemas(original) if isinstance(one.get("ref"), str)}
    plain = {one["cls"]: one for one in schemas(original) if is_class(one)}
    for part in [one for one in schemas(schema) if is_class(one) and one.get("custom_init")]:
        ref, rename = part.pop("ref", None), partial(_renamed, known, plain[part["cls"]])
        wrapped = core_schema.no_info_before_validator_function(rename, part.copy(), ref=ref)
        part.clear()
        part.update(wrapped)


def _renamed(known: dict[str, Any], schema: Any, value: Json) -> Json:
    if type(value) not in (dict, list):
        return value
    inside = partial(_renamed, known)
    if (fields := _fields(schema)) and type(value) is dict:
        unread, result = _unread_keys(fields), dict[Any, Json]()
        by_key = {path[0]: field for k, field in fields.items() for path in _paths(k, field)}
        for key, item in value.items():
            path = _paths(unread[key], fields[unread[key]])[0] if key in unread else [key]
            path = [key] if path[0] in value else path
            *outer, last = path
            place = result
            for step in outer:
                place = place.setdefault(step, {})
            place[last] = inside(by_key[path[0]], item) if path[0] in by_key else item
        return result
    if (items := schema.get("items_schema")) and type(value) is list:
        each = items if type(items) is list else [items]
        return [inside(each[min(at, len(each) - 1)], item) for at, item in enumerate(value)]
    if (items := schema.get("values_schema")) and type(value) is dict:
        return {key: inside(items, item) for key, item in value.items()}
    if choices := schema.get("choices"):
        listed = choices.values() if type(choices) is dict else choices
        results = [inside(one[0] if type(one) is tuple else one, value) for one in listed]
        return next((one for one in results if one != value), value)
    inner = schema.get("schema") or schema.get("lax_schema") or schema.get("json_schema")
    inner = inner or known.get(schema.get("schema_ref"))
    return inside(inner, value) if inner else value


def _fields(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type") not in ("model-fields", "dataclass-args", "typed-dict"):
        return {}
    fields = schema["fields"]
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def _unread_keys(fields: dict[str, Any]) -> dict[str, str]:
    """Return the fields' names, by those of their written keys that no field reads."""
    taken = {path[0] for name, field in fields.items() for path in _paths(name, field)}
    written = {field.get("serialization_alias", name): name for name, field in fields.items()}
    return {key: name for key, name in written.items() if key not in taken}


def _paths(name: str, field: dict[str, Any]) -> list[list[Any]]:
    alias = field.get("validation_alias", name)
    return [[alias]] if isinstance(alias, str) else alias if type(alias[0]) is list else [alias]
