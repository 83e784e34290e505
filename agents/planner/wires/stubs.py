"""Describe a tool as a Python function, for the model that writes a program and for its check."""

import builtins
import re
from keyword import iskeyword

from pentabus.shared.catalog import ToolSpec
from pentabus.shared.values import Json, dump

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_QUERY = 'It returns {"columns": [...], "rows": [[...], ...]}.'


def function_name(tool: ToolSpec) -> str:
    if tool.built_in and tool.name == "query":  # which a model takes as the name of a variable
        return "run_sql"
    taken = iskeyword(tool.name) or tool.name in vars(builtins)  # Monty would call its own
    return re.sub(r"\W", "_", tool.name) + "_" * taken


def stub(tool: ToolSpec) -> str:
    return f"def {_outline(tool)[0]}: ..."


def listing(tool: ToolSpec) -> str:
    """A line for the prompt. Shown as a `def`, a function gets written out again."""
    return "- {}. {}".format(*_outline(tool))


def _outline(tool: ToolSpec) -> tuple[str, str]:
    fields, required = tool.parameters.get("properties", {}), tool.parameters.get("required", ())
    listed, notes, optional = [], [tool.description], False
    for name, schema in fields.items():
        if not name.isidentifier() or iskeyword(name):
            listed.append("**more: Any")
            break
        optional |= name not in required  # Python allows no required one after that
        listed.append(f"{name}: {_type(schema)}{' = ...' * optional}")
        if isinstance(schema, dict) and (text := schema.get("description") or schema.get("enum")):
            notes.append(f"; {name}: {text if isinstance(text, str) else dump(text)}")
    returns = tool.returns or {}
    if tool.built_in and tool.name == "query":
        notes.append(_QUERY)
    elif keys := returns.get("properties"):
        notes.append(f"It returns a dict with {', '.join(keys)}.")
    head = f"{function_name(tool)}({', '.join(listed)}) -> {_type(returns)}"
    return head, " ".join(" ".join(notes).split()).replace(" ; ", "; ")


def _type(schema: Json) -> str:
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind == "array":
        return f"list[{_type(schema.get('items'))}]"
    return "dict[str, Any]" if kind == "object" else _TYPES.get(str(kind), "Any")
