"""Keep a Planner that recovers from a setback from repeating an effect that the job has had.

A worker that is about to call a tool which is not idempotent gives a digest of the resolved
arguments. If an earlier round has finished an equal call, the rule goes by what has happened since
the Planner last asked for it:

                        nothing else has changed      another tool has changed something
    nothing went wrong  runs                          runs
    a call failed       takes the earlier result      takes the earlier result
    a rework            takes the earlier result      runs: it is meant, as tests after an edit
    a replan            takes the earlier result      needs approval

A `repeatable` tool runs in all of these but the bottom left. The model is told of a result that
was taken over, and confirms that it means a second effect by asking once more.

A call that Pentabus 0.1.0 stored has no digest, so it is known by its stored arguments.
"""

import json

from pentabus.coordinator.scheduler import endings
from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.handles import has_handles
from pentabus.shared.messages import Wait
from pentabus.shared.plans.workflows import OWN_STEPS
from pentabus.shared.values import Json, JsonText, dump, load, shown


def note_call(state: State, node: NodeRun, resolved: JsonText | None = None) -> None:
    """Index a finished call that may have changed something. `resolved` is its stored input."""
    job, own = node.job, node.state
    if own.digest:
        job.calls.setdefault(own.digest, []).append(node)
    tool = _tool(state, node)
    changes = not (tool and tool.read_only) and node.spec.action not in OWN_STEPS
    if not (node.calls_tool and changes) or own.group:
        return
    if not own.kept_from:
        job.changes[node.spec.action or ""] = node
    if not (own.digest or (tool and tool.idempotent)):
        own.frozen = own.frozen or resolved
        job.calls.setdefault(node.spec.action or "", []).append(node)


def check_repeat(state: State, node: NodeRun, wait: Wait) -> bool:
    """Say whether the node has taken an earlier result. If not, `wait` may gain an approval."""
    job, action = node.job, node.spec.action
    node.state.digest, wait.digest = wait.digest, None
    equal = _without_digests(state, node) + job.calls.get(node.state.digest or "", [])
    before = [call for call in equal if _owner_between(call, node)]
    made = [call for call in before if not call.state.kept_from]
    taken = sum(bool(call.state.kept_from) and not _owner_between(call, node) for call in equal)
    if taken >= len(made):  # a plan that lists a call more often than before means it
        return False
    if not (setbacks := _setbacks_between(before[-1], node)):
        return False
    earlier = made[-1 - taken]
    changed = any(
        name != action and _owner_between(earlier, change) for name, change in job.changes.items()
    )
    repeatable = bool((tool := _tool(state, node)) and tool.repeatable)
    if "failed" not in setbacks:
        if repeatable or (changed and setbacks == {"rejected"}):
            return False
    elif changed:
        if not repeatable:
            wait.approval = f'"{earlier.path}" has made this same call of {action} already'
        return False
    take_result(state, node, earlier)
    return True


def take_result(state: State, node: NodeRun, earlier: NodeRun) -> None:
    own = node.state
    own.kept_from, own.digest = earlier.path, own.digest or earlier.state.digest
    output, exact = earlier.output or "null", earlier.state.exact
    if exact and not (node.is_trusted_step or has_handles(output)):  # a model sees only the JSON
        output, exact = dump(shown(load(output))), False
    endings.succeed(state, node, output, exact=exact)
    own.reason = f'it has the output of "{earlier.path}", and did not run again'
    note_call(state, node, earlier.state.frozen)


def _without_digests(state: State, node: NodeRun) -> list[NodeRun]:
    """Return the equal calls among those that have no digest. They wait under their tool's name."""
    calls, tool = node.job.calls, _tool(state, node)
    if (waiting := calls.get(node.spec.action or "")) is None:
        return []
    fields = tool.parameters.get("properties", {}) if tool else {}
    defaults = {k: v["default"] for k, v in fields.items() if type(v) is dict and "default" in v}

    def key(call: NodeRun) -> str:
        given = load(call.state.frozen) if call.state.frozen else call.spec.input
        return json.dumps([call.spec.action, _alike(defaults | given)], sort_keys=True)

    for call in waiting:
        calls.setdefault(key(call), []).append(call)
    waiting.clear()
    return calls.get(key(node), [])


def _alike(value: Json) -> Json:
    """Make equal what a tool reads as equal: 5, 5.0 and "5", or null and nothing."""
    if isinstance(value, dict):
        return {key: _alike(part) for key, part in value.items() if part is not None}
    if isinstance(value, list):
        return list(map(_alike, value))
    return value if isinstance(value, str) else dump(value).removesuffix(".0")


def _tool(state: State, node: NodeRun) -> ToolSpec | None:
    action = node.spec.action or ""
    return node.job.tools.get(action) or (state.catalog or {}).get(action)


def _rounds(node: NodeRun) -> dict[NodeRun, int]:
    """Return the round that the node belongs to, for the job and each agent around it."""
    return {n.parent: n.definition.round for n in node.lineage() if n.parent and n.parent.goal}


def _owner_between(first: NodeRun, second: NodeRun) -> NodeRun | None:
    """Return the job or agent that planned `second` in a later round than `first`, if any."""
    before, after = _rounds(first), _rounds(second)
    return next((owner for owner in after if before.get(owner, after[owner]) < after[owner]), None)


def _setbacks_between(first: NodeRun, second: NodeRun) -> set[str]:
    """Return the `cause` of each turn between two calls that followed something going wrong."""
    owner = _owner_between(first, second) or first
    numbers = range(_rounds(first)[owner] + 2, _rounds(second)[owner] + 2)
    turns = (owner.job.nodes.get(owner.inner(f"plan#{number}")) for number in numbers)
    return {turn.spec.input["cause"] for turn in turns if turn and "cause" in turn.spec.input}
