"""Build the JSON Schema of a plan or a turn, for servers that support structured output.

It uses only the keywords that all of them accept. The reply is still validated afterwards.
"""

from pentabus.shared.catalog import Catalog
from pentabus.shared.values import Json

_MOST_TOOLS = 40  # servers limit a schema's size; past this, arguments are left open
_DEEPEST = 2  # and its nesting
_TEXT = {"type": "string"}
_ID = {"type": "string", "pattern": "^[a-z][a-z0-9_]{0,39}$"}
_PATH = r"[A-Za-z_][A-Za-z0-9_]{0,39}([.][A-Za-z0-9_-]+|\[[0-9]+\])*"
_REFERENCE = {"type": "string", "pattern": f"^[$][{{][{{] {_PATH} [}}][}}]$"}
_KINDS = ("string", "number", "boolean", "array", "object")


def plan_schema(
    catalog: Catalog,
    reply: dict[str, Json] | None,
    may_give_up: bool,
    thinks: bool,
    most_calls: int | None = None,
    referring: bool = True,
) -> dict[str, Json]:
    """Allow an optional thought, then one of: calls, a reply that fits `reply`, or giving up."""
    plan_fields = {
        "id": _ID,  # after the call: a small model that names it first picks the tool to suit
        "for_each": {"anyOf": [_REFERENCE, {"type": "array", "items": _anything()}]},
    }
    choices: dict[str, Json] = {}
    if is_sql_only(catalog):
        choices["sql"] = _TEXT
    elif catalog:
        choices["calls"] = _calls(catalog, plan_fields if referring else {}) | (
            {"maxItems": most_calls} if most_calls else {}
        )
    if reply is not None:
        choices["reply"] = _value(_inlined(reply, reply.get("$defs", {})), referring=False, depth=0)
    if may_give_up:
        choices["impossible"] = _TEXT
    # Some servers refuse `anyOf` at the top, hence `next`.
    choice = {"anyOf": [_closed({key: schema}, [key]) for key, schema in choices.items()]}
    fields = {"thought": _TEXT, "next": choice} if thinks else {"next": choice}
    return _closed(fields, [*fields])


def is_sql_only(catalog: Catalog) -> bool:
    """With `query` as its only tool, a model is asked for plain SQL, which it writes better."""
    return list(catalog) == ["query"] and catalog["query"].built_in


def turn_schema(catalog: Catalog) -> dict[str, Json]:
    return _closed({"calls": _calls(catalog, {}), "reply": _TEXT}, [])


def _calls(catalog: Catalog, plan_fields: dict[str, Json]) -> dict[str, Json]:
    """`plan_fields` are the extra fields of a plan's calls. Only those calls may use references."""

    def call(names: list[str], arguments: dict[str, Json]) -> dict[str, Json]:
        fields = {"name": {"type": "string", "enum": names}, "arguments": arguments}
        return _closed(fields | plan_fields, [*fields])

    tools = list(catalog.values())
    if len(tools) > _MOST_TOOLS:
        item = call([tool.name for tool in tools], {"type": "object"})
    else:
        item = {"anyOf": [call([t.name], _object(t.parameters, bool(plan_fields))) for t in tools]}
    return {"type": "array", "items": item, "minItems": 1}


def _object(schema: Json, referring: bool, depth: int = 0) -> dict[str, Json]:
    properties = schema.get("properties")
    if not properties and schema.get("additionalProperties") is False:  # it takes no arguments
        return _closed({}, [])
    if not properties or schema.get("additionalProperties") or depth > _DEEPEST:
        return {"type": "object"}
    required = [name for name in schema.get("required", ()) if name in properties]
    return _closed(
        {name: _value(field, referring, depth + 1) for name, field in properties.items()}, required
    )


def _value(schema: Json, referring: bool, depth: int) -> dict[str, Json]:
    """An argument, or a part of one, is a value of its type or a reference to one."""
    if not isinstance(schema, dict):
        return _anything()
    options = [o for o in schema.get("anyOf", ()) if o != {"type": "null"}]
    if len(options) == 1:
        return _value(options[0], referring, depth)
    kind, reference = schema.get("type"), [_REFERENCE] * referring
    if "enum" in schema:
        return {"enum": schema["enum"]}
    if kind == "boolean":
        return {"type": kind}
    if kind == "string":
        return _TEXT
    if kind == "object":
        return {"anyOf": [_object(schema, referring, depth), *reference]}
    if kind == "array" and schema.get("items") and depth <= _DEEPEST:
        items = _value(schema["items"], referring, depth + 1)
        return {"anyOf": [{"type": kind, "items": items}, *reference]}
    if kind == "integer" or kind in _KINDS:
        return {"anyOf": [_open(kind), *reference]}
    return _anything()


def _inlined(schema: Json, defs: dict[str, Json], depth: int = 0) -> Json:
    """Replace each `$ref` with what it names, as deep as a reply's schema goes."""
    if not isinstance(schema, dict | list) or depth > 4 * _DEEPEST:
        return schema
    if isinstance(schema, list):
        return [_inlined(part, defs, depth + 1) for part in schema]
    named = defs.get(str(schema.get("$ref")).removeprefix("#/$defs/"))
    parts = (named if isinstance(named, dict) else schema).items()
    return {key: _inlined(part, defs, depth + 1) for key, part in parts if key != "$defs"}


def _anything() -> dict[str, Json]:
    return {"anyOf": [_open(kind) for kind in _KINDS]}


def _open(kind: str) -> dict[str, Json]:
    if kind == "array":  # some servers refuse an array that does not name its items
        return {"type": kind, "items": {"anyOf": [{"type": k} for k in _KINDS if k != kind]}}
    return {"type": kind}


def _closed(properties: dict[str, Json], required: list[str]) -> dict[str, Json]:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
