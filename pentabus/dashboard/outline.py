"""Build the JSON for a job's page: its nodes, their order and times, and the critical path."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from pentabus.client.idle import idle_waits, wait_of
from pentabus.dashboard.listing import requests_of, row
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Usage
from pentabus.shared.plans.display_order import display_order
from pentabus.shared.plans.references import resolve
from pentabus.shared.plans.workflows import PUBLISHED
from pentabus.shared.plumbing.media import without_media
from pentabus.shared.records import ROOT, Exchange
from pentabus.shared.snapshot import Snapshot, StoredNode, published, summary
from pentabus.shared.values import Json, load, shorten, shown

_LONGEST_TEXT = 200
_OUR_VARIABLES = (PUBLISHED, "signal:", "steering:")
_LOST = "the request and its reply were lost with the worker, so all that was reserved is charged"


class UnknownNodeError(InputError):
    """The job has no node with this path."""


def outline(snapshot: Snapshot) -> Json:
    """The job with every node's state, but not the nodes' inputs and outputs."""
    record, root = snapshot.record, snapshot.root
    children: defaultdict[str, list[StoredNode]] = defaultdict(list)
    nodes = {path: node for path, node in snapshot.nodes.items() if node.kind != "run"}
    for node in nodes.values():
        children[node.definition.parent].append(node)
    after = {
        path: before for group in children.values() for path, before in display_order(group).items()
    }
    own = {name: t for name, t in snapshot.variables.items() if not name.startswith(_OUR_VARIABLES)}
    return row(summary(record), idle_waits(snapshot)) | {
        "now": time.time(),
        "goal": snapshot.spec.goal,
        "error": record.error,
        "refused": record.refused,
        "agent": snapshot.spec.agent,
        "routed_to": agent_of(root),
        "user": snapshot.spec.user,
        "conversation": snapshot.spec.conversation,
        "has_turns": any(node.kind == "plan" for node in children[ROOT]),
        "budget": record.budget,
        "secret_names": record.secret_names or [],
        "inputs": load(snapshot.inputs),
        "output": load(root.output) if root and root.output else None,
        "variables": {name: load(text) for name, text in own.items()},
        "published": published(snapshot.variables),
        "waited": root.state.waited if root else None,
        "requests": requests_of(snapshot),
        "awaited": [wait_of(node) for node in nodes.values() if node.state.needs == "event"],
        "nodes": [_brief(node, after[path]) for path, node in nodes.items()],
        "critical_path": _critical_path(snapshot, children, after, ROOT),
    }


def agent_of(owner: StoredNode | None) -> str | None:
    """The agent at work there, which a route may have chosen."""
    group = owner and owner.state.group
    return group.agents[-1] if group and group.agents else None


def find_node(snapshot: Snapshot, path: str) -> StoredNode:
    if (node := snapshot.nodes.get(path)) is None:
        others = suggest(path, snapshot.nodes)
        raise UnknownNodeError(f'the job has no node "{shorten(path, 80)}"{others}')
    return node


def detail(snapshot: Snapshot, path: str, exchanges: Sequence[Exchange], limits: Limits) -> Json:
    """All about one node. Its usage includes that of the nodes under it."""
    node = find_node(snapshot, path)
    within = (f"{path}.", f"{path}[")
    spent = [e.usage for e in exchanges if e.usage and f"{e.node}.".startswith(within)]
    inside = (n for p, n in snapshot.nodes.items() if f"{p}.".startswith(within))
    spent += (call.usage for n in inside for call in n.state.unreported or ())
    state = node.state
    calls = [exchange for exchange in exchanges if exchange.node == path]
    calls += (
        Exchange(path, call.attempt, call.model, {}, error=_LOST, usage=call.usage)
        for call in state.unreported or ()
        if not call.recorded
    )
    return _brief(node, node.definition.after or []) | {
        "input": input_of(snapshot, node, limits),
        "refers_to": _referred(snapshot, node),
        "output": node.shown_output,
        "details": without_media(node.details),
        "error": state.error,
        "reason": state.reason,
        "worker": state.worker,
        "decided_by": state.decided_by,
        "verdict": state.verdict,
        "edited_from": state.edited_from and shown(load(state.edited_from)),
        "usage": sum(spent, Usage()),
        "exchanges": sorted(calls, key=lambda call: call.attempt),
    }


def input_of(snapshot: Snapshot, node: StoredNode, limits: Limits) -> Json:
    if _is_unresolved(node):
        with suppress(InputError):  # then that is why it failed
            return shown(resolve(node.arguments, _referred(snapshot, node), limits))
    return shown(node.arguments)


def _is_unresolved(node: StoredNode) -> bool:
    """Before its call, only a node's plan is stored. A failed node or an item has all it names."""
    own, state = node.definition, node.state
    is_stored = not own.uses or state.group or node.input or state.frozen
    return not is_stored and (state.status == "failed" or own.index is not None)


def _referred(snapshot: Snapshot, node: StoredNode) -> dict[str, Json]:
    """Its item and, if its input was never stored, what its references name."""
    scope, uses = _scope(snapshot, node), node.definition.uses if _is_unresolved(node) else None
    return {name: load(scope[name]) for name in ("item", "index", *(uses or ())) if name in scope}


def _scope(snapshot: Snapshot, node: StoredNode) -> dict[str, str]:
    """The JSON that each name stands for at a node. Inner names hide outer ones."""
    own = node.definition
    outer = snapshot.nodes.get(own.parent)
    scope = _scope(snapshot, outer) if outer else {"inputs": snapshot.inputs}
    if own.index is not None:
        return scope | {"item": own.item or "null", "index": str(own.index)}
    siblings = (n for n in snapshot.nodes.values() if n.definition.parent == own.parent)
    known = (n for n in siblings if n.definition.round <= own.round and n is not node)
    return scope | {n.definition.node.id: n.output for n in known if n.output}


def _brief(node: StoredNode, after: list[str]) -> dict[str, Json]:
    state = node.state
    flow = state.group and state.group.flow
    optional = {
        "parent": node.definition.parent,
        "attempts": state.attempts,
        "started_at": state.started_at,
        "ended_at": state.ended_at,
        "waited": state.waited,
        "concurrency": node.definition.node.concurrency,
        "due_at": state.due_at,
        "continued_at": flow and flow.runs and flow.started_at,
        "error": state.error and shorten(state.error, _LONGEST_TEXT),
    }
    fields = {"path": node.definition.path, "action": node.action, "status": state.status}
    return fields | {"after": after} | {name: value for name, value in optional.items() if value}


def _critical_path(
    snapshot: Snapshot,
    children: dict[str, list[StoredNode]],
    after: dict[str, list[str]],
    parent: str,
) -> list[str]:
    """Walk back from the node that ended last, each time to the one that let it start."""

    def end(path: str) -> tuple[float, int]:
        node = snapshot.nodes[path]
        state = node.state
        if node.kind == "learn" or not (state.started_at or state.waited):  # never on the path
            return 0, node.definition.order
        return state.ended_at or float("inf"), node.definition.order

    chain: list[str] = []
    candidates = [node.definition.path for node in children.get(parent, ())]
    while candidates:
        last = max(candidates, key=end)
        if end(last)[0]:
            chain += [*reversed(_critical_path(snapshot, children, after, last)), last]
        candidates = after[last]
    return chain[::-1]
