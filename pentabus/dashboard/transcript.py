"""An agent's work as a conversation: what its user said, its words, its calls and their results."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from pentabus.agents.models.text import as_text
from pentabus.agents.planner.turns.memo import MEMO, Memo, Turn
from pentabus.agents.planner.turns.past import EarlierJob
from pentabus.dashboard.outline import agent_of, find_node, input_of
from pentabus.shared.limits import Limits
from pentabus.shared.plans.workflows import PROGRAM
from pentabus.shared.records import ROOT
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.values import Json, load, shorten

_MOST_INSIDE = 20  # of the calls of one loop, program or workflow
_LONGEST_VALUE = 1500  # the call's node has all of it


def transcript(
    job: Snapshot, owner: str, conversation: list[Json], most: int, limits: Limits
) -> Json:
    """The latest entries of the job's own agent, or of one that works for it."""
    entries = list(_opening(job, owner, conversation))
    children: defaultdict[str, list[StoredNode]] = defaultdict(list)
    for node in job.nodes.values():
        children[node.definition.parent].append(node)
    nodes = children[owner]
    memos = {node.definition.path: _memo(node) for node in nodes if node.kind == "plan"}
    told = (entry for memo in memos.values() for entry in memo.added if entry.role == "tool")
    results = {entry.id.rpartition("/")[2]: entry.content for entry in told}
    ids = {node.definition.node.id for node in nodes}
    for node in nodes:
        path, state = node.definition.path, node.state
        if node.kind == "plan":
            entries += _turn(node, memos[path], ids, results)
        elif node.kind == "work":
            entries += _calls(job, node, children, limits)
        elif state.error and node.kind in ("check", "evaluate", "output"):
            entries.append({"kind": "refusal", "node": path, "text": state.error})
    unread = load(job.variables.get("steering:", "[]")) if owner == ROOT else []
    entries += ({"kind": "steer", "text": text, "unread": True} for text in unread)
    return {
        "agent": owner,
        "name": agent_of(job.nodes.get(owner) or job.root) or job.spec.agent,
        "entries": entries[-most:],
        "earlier": max(0, len(entries) - most),
    }


def _opening(job: Snapshot, owner: str, conversation: list[Json]) -> Iterator[Json]:
    if owner != ROOT:
        group = find_node(job, owner).state.group
        yield {"kind": "user", "text": group and group.goal}
        return
    own, jobs = (job.record.id, job.spec.goal), [(t["job"], t["goal"]) for t in conversation]
    # A conversation lists its jobs as they end, so all of it comes before one that still runs.
    place = jobs.index(own) if own in jobs else None
    for turn in islice(conversation, 0 if place is None and job.record.ended_at else place):
        yield {"kind": "user", "text": EarlierJob(turn).goal, "before": True}
        yield {"kind": "agent", "text": EarlierJob(turn).reply, "before": True}
    for message in job.spec.messages:
        if message.text and message.role in ("user", "assistant"):
            kind = "user" if message.role == "user" else "agent"
            yield {"kind": kind, "text": message.text, "before": True}
    yield {"kind": "user", "text": job.spec.goal}


def _turn(node: StoredNode, memo: Memo, ids: set[str], results: dict[str, str]) -> Iterator[Json]:
    """What the agent was told and what it said, and those of its calls that made no node."""
    path, state, turn = node.definition.path, node.state, memo.turn or Turn()
    yield from ({"kind": "steer", "text": text} for text in memo.steering)
    move = memo.added[-1] if memo.added and memo.added[-1].role == "assistant" else None
    text, thinking = turn.text or (move and move.content), move and move.reasoning
    if text and any(call.tool == PROGRAM for call in turn.calls):
        text = text.partition("```")[0].strip()  # the call shows the program
    if text or thinking or state.status != "done":
        said = {"text": text, "thinking": thinking, "status": state.status, "error": state.error}
        reason = state.reason if state.status == "waiting" else None
        yield {"kind": "agent", "node": path, "reason": reason, **said}
    for call in turn.calls:
        if call.error or not (call.nodes or call.id in ids):
            yield {
                "kind": "call",
                "action": call.tool,
                "status": "refused" if call.error else "done",
                "input": _cut(call.written),
                "result": _cut(call.error or results.get(call.id)),
            }
    if turn.objection:
        yield {"kind": "refusal", "node": path, "text": turn.objection}


def _calls(
    job: Snapshot, node: StoredNode, children: dict[str, list[StoredNode]], limits: Limits
) -> Iterator[Json]:
    """A call, and then those that it made. Of many, the ones that need attention are kept."""
    yield (call := _call(node, input_of(job, node, limits)))
    if call["is_agent"]:
        return
    path = node.definition.path
    inside = [child for child in children.get(path, ()) if child.kind == "work"]
    dull = ("done", "pending", "skipped", "cancelled")
    kept = sorted(inside, key=lambda child: child.state.status in dull)[:_MOST_INSIDE]
    for child in sorted(kept, key=lambda child: child.definition.order):
        for entry in _calls(job, child, children, limits):
            yield entry | {"depth": entry.get("depth", 0) + 1}
    if len(inside) > len(kept):
        yield {"kind": "more", "node": path, "calls": len(inside) - len(kept), "depth": 1}


def _call(node: StoredNode, given: Json) -> Json:
    state = node.state
    result = node.shown_output if state.status == "done" else state.error or state.reason or ""
    return {
        "kind": "call",
        "node": node.definition.path,
        "action": node.action,
        "status": state.status,
        "input": _cut(given.get("code") if node.action == PROGRAM else given),
        "result": _cut(result),
        "decision": next((w.decision for w in reversed(state.waited or ()) if w.decision), None),
        "is_agent": bool(state.group and state.group.goal),
    }


def _memo(node: StoredNode) -> Memo:
    with suppress(ValueError):  # a user's own Planner may store anything
        return MEMO.decode(node.details or "{}")
    return Memo()


def _cut(value: Json) -> str:
    return shorten(as_text(value), _LONGEST_VALUE)
