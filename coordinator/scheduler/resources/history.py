"""A workflow's history: the order in which its steps ended. See `shared/plans/workflows.py`."""

from dataclasses import replace

from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.handles import has_handles
from pentabus.shared.messages import Assignment
from pentabus.shared.plans.workflows import CHAT, OWN_STEPS, WAITS, FlowState, history_field
from pentabus.shared.records import step_result

_MOST_INLINE = 256 * 1024  # characters; a worker fetches a longer history itself
_LEAST_GRACE_SECONDS = 10  # for a call to end by itself after its timeout


def record(state: State, node: NodeRun) -> None:
    """Add a step that has ended to the history, once nothing of it runs. Always safe to call."""
    own, parent = node.state, node.parent
    if not (parent and parent.flow) or node.kind != "work" or own.position:
        return
    stopped = own.dropped_at is not None and node.spec.action not in WAITS
    if own.status != "done":
        if not (stopped or own.absence == "continued") or _still_runs(state, node):
            return
        cut_short = bool(own.group and own.group.stopping)
        own.uncertain = any(_may_have_acted(state, one, cut_short) for one in node.subtree())
    own.ended_at = state.now + (node.job.record.skipped or 0)
    append(state, node, parent, parent.flow)


def append(state: State, step: NodeRun, workflow: NodeRun, flow: FlowState) -> None:
    flow.heard += 1
    step.state.position = flow.heard
    if step.kind == "cancel":
        flow.cancelled_at = flow.heard
    workflow.family.news.append(step)
    id = step.path.rpartition(".")[2]
    state.out.values.append((step.job, history_field(workflow.path, flow.heard), id))
    state.touch(step)
    state.touch(workflow)
    state.agenda.append(workflow.family.children[0])  # its `run` node


def holds(child: NodeRun, flow: FlowState) -> bool:
    """Say whether a workflow's child must stay as it is. A turn needs something to hear."""
    if child.kind == "run":
        return flow.heard == flow.told and flow.token is not None
    return holds_steps(flow)


def holds_steps(flow: FlowState) -> bool:
    """No step starts until the code has heard of a cancel or a resume, as it may then drop it."""
    return flow.token is None or (flow.cancelled_at or 0) > flow.told


def unheard(workflow: NodeRun, flow: FlowState) -> list[NodeRun]:
    news = (step for step in workflow.family.news if (step.state.position or 0) > flow.told)
    workflow.family.news = sorted(news, key=lambda step: step.state.position or 0)
    return workflow.family.news


def attach(assignment: Assignment, workflow: NodeRun, flow: FlowState) -> None:
    """Give a turn, or a `flow.once`, what a worker needs to run the workflow's code."""
    assignment.flow, assignment.workflow = replace(flow), workflow.spec.action
    news = unheard(workflow, flow) if assignment.kind == "run" else []
    texts = [step.output or step.state.error or "" for step in news]
    if sum(map(len, texts)) <= _MOST_INLINE and not any(map(has_handles, texts)):
        assignment.news = [step_result(step.path, step.state, step.output) for step in news]


def _still_runs(state: State, step: NodeRun) -> bool:
    """An undo must not overtake its effect. Only a call that hangs past its timeout is left."""
    job, own = step.job, step.state
    running = ((node, node.state.attempt) for node in step.subtree())
    if any(attempt and (attempt.makes_steps or _acts(state, node)) for node, attempt in running):
        return True
    strays = {stray.path for stray in job.record.strays or ()}
    if not strays or not any(n.path in strays and _acts(state, n) for n in step.subtree()):
        return False
    if own.dropped_at is not None or own.ended_at is None:
        return True
    ran = 0 if own.group else own.ended_at - (own.started_at or own.ended_at)
    if waits := (until := own.ended_at + max(_LEAST_GRACE_SECONDS, ran)) > state.now:
        state.wake(step, until)
    return waits


def _acts(state: State, node: NodeRun) -> bool:
    tool = _tool(state, node)
    return node.calls_tool and node.spec.action != CHAT and not (tool and tool.read_only)


def _may_have_acted(state: State, node: NodeRun, cut_short: bool) -> bool:
    """Say whether a call may have had an effect that no error accounts for."""
    own, tool = node.state, _tool(state, node)
    if own.status != "done":
        return own.doubt is not None
    safe = own.group or node.spec.action in OWN_STEPS or (tool and tool.idempotent)
    return node.calls_tool and not safe and (cut_short or own.dropped_at is not None)


def _tool(state: State, node: NodeRun) -> ToolSpec | None:
    return state.tool_of(node.job, node.spec.action)
