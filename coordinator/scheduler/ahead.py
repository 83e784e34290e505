"""Follow a worker that has gone ahead. `agents/runtime/line.py` is the worker's side of this.

The attempt that comes next in a line is registered before it starts, like any other, and is named
by the `then` of the one before it. So a cancel, a halt or a lapsed lease voids it in the usual way,
and Redis refuses its start. In a workflow what comes next is always the same attempt of the `run`
node, and its token also opens those of the steps.
"""

from pentabus.coordinator.scheduler import endings, workflows
from pentabus.coordinator.scheduler.resources import dispatch
from pentabus.coordinator.scheduler.runs import MOST_CREDIT, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.messages import Turned
from pentabus.shared.records import AttemptRecord


def accept_step(state: State, run: NodeRun, attempt: AttemptRecord, turned: Turned) -> None:
    """Add the step that a worker has begun. It is recorded even if its workflow has since ended."""
    workflow = run.job.nodes[run.definition.parent]
    if (flow := workflow.flow) is None:
        return
    workflows.apply_turn(state, workflow, flow, turned.turn, attempt.token)
    state.queues[attempt.queue].unclaimed.pop(run, None)
    step = workflow.family.children[-1]
    queue = dispatch.queue_of(state, step)
    dispatch.register(state, step, queue, turned.step_token).then = attempt.token
    for tokens in (run.job.record.deferred or {}).values():
        if attempt.token in tokens:  # locks that are being released must outlast the step too
            tokens.append(turned.step_token)
            state.touch_job(run.job)
    if run.ended:
        endings.cancel(state, [step])


def note_progress(node: NodeRun, at: float) -> None:
    """A job earns credit as its lines are used. A workflow's code has already seen this time."""
    node.job.credit = min(node.job.credit + 3, MOST_CREDIT)
    if node.state.position:
        node.state.ended_at = at
