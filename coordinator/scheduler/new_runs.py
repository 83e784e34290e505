"""`continue_as_new`: forget a workflow's steps and history, so that it can run for ever."""

from dataclasses import replace

from pentabus.coordinator.scheduler.resources import signals
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun, link
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.handles import handles_in, has_handles
from pentabus.shared.plans.workflows import FlowState, history_field
from pentabus.shared.records import NodeState


def start(state: State, workflow: NodeRun, flow: FlowState) -> None:
    """Its children have all ended. A call that has not stopped yet brings it here again."""
    job, given = workflow.job, workflow.result
    _, runner, *old = workflow.subtree()
    if any(node.state.attempt for node in old):
        return
    _forget(state, job, workflow, old)
    workflow.forget_children()
    runner.state, runner.output = NodeState(), None
    link([runner])
    state.touch(runner)
    state.out.values.append((job, f"i:{workflow.path}", given))
    workflow.group.continue_as(
        replace(
            FlowState(state.now + (job.record.skipped or 0), flow.seed, flow.trusted, flow.timeout),
            runs=flow.runs + 1,
            earlier=flow.earlier + flow.made,
            nested=flow.nested,
            upgraded_at=0,
        )
    )
    state.touch(workflow)
    state.emit("node.continued", workflow, text=f"as run {flow.runs + 2}")
    state.agenda.append(runner)


def _forget(state: State, job: JobRun, workflow: NodeRun, old: list[NodeRun]) -> None:
    fields = [f"{kind}:{node.path}" for node in old for kind in "dsiox"]
    fields.append(f"o:{workflow.group.result}")
    for node in (workflow, *old):
        heard = node.flow.heard if node.flow else 0
        fields += (history_field(node.path, position + 1) for position in range(heard))
    for node in old:
        del job.nodes[node.path]
        job.planned -= node.kind == "work"
    gone = set(old)
    for digest in {node.state.digest for node in old} & job.calls.keys():
        if kept := [call for call in job.calls.pop(digest or "") if call not in gone]:
            job.calls[digest or ""] = kept
    signals.tidy(state, job)
    job.unused |= _digests(old)
    unused: set[str] = set()
    if job.unused and not job.attempts:  # a running call may just have stored an equal output
        unused, job.unused = job.unused - _digests(list(job.nodes.values())), set()
    state.out.forget(job, gone, fields, unused)


def _digests(nodes: list[NodeRun]) -> set[str]:
    large = (node.output or "" for node in nodes if has_handles(node.output))
    return {handle.digest for text in large for handle in handles_in(text)}
