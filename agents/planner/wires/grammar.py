"""Build the JSON Schema of a move, for servers that support structured output.

It uses only the keywords that all of them accept. The move is still checked afterwards.
"""

from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.values import Json

_MOST_TOOLS = 40  # servers limit a schema's size; past this, arguments are left open
_DEEPEST = 2  # and its nesting
_TEXT = {"type": "string"}
_KINDS = ("string", "number", "boolean", "null", "array", "object")


def move_schema(
    tools: Catalog,
    reply: dict[str, Json] | None,
    short_forms: list[str],
    *,
    thinks: bool,
    may_give_up: bool,
) -> dict[str, Json]:
    """Allow a thought, then a short form, calls, a reply that fits `reply`, or giving up."""
    choices: dict[str, Json] = dict.fromkeys(short_forms, _TEXT)
    if tools:
        choices["calls"] = _calls(tools)
    if reply is not None:
        choices["reply"] = _value(_inlined(reply, reply), depth=0)
    if may_give_up:
        choices["impossible"] = _TEXT
    # Some servers refuse `anyOf` at the top, hence `next`.
    choice = {"anyOf": [_closed({key: schema}, [key]) for key, schema in choices.items()]}
    fields = {"thought": _TEXT, "next": choice} if thinks else {"next": choice}
    return _closed(fields, [*fields])


def _calls(tools: Catalog) -> dict[str, Json]:
    def call(names: list[str], arguments: dict[str, Json]) -> dict[str, Json]:
        fields = {"name": {"type": "string", "enum": names}, "arguments": arguments}
        return _closed(fields, [*fields])

    def own(tool: ToolSpec) -> dict[str, Json]:
        return call([tool.name], _object(_inlined(tool.parameters, tool.parameters)))

    many = len(tools) > _MOST_TOOLS
    item = call([*tools], _open("object")) if many else {"anyOf": [*map(own, tools.values())]}
    return {"type": "array", "items": item, "minItems": 1}


def _object(schema: Json, depth: int = 0) -> dict[str, Json]:
    properties = schema.get("properties")
    if not properties and schema.get("additionalProperties") is False:  # it takes no arguments
        return _closed({}, [])
    if not properties or schema.get("additionalProperties") or depth > _DEEPEST:
        return _open("object")
    required = [name for name in schema.get("required", ()) if name in properties]
    return _closed({name: _value(field, depth + 1) for name, field in properties.items()}, required)


def _value(schema: Json, depth: int) -> dict[str, Json]:
    """Allow all that a schema does. Where that cannot be said in these keywords, allow more."""
    if not isinstance(schema, dict):
        return _anything()
    kind = schema.get("type")
    if "enum" in schema or "const" in schema:
        return {"enum": schema.get("enum") or [schema.get("const")]}
    options = schema.get("anyOf") or schema.get("oneOf")
    if isinstance(kind, list) or schema.get("nullable"):
        kinds = [*(kind if isinstance(kind, list) else [kind]), *["null"] * ("nullable" in schema)]
        options = [schema | {"type": one, "nullable": False} for one in kinds]
    if options:
        return {"anyOf": [_value(option, depth) for option in options]}
    if kind == "object":
        return _object(schema, depth)
    if kind == "array" and schema.get("items") and depth <= _DEEPEST:
        return {"type": kind, "items": _value(schema["items"], depth + 1)}
    return _open(kind) if kind == "integer" or kind in _KINDS else _anything()


def _inlined(schema: Json, root: dict[str, Json], depth: int = 0) -> Json:
    """Replace each `$ref` with what it names, as deep as a reply's schema goes."""
    if not isinstance(schema, dict | list) or depth > 4 * _DEEPEST:
        return schema
    if isinstance(schema, list):
        return [_inlined(part, root, depth + 1) for part in schema]
    named = root.get("$defs", {}).get(str(schema.get("$ref")).removeprefix("#/$defs/"))
    parts = (named if isinstance(named, dict) else schema).items()
    return {key: _inlined(part, root, depth + 1) for key, part in parts if key != "$defs"}


def _anything() -> dict[str, Json]:
    return {"anyOf": [_open(kind) for kind in _KINDS]}


def _open(kind: str) -> dict[str, Json]:
    if kind == "array":  # some servers refuse an array that does not name its items
        plain = [{"type": other} for other in _KINDS if other != kind]
        return {
            "type": kind,
            "items": {"anyOf": [*plain, {"type": kind, "items": {"anyOf": plain}}]},
        }
    return {"type": kind}


def _closed(properties: dict[str, Json], required: list[str]) -> dict[str, Json]:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
