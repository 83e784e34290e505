"""Tell the references in a model's plan from text that only looks like one, and check them."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.plan import Node
from pentabus.shared.plans import references
from pentabus.shared.values import Json

_OPENING = re.compile(r"(?<!\$)\$\{\{(?:\s*(\w+)(?:\.([\w-]+))?)?")


def with_text_escaped(nodes: list[Json], ids: Collection[str], state: AgentState) -> list[Json]:
    """Escape each `${{` within longer text that names nothing here, as in a CI file's content.

    One that is a whole value, or nearly names a node, is left to be refused as a mistake.
    """
    fields = [node for node in nodes if isinstance(node, dict)]
    names = {*ids, *(str(node.get("id")) for node in fields)}
    saved = (str(node.get("save_as")) for node in fields)
    keys = {
        "inputs": state.inputs.keys(),
        "job": ("id", "date"),
        "vars": {"fleet", *state.snapshot.variables, *saved},
    }

    def escape(value: Json, known: set[str]) -> Json:
        def one(found: re.Match[str]) -> str:
            name, key = found[1] or "", found[2]
            if name in keys:
                return found[0] if key is None or key in keys[name] else f"${found[0]}"
            meant = name in known or get_close_matches(name, known, 1, 0.85)
            return found[0] if meant else f"${found[0]}"

        if isinstance(value, dict):
            return {key: escape(child, known) for key, child in value.items()}
        if isinstance(value, list):
            return [escape(child, known) for child in value]
        if not isinstance(value, str) or re.fullmatch(r"\$\{\{[^{}]*\}\}", value):
            return value
        return _OPENING.sub(one, value)

    def in_node(node: Json) -> Json:
        if not isinstance(node, dict) or "input" not in node:
            return node
        known = names | {"item", "index"} if "for_each" in node else names
        return node | {"input": escape(node["input"], known)}

    return [in_node(node) for node in nodes]


def check_references(node: Node, nodes: Mapping[str, Node], state: AgentState) -> None:
    """Refuse a reference to a key that cannot exist, before any part of its plan has run."""
    for reference in references.find([node.input, node.for_each]):
        if reference.name == "inputs" and node.when is None:
            try:
                reference.follow({"inputs": state.inputs})
            except InputError as error:
                raise InputError(f'node "{node.id}": {error}') from None
        source = nodes.get(reference.name)
        if not reference.keys or not source or source.for_each is not None:
            continue
        tool = state.catalog.get(source.action or "")
        returns = (tool and tool.returns) or {}
        key, keys = reference.keys[0], returns.get("properties", {})
        closed = keys and not returns.get("additionalProperties")
        if returns.get("type") in ("string", "number", "integer", "boolean"):
            fault = f"a {returns['type']}, with no parts; write ${{{{ {source.id} }}}}"
        elif closed and key not in keys:
            fault = f'no key "{key}"{suggest(str(key), keys)}'
        else:
            continue
        raise InputError(f'node "{node.id}": {reference}: {source.action} returns {fault}')
