"""The JSON Schema of a plan or a turn, for servers that can hold a model to one.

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
    return _or_reply("nodes", node)


def turn_schema(catalog: Catalog) -> dict[str, Json]:
    def call(names: list[str], arguments: dict[str, Json]) -> dict[str, Json]:
        fields = {"name": {"type": "string", "enum": names}, "arguments": arguments}
        return _closed(fields, [*fields])

    tools = list(catalog.values())
    if len(tools) > _MOST_TOOLS:
        return _or_reply("calls", call([tool.name for tool in tools], {"type": "object"}))
    return _or_reply("calls", {"anyOf": [call([t.name], _arguments(t, False)) for t in tools]})


def _or_reply(key: str, item: dict[str, Json]) -> dict[str, Json]:
    """Some servers refuse `anyOf` at the top, so both keys are optional."""
    return _closed({key: {"type": "array", "items": item, "minItems": 1}, "reply": _TEXT}, [])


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


def _arguments(tool: ToolSpec, referring: bool = True) -> dict[str, Json]:
    properties = tool.parameters.get("properties")
    if not properties or tool.parameters.get("additionalProperties"):
        return {"type": "object"}
    required = [name for name in tool.parameters.get("required", ()) if name in properties]
    return _closed(
        {name: _argument(schema, referring) for name, schema in properties.items()}, required
    )


def _argument(schema: Json, referring: bool) -> dict[str, Json]:
    """An argument is a value of its type, or a reference to one."""
    if not isinstance(schema, dict):
        return _anything()
    options = [o for o in schema.get("anyOf", ()) if o != {"type": "null"}]
    if len(options) == 1:
        return _argument(options[0], referring)
    kind, reference = schema.get("type"), [_REFERENCE] * referring
    if "enum" in schema:
        return {"anyOf": [{"enum": schema["enum"]}, *reference]}
    if kind == "string":
        return _TEXT
    if kind == "integer" or kind in _KINDS:
        return {"anyOf": [_open(kind), *reference]}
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
