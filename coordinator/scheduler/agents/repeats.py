"""Keep a Planner from repeating an effect that the job has had.

A worker that is about to call a tool which is not idempotent gives a digest of the resolved
arguments. If an earlier round has finished an equal call, the rule is:

                          nothing else has changed      another tool has changed something
    a replan              takes the earlier result      needs approval
    a turn, or a rework   takes the earlier result      runs: it is meant, as tests after an edit

A `repeatable` tool runs in all of these but the top left.
"""

from pentabus.coordinator.scheduler import endings
from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.messages import Wait
from pentabus.shared.plans.flows import OWN_STEPS


def note_call(state: State, node: NodeRun) -> None:
    """Index a finished call that may have changed something."""
    job, own = node.job, node.state
    if own.digest:
        job.calls.setdefault(own.digest, []).append(node)
    tool = _tool(state, node)
    changes = not (tool and tool.read_only) and node.spec.action not in OWN_STEPS
    if node.calls_tool and changes and not (own.kept_from or own.group):
        job.changes[node.spec.action or ""] = node


def check_repeat(state: State, node: NodeRun, wait: Wait) -> bool:
    """Say whether the node has taken an earlier result. If not, `wait` may gain an approval."""
    job, action = node.job, node.spec.action
    node.state.digest, wait.digest = wait.digest, None
    equal = job.calls.get(node.state.digest or "", [])
    made = [call for call in equal if not call.state.kept_from and _owner_between(call, node)]
    taken = sum(bool(call.state.kept_from) and not _owner_between(call, node) for call in equal)
    if taken >= len(made):  # a plan that lists a call more often than before means it
        return False
    earlier = made[-1 - taken]
    changed = any(
        name != action and _owner_between(earlier, change) for name, change in job.changes.items()
    )
    repeatable = bool((tool := _tool(state, node)) and tool.repeatable)
    replanned = _replanned_between(earlier, node)
    if (changed and repeatable) if replanned else (changed or repeatable):
        return False
    if changed:
        wait.approval = f'"{earlier.path}" has made this same call of {action} already'
        return False
    take_result(state, node, earlier)
    return True


def take_result(state: State, node: NodeRun, earlier: NodeRun) -> None:
    node.state.kept_from, node.state.digest = earlier.path, earlier.state.digest
    endings.succeed(state, node, earlier.output or "null")
    node.state.reason = f'it has the output of "{earlier.path}", and did not run again'
    note_call(state, node)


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


def _replanned_between(first: NodeRun, second: NodeRun) -> bool:
    owner = _owner_between(first, second) or first
    numbers = range(_rounds(first)[owner] + 2, _rounds(second)[owner] + 2)
    turns = (owner.job.nodes.get(owner.inner(f"plan#{number}")) for number in numbers)
    return any(turn and turn.spec.input.get("cause") == "failed" for turn in turns)
