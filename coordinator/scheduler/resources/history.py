"""A workflow's history: the order in which its steps ended. `shared/plans/flows.py` explains it."""

from dataclasses import replace

from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.handles import has_handles
from pentabus.shared.messages import Assignment
from pentabus.shared.plans.flows import FlowState, StepResult, history_field

_MOST_INLINE = 256 * 1024  # characters; a worker fetches a longer history itself


def record(state: State, node: NodeRun) -> None:
    """If a node that has ended is a step, add it to the history."""
    if not ((parent := node.parent) and (flow := parent.flow) and node.kind == "work"):
        return
    flow.heard += 1
    node.state.position = flow.heard
    parent.family.news.append(node)
    state.out.values.append((node.job, history_field(parent.path, flow.heard), node.spec.id))
    state.touch(node)
    state.touch(parent)
    state.agenda.append(parent.family.children[0])  # its `run` node


def has_news(flow: FlowState) -> bool:
    return flow.heard > flow.told or flow.token is None


def attach(assignment: Assignment, workflow: NodeRun, flow: FlowState) -> None:
    assignment.flow = replace(flow)
    news = workflow.family.news = [
        step for step in workflow.family.news if (step.state.position or 0) > flow.told
    ]
    texts = [step.output or step.state.error or "" for step in news]
    is_small = sum(map(len, texts)) <= _MOST_INLINE and not any(map(has_handles, texts))
    if is_small and len(news) == flow.heard - flow.told:  # a new leader knows of none
        assignment.news = list(map(_result, news))


def _result(step: NodeRun) -> StepResult:
    own = step.state
    interrupted = own.status == "interrupted"
    return StepResult(step.spec.id, own.ended_at or 0, step.output, own.error, interrupted)
