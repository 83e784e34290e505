"""Validate a plan as a graph, and work out each node's dependencies and priority."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING

from pentabus.shared import expressions
from pentabus.shared.catalog import Catalog, check_call
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.expressions.tokens import tokenize
from pentabus.shared.plan import Node
from pentabus.shared.plans import references
from pentabus.shared.values import Json, dump, load

if TYPE_CHECKING:
    import networkx

ALWAYS = frozenset({"inputs", "vars", "job"})
PER_ITEM = frozenset({"item", "index"})
_REFERENCE = re.compile(r"(?<!\$)(\$\{\{\s*)(\w+)")


@dataclass(slots=True)
class CheckedNode:
    """A node with its edges worked out."""

    node: Node
    uses: list[str]  # the ids and reserved names whose values it reads
    after: list[str]  # the ids that must end first
    rank: int = 1  # how many nodes lie on the longest path from here to the plan's end


class Names(Collection[str]):
    """Several sets of names as one, without copying them: plans nest, and may be large."""

    def __init__(self, *layers: Collection[str]) -> None:
        self._layers = layers

    def __contains__(self, name: object) -> bool:
        return name in self._layers[0] or any(name in layer for layer in self._layers)

    def __iter__(self) -> Iterator[str]:
        return (name for layer in self._layers for name in layer)

    def __len__(self) -> int:
        return sum(map(len, self._layers))


@dataclass(slots=True)
class Reads:
    """The names that a piece of a plan refers to."""

    names: dict[str, None] = field(default_factory=dict)  # a set that keeps its order
    variables: list[str] = field(default_factory=list)  # NAME and fleet.NAME

    def value(self, value: Json) -> "Reads":
        for reference in references.find(value):
            self.names[reference.name] = None
            if reference.name == "vars":
                depth = 2 if reference.keys[:1] == ("fleet",) else 1
                self.variables.append(".".join(map(str, reference.keys[:depth])))
        return self

    def condition(self, expression: str | None) -> "Reads":
        if expression is not None:
            self.names.update(dict.fromkeys(expressions.names(expression)))
            self.variables += expressions.variables(expression)
        return self


def check_plan(
    nodes: Sequence[Node], catalog: Catalog | None = None, outer: Collection[str] = ()
) -> list[CheckedNode]:
    """Return a plan's nodes in the order listed, or raise an InputError that names the node.

    `outer` holds names from around the plan. Without a catalog the tools and their arguments go
    unchecked.
    """
    ids: set[str] = set()
    for node in nodes:
        if node.id in ids:
            raise InputError(f'two nodes have the id "{node.id}"')
        ids.add(node.id)
    known = Names(ids, ALWAYS, outer) if outer else ids | ALWAYS
    plan: dict[str, CheckedNode] = {}
    readers: list[tuple[str, str]] = []
    for node in nodes:
        try:
            plan[node.id], variables = _check_node(node, catalog, known)
        except InputError as error:
            raise InputError(f'node "{node.id}": {error}') from None
        if variables:
            readers += [(node.id, variable) for variable in variables]
    order = _order(plan)
    if readers and _wait_for_savers(plan, readers):
        order = _order(plan)
    for checked in reversed(order):
        for name in checked.after:
            if (earlier := plan.get(name)) and earlier.rank <= checked.rank:
                earlier.rank = checked.rank + 1
    return list(plan.values())


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name in known:
            continue
        if name in PER_ITEM:
            raise InputError(f'"{name}" has a value only inside for_each')
        raise InputError(f'there is no node "{name}"{suggest(name, set(known) - ALWAYS)}')


def critical_path(after: Mapping[str, Sequence[str]], seconds: Mapping[str, float]) -> list[str]:
    """Return the chain of nodes that takes longest, given what each node waits for."""
    import networkx

    graph: networkx.DiGraph[str] = networkx.DiGraph()
    for name, earlier in after.items():
        # The tiny extra keeps nodes that took no time on the path.
        graph.add_edges_from(((e, name) for e in ("", *earlier)), weight=seconds[name] + 1e-9)
    return list(networkx.dag_longest_path(graph))[1:]


def in_turns(turns: Sequence[Sequence[Node]]) -> list[Node]:
    """Join the plans of several turns into one, in which each turn waits for the one before."""
    joined: list[Node] = []
    ends: list[str] = []  # the nodes of the turn before that nothing else in it waits for
    taken, names = set[str](), dict[str, str]()
    listed = {node.id for nodes in turns for node in nodes}
    for nodes in turns:
        for id in (node.id for node in nodes if node.id in taken):  # a turn may use an id again
            names[id] = next(new for n in count(2) if (new := f"{id[:100]}_{n}") not in listed)
            listed.add(names[id])
        taken.update(node.id for node in nodes)
        nodes = [_renamed(node, names) for node in nodes] if names else nodes
        ids, awaited = {node.id for node in nodes}, set[str]()
        for node in nodes:
            needs = {*node.depends_on, *reads_of(node).names}
            awaited |= needs
            if ids.isdisjoint(needs) and (more := [id for id in ends if id not in needs]):
                node = node.model_copy(update={"depends_on": [*node.depends_on, *more]})
            joined.append(node)
        ends = [node.id for node in nodes if node.id not in awaited]
    return joined


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    """Give a node its new id, and point its references at the ids that their targets have now."""
    text = _REFERENCE.sub(lambda found: found[1] + names.get(found[2], found[2]), dump(node))
    fields = load(text) | {"depends_on": [names.get(id, id) for id in node.depends_on]}
    if node.when:
        tokens = tokenize(node.when)
        pairs = zip(["", *tokens], tokens, strict=False)
        fields["when"] = " ".join(t if before == "." else names.get(t, t) for before, t in pairs)
    return Node.model_validate(fields | {"id": names.get(node.id, node.id)})


def _check_node(
    node: Node, catalog: Catalog | None, known: Collection[str]
) -> tuple[CheckedNode, list[str]]:
    reads = reads_of(node)
    after = dict.fromkeys(node.depends_on)
    check_names(reads.names, known)
    check_names(after, known)
    if node.plan:
        around = Names(known, PER_ITEM) if node.for_each is not None else known
        own = {inner.id for inner in node.plan}
        for inner in check_plan(node.plan, catalog, around):
            after.update({name: None for name in inner.after if name not in own})
    elif catalog is not None and node.action is not None:
        check_call(catalog, node.action, node.input, node.retry)
    after.update(reads.names)
    waits = [name for name in after if name not in ALWAYS and name not in PER_ITEM]
    return CheckedNode(node, list(reads.names), waits), reads.variables


def reads_of(node: Node) -> Reads:
    """Collect what a node and its nested plan read from outside themselves."""
    reads = Reads().value(node.input).condition(node.when)
    for lock in node.locks:
        reads.value(lock.name)
    if node.plan:
        own = {inner.id for inner in node.plan}
        for inner in map(reads_of, node.plan):
            reads.names.update({name: None for name in inner.names if name not in own})
            reads.variables += inner.variables
    if node.for_each is not None:
        for name in PER_ITEM:
            reads.names.pop(name, None)
        reads.value(node.for_each)
    return reads


def _order(plan: dict[str, CheckedNode]) -> list[CheckedNode]:
    """Put the nodes in dependency order. Most plans are listed that way, and need no sorting."""
    ahead = set(plan)
    for name, checked in plan.items():
        if not ahead.isdisjoint(checked.after):
            break
        ahead.remove(name)
    else:
        return list(plan.values())

    import networkx

    graph = _digraph(plan)
    try:
        return [plan[name] for name in networkx.topological_sort(graph)]
    except networkx.NetworkXUnfeasible:
        # Searching the whole graph for a cycle takes quadratic time, so search one component.
        components = (c for c in networkx.strongly_connected_components(graph) if len(c) > 1)
        component = next(components, None) or set(networkx.nodes_with_selfloops(graph))
        first = next(name for name in plan if name in component)
        cycle = [edge[0] for edge in networkx.find_cycle(graph.subgraph(component), first)]
    raise InputError(f"the plan has a cycle: {' -> '.join([*cycle, cycle[0]])}")


def _wait_for_savers(plan: dict[str, CheckedNode], readers: list[tuple[str, str]]) -> bool:
    """Make a variable's readers wait for the nodes that save it, unless those wait for them."""
    savers: dict[str, list[str]] = {}
    for name, checked in plan.items():
        for variable in _saved_by(checked.node):
            savers.setdefault(variable, []).append(name)
    edges = [(saver, reader) for reader, variable in readers for saver in savers.get(variable, ())]
    if not edges:
        return False

    import networkx

    graph = _digraph(plan)
    for saver, reader in edges:
        if not graph.has_edge(saver, reader) and not networkx.has_path(graph, reader, saver):
            graph.add_edge(saver, reader)
            plan[reader].after.append(saver)
    return True


def _saved_by(node: Node) -> Iterator[str]:
    if node.save_as:
        yield node.save_as
    for inner in node.plan or ():
        yield from _saved_by(inner)


def _digraph(plan: dict[str, CheckedNode]) -> "networkx.DiGraph[str]":
    import networkx

    graph: networkx.DiGraph[str] = networkx.DiGraph()
    graph.add_nodes_from(plan)
    graph.add_edges_from(
        (e, name) for name, checked in plan.items() for e in checked.after if e in plan
    )
    return graph
