"""Find the plan in a model's text, and turn its calls into nodes.

A model is asked for calls with a `name` and `arguments`, the form that it was trained on. Nodes as
a job's file has them are read too.
"""

import re
from collections.abc import Mapping
from itertools import chain, count

from pentabus.agents.models.text import json_values
from pentabus.shared.errors import InputError
from pentabus.shared.graph import reads_of
from pentabus.shared.plan import RESERVED, Node
from pentabus.shared.values import Json

_FIELDS = {"name": "action", "arguments": "input"}


def find_plan(text: str) -> list[Json] | dict[str, Json]:
    """Return the first JSON in a text that is meant as a list of calls, or as a reply."""
    empty = False
    for value in json_values(text):
        if isinstance(value, dict):
            listed = value.get("calls", value.get("nodes", value.get("plan")))
            if value.get("reply") not in (None, "") and not listed:
                return value
            lone = value.keys() & {"action", "arguments"} or {"id", "plan"} <= value.keys()
            value = [value] if lone else listed
        if isinstance(value, list):
            if any(isinstance(v, dict) and v.keys() & {"id", "action", "name"} for v in value):
                return value
            empty = empty or not value
    if empty:
        return []
    raise InputError('it must be JSON: {"calls": [{"name", "arguments"}, ...]} or {"reply": "..."}')


def as_node(call: Json, taken: set[str], finished: Mapping[str, Node]) -> Json:
    """Give a call a node's fields, and add its id to those that the plan has `taken`.

    A call with no id is named for its tool or, if it repeats a finished one, is that node.
    """
    if not isinstance(call, dict):
        return call
    # Servers that enforce a schema strictly write null for each field that is left out.
    node = {_FIELDS.get(key, key): v for key, v in call.items() if v not in (None, {})}
    if "id" not in node and isinstance(tool := node.get("action"), str):
        same = (
            id
            for id, done in finished.items()
            if done.action == tool and done.model_dump(exclude_defaults=True) == node | {"id": id}
        )
        stem = id_for(tool)
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        fresh = (id for id in names if id not in finished and id not in RESERVED)
        node["id"] = next(id for id in chain(same, fresh) if id not in taken)
    taken.add(str(node.get("id")))
    return node


def id_for(tool: str) -> str:
    return re.sub(r"\W|^\d", "_", tool[:64], flags=re.ASCII)


def named_apart(nodes: list[Node]) -> list[Node]:
    """Number the different calls that share an id. If a node refers to it, that is a fault."""
    taken = {node.id for node in nodes}
    if len(taken) == len(nodes):
        return nodes
    used = {name for node in nodes for name in (*reads_of(node).names, *node.depends_on)}
    first: dict[str, Node] = {}
    for at, node in enumerate(nodes):
        other, name = first.setdefault(node.id, node), f"{node.id[:100]}_{at + 1}"
        if other != node and node.id not in used and name not in taken:
            nodes[at] = node.model_copy(update={"id": name})
    return nodes
