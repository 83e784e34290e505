"""The JSON Schema of a plan, for servers that can hold a model to one.

It keeps to the few keywords that all of them take. It only steers: the plan is checked afterwards.
"""

from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.values import Json

_MOST_TOOLS = 40  # servers limit a schema's size; past this, arguments are left open
_TEXT = {"type": "string"}
_ID = {"type": "string", "pattern": "^[a-z][a-z0-9_]{0,39}$"}
_REFERENCE = {"type": "string", "pattern": '^[$][{][{] [A-Za-z_][^ {}"]{0,120} [}][}]$'}
_KINDS = ("string", "number", "boolean", "array", "object")


def plan_schema(catalog: Catalog) -> dict[str, Json]:
    if len(catalog) > _MOST_TOOLS:
        node = _node(sorted(catalog), {"type": "object"})
    else:
        node = {"anyOf": [_node([name], _arguments(catalog[name])) for name in sorted(catalog)]}
    return _closed({"nodes": {"type": "array", "items": node, "minItems": 1}}, ["nodes"])


def _node(actions: list[str], arguments: dict[str, Json]) -> dict[str, Json]:
    fields = {
        "action": {"type": "string", "enum": actions},
        "input": arguments,
        "id": _ID,  # last: a small model that names a node first picks the tool to suit the name
        "for_each": {"anyOf": [_REFERENCE, {"type": "array", "items": _anything()}]},
        "depends_on": {"type": "array", "items": _TEXT},
        "when": _TEXT,
        "on_failure": {"type": "string", "enum": ["continue"]},
    }
    return _closed(fields, ["action", "input", "id"])


def _arguments(tool: ToolSpec) -> dict[str, Json]:
    properties = tool.parameters.get("properties")
    if not properties or tool.parameters.get("additionalProperties"):
        return {"type": "object"}
    required = [name for name in tool.parameters.get("required", ()) if name in properties]
    return _closed({name: _argument(schema) for name, schema in properties.items()}, required)


def _argument(schema: Json) -> dict[str, Json]:
    """An argument is a value of its type, or a reference to one."""
    if not isinstance(schema, dict):
        return _anything()
    options = [o for o in schema.get("anyOf", ()) if o != {"type": "null"}]
    if len(options) == 1:
        return _argument(options[0])
    kind = schema.get("type")
    if "enum" in schema:
        return {"anyOf": [{"enum": schema["enum"]}, _REFERENCE]}
    if kind == "string":
        return _TEXT
    if kind == "integer" or kind in _KINDS:
        return {"anyOf": [_open(kind), _REFERENCE]}
    return _anything()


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
