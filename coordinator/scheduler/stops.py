"""Cancel a job or a node so that the workflows in it can clean up.

All else ends at once. A workflow is told through its history, and the groups around it stay open,
marked as `stopping`, until its code has ended.
"""

from pentabus.coordinator.scheduler import endings, expansions, waits
from pentabus.coordinator.scheduler.resources import dispatch, history
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State


def cancel_job(state: State, job: JobRun, reason: str, force: bool) -> None:
    if force or not _has_workflow(job.root):
        endings.finish(state, job, "cancel", reason)
    else:
        waits.note(state, job, f"{reason}, and cleaning up; `cancel --force` ends it at once")
        stop_children(state, job.root, reason)


def stop(state: State, node: NodeRun, reason: str) -> None:
    if _has_workflow(node):
        stop_children(state, node, reason)
    else:
        endings.cancel(state, list(node.subtree()))


def stop_children(state: State, node: NodeRun, reason: str) -> None:
    if node.group.stopping:
        return
    node.group.stop(reason)
    state.touch(node)
    if node.flow is None:
        node.group.halt()
        for child in reversed(node.family.children):
            stop(state, child, reason)
    else:
        tell_workflow(state, node)
    state.agenda.append(node)


def tell_workflow(state: State, workflow: NodeRun) -> None:
    """Add the cancel to the history of a workflow that is stopping. Always safe to call.

    A worker that has gone ahead has a longer history than ours. So its credit is revoked first,
    and the cancel is added when its attempt has ended, after all that it has sent.
    """
    flow, reason, run = workflow.flow, workflow.group.stopping, workflow.family.children[0]
    if not (flow and reason) or flow.cancelled_at is not None or run.ended:
        return
    if run.state.attempt and run.state.attempt.makes_steps:
        endings.signal_stop(state, run)
        return
    cancel = expansions.add_runtime_node(state, workflow, "cancel", {"reason": reason})
    endings.succeed(state, cancel, "null")
    history.append(state, cancel, workflow, flow)
    for step in workflow.family.children[1:]:  # take back those that no worker has started
        dispatch.unqueue(state, step)
        if step.state.attempt and step.state.attempt.worker is None:
            endings.signal_stop(state, step)


def end(state: State, node: NodeRun) -> None:
    """End a group that was stopping, now that its children have."""
    group, reason = node.group, node.group.stopping or ""
    if group.remedy:
        reason += f". Also, {group.fault}"
    if node.parent is None:
        endings.finish(state, node.job, "cancel", reason)
    elif group.deadline and group.deadline <= state.now:
        endings.fail(state, node, reason)
    else:
        endings.cancel(state, [node])
        history.record(state, node)


def _has_workflow(node: NodeRun) -> bool:
    return any(inner.flow and not inner.ended for inner in node.subtree())
