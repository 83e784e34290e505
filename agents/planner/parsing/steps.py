"""Correct a model's calls: drop repeats, make ids unique, and put reads before side effects.

A model that works turn by turn repeats calls, reuses ids, and asks for a side effect before it has
seen the result that the effect depends on. Each of these is corrected here.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import count

from pentabus.shared.catalog import Catalog
from pentabus.shared.expressions.tokens import tokenize
from pentabus.shared.plan import Node
from pentabus.shared.plans.graph import reads_of
from pentabus.shared.values import Json, dump, load

# Whatever a model lists after one of these expects to find the files as that call left them.
WRITERS = frozenset({"write_file", "edit_file", "append_file", "bash"})

_MOST_ITEMS = 20
_REFERENCE = re.compile(r"(?<!\$)(\$\{\{\s*)(\w+)")


def with_unique_ids(nodes: list[Node]) -> list[Node]:
    """Rename different calls that share an id. If a node refers to that id, it stays an error."""
    taken = {node.id for node in nodes}
    if len(taken) == len(nodes):
        return nodes
    used = _needs(nodes)
    first: dict[str, Node] = {}
    for at, node in enumerate(nodes):
        other, name = first.setdefault(node.id, node), f"{node.id[:100]}_{at + 1}"
        if other != node and node.id not in used and name not in taken:
            nodes[at] = node.model_copy(update={"id": name})
    return nodes


def new_calls(listed: list[Node], finished: Mapping[str, Node], catalog: Catalog) -> list[Node]:
    """Drop calls that were already made, unless a later side effect may change their result."""
    taken = {*finished, *(node.id for node in listed)}
    history, names, nodes = list(finished.values()), dict[str, str](), list[Node]()
    for node in listed:
        node = _renamed(node, names)
        if earlier := _still_valid(node, history, finished, catalog):
            names[node.id] = earlier.id
            continue
        if node.id in finished:
            free = _free_id(node, taken)
            names[node.id], node = free, node.model_copy(update={"id": free})
            taken.add(free)
        writers = [other.id for other in nodes if other.action in WRITERS]
        if writers and node.id not in _needs(nodes):
            node = node.model_copy(update={"depends_on": [*node.depends_on, writers[-1]]})
        nodes.append(node)
        history.append(node)
    return nodes


def for_all_items(
    listed: list[Node], results: Sequence[Json], finished: Mapping[str, Node], catalog: Catalog
) -> list[Node]:
    """Extend a look-up of one name in a short list of names to all the others.

    A small model looks up the first, and guesses at the rest. Only a read is ever added.
    """
    lists = [r for r in results if isinstance(r, list) and 1 < len(r) <= _MOST_ITEMS]
    nodes, known = list(listed), [*finished.values(), *listed]
    taken = {node.id for node in known}
    for node in listed:
        if not _is_read(node, catalog) or catalog[node.action or ""].built_in or node.for_each:
            continue
        for name, value in node.input.items() if len(node.input) == 1 else ():
            items = next((items for items in lists if value in items), [])
            for item in (i for i in items if isinstance(i, str) and "${{" not in i):
                if all((n.action, n.input) != (node.action, {name: item}) for n in known):
                    free = _free_id(node, taken)
                    nodes.append(node.model_copy(update={"id": free, "input": {name: item}}))
                    known.append(nodes[-1])
                    taken.add(free)
    return nodes


def reads_first(nodes: list[Node], catalog: Catalog) -> list[Node]:
    """Defer a side effect that follows a read but does not use its result: it is a guess.

    The model sees the read's result, and can then ask for the effect again.
    """
    kept: dict[str, Node] = {}
    held: set[str] = set()
    has_read = False
    for node in nodes:
        reads = _is_read(node, catalog)
        if not reads and has_read and kept.keys().isdisjoint(reads_of(node).names):
            held.add(node.id)
        else:
            kept[node.id] = node
        has_read |= reads
    while waiting := [id for id, node in kept.items() if held & _needs([node])]:
        held.update(kept.pop(id).id for id in waiting)
    return list(kept.values()) or nodes


def _free_id(node: Node, taken: set[str]) -> str:
    return next(id for n in count(2) if (id := f"{node.id[:100]}_{n}") not in taken)


def _still_valid(
    node: Node, history: list[Node], finished: Mapping[str, Node], catalog: Catalog
) -> Node | None:
    """Return the finished call that this one repeats, if its result still stands."""
    repeatable = _is_read(node, catalog) or node.action in ("bash", "write_file")
    for earlier in reversed(history):
        if earlier.id in finished and _call_key(earlier) == _call_key(node):
            return None if node.action == "receive_message" else earlier
        if repeatable and not _is_read(earlier, catalog):
            return None
    return None


def _call_key(node: Node) -> object:
    return node.action, node.input, node.for_each, node.plan


def _is_read(node: Node, catalog: Catalog) -> bool:
    tool = catalog.get(node.action or "")
    return bool(tool and tool.read_only)


def _needs(nodes: list[Node]) -> set[str]:
    return {name for node in nodes for name in (*reads_of(node).names, *node.depends_on)}


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    """Point a node's references at the ids that their targets have now."""
    if names.keys().isdisjoint(_needs([node])):
        return node
    text = _REFERENCE.sub(lambda found: found[1] + names.get(found[2], found[2]), dump(node))
    fields = load(text) | {"depends_on": [names.get(id, id) for id in node.depends_on]}
    if node.when:
        tokens = tokenize(node.when)
        pairs = zip(["", *tokens], tokens, strict=False)
        fields["when"] = " ".join(t if before == "." else names.get(t, t) for before, t in pairs)
    return Node.model_validate(fields)
