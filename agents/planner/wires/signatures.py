"""Describe a tool as a function signature, which takes far fewer tokens than its JSON Schema."""

from pentabus.shared.catalog import ToolSpec
from pentabus.shared.values import Json, dump


def signature(tool: ToolSpec) -> str:
    description = " ".join(tool.description.split())
    returns = f" -> {_shape(tool.returns, tool.returns)}" if tool.returns else ""
    head = f"- {tool.name}({_fields(tool.parameters, tool.parameters, 0)}){returns}"
    notes = [
        f"\n    {name}: {' '.join(schema['description'].split())}"
        for name, schema in tool.parameters.get("properties", {}).items()
        if isinstance(schema, dict) and schema.get("description")
    ]
    return f"{head}: {description}{''.join(notes)}"


def _fields(schema: Json, root: Json, depth: int) -> str:
    required = schema.get("required", ())
    return ", ".join(
        f"{name}{'' if name in required else '?'}: {_field(field, root, depth, name in required)}"
        for name, field in schema.get("properties", {}).items()
    )


def _field(schema: Json, root: Json, depth: int, required: bool) -> str:
    shape = _shape(schema, root, depth + 1)
    return shape if required else shape.removesuffix("|null")


def _shape(schema: Json, root: Json, depth: int = 0) -> str:
    if not isinstance(schema, dict) or depth > 4:
        return "any"
    if "$ref" in schema:
        return _shape(root.get("$defs", {}).get(schema["$ref"].split("/")[-1]), root, depth + 1)
    if "enum" in schema or "const" in schema:
        return "|".join(map(dump, schema.get("enum") or [schema.get("const")]))
    if options := schema.get("anyOf") or schema.get("oneOf"):
        shapes = dict.fromkeys(_shape(option, root, depth) for option in options)
        return "|".join(shapes)
    if schema.get("properties"):
        return "{" + _fields(schema, root, depth) + "}"
    kind = schema.get("type", "any")
    if kind == "array":
        return f"[{_shape(schema.get('items'), root, depth + 1)}]"
    return kind if isinstance(kind, str) else "|".join(kind)
