"""In a rolling deploy, hand a node that one worker cannot run to those with other code."""

from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.messages import Failed, Wait
from pentabus.shared.records import AttemptRecord

_PAUSE_SECONDS = 0.05


def wait_for_another(
    state: State, node: NodeRun, attempt: AttemptRecord, worker: str, failure: Failed
) -> Wait | None:
    """Return None if the failure stands, because no worker that is left could do better."""
    changed = failure.cause == "escalated" and node.runs_code
    refused = failure.cause == "error" and attempt.worker is None and node.calls_tool
    if node.ended or not (changed or refused):
        return None
    # Workers with equal tools would refuse a call alike, but may differ in a workflow's code.
    serving = [one for one in state.workers if attempt.queue in one.slots]
    service = node.job.private and node.job.private.service
    if service and all(one.private for one in serving):  # each process has a queue of its own
        serving = [one for one in state.workers if one.service == service and one.slots]
    marks = {one.name: one.name if changed else one.tools or one.name for one in serving}
    own, mark = node.state, marks.get(worker, worker)
    tried = {*(own.declined or ()), mark}
    if tried.issuperset(marks.values()):
        own.declined = None
        return None
    again, own.declined = mark in (own.declined or ()), sorted(tried)
    return Wait(until=state.now + _PAUSE_SECONDS * again)  # any worker of the queue may take it
