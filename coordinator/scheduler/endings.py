"""End nodes and jobs: record the outcome, release locks, and unblock or halt other nodes."""

from collections.abc import Reversible

from pentabus.coordinator.scheduler import waits
from pentabus.coordinator.scheduler.resources import dispatch, history, lock_requests, variables
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.transitions import JobEvent, NodeEvent, move_job, move_node
from pentabus.coordinator.scheduler.triggers import webhooks
from pentabus.shared import values
from pentabus.shared.errors import InputError
from pentabus.shared.group import Remedy
from pentabus.shared.handles import has_handles, size_of, start_of
from pentabus.shared.messages import Stop, Write
from pentabus.shared.records import Absence, Waited
from pentabus.shared.values import JsonText, shorten

PREVIEW = 200


def succeed(
    state: State,
    node: NodeRun,
    output: JsonText,
    writes: list[Write] | None = None,
    exact: bool = False,
) -> None:
    """The output is `exact` if a worker wrote it for a workflow."""
    if node.spec.save_as:
        writes = [*(writes or ()), variables.saving(node.spec.save_as, output)]
    try:
        if node.spec.save_as and has_handles(output):  # it was taken over from an earlier call
            raise InputError("save_as: this output is too large for a variable")
        if writes:
            variables.write(state, node, writes)
    except InputError as error:
        if not node.ended:
            fail(state, node, str(error))
        return
    node.output, node.state.error = output, None
    node.state.exact = exact and values.has_exact_form(start_of(output))
    state.out.values.append((node.job, f"o:{node.path}", output))
    _end(
        state,
        node,
        "succeed",
        size=size_of(output),
        preview=values.preview(start_of(output), PREVIEW),
    )
    history.record(state, node)


def skip(state: State, node: NodeRun, absence: Absence, reason: str) -> None:
    _end(state, node, "skip", text=reason)
    node.state.absence, node.state.reason = absence, reason


def fail(
    state: State,
    node: NodeRun,
    error: str,
    event: NodeEvent = "fail",
    remedy: Remedy | None = None,
    escalates: bool = False,
) -> None:
    """Fail a node and apply its failure policy. With `escalates`, a final failure escalates."""
    node.state.error = error
    _end(state, node, event, text=error)
    policy = remedy or node.spec.on_failure or "replan"
    if policy == "continue":
        node.state.absence = "continued"
        history.record(state, node)
        return
    parent = node.job.nodes[node.definition.parent]
    if policy == "fail" or not node.owner.goal:
        policy = "escalate" if escalates else "fail"
    bare = node.state.group or node.definition.role != "executor"
    bare = bare or error.startswith(f'workflow "{node.path}"')  # as a replay reports it
    fault = error if bare else f'node "{node.path}" ({node.spec.action}): {error}'
    if node.kind == "run":
        fault = f'workflow "{parent.path}" ({node.spec.action}): {error}'
    parent.group.record_failure(fault, policy)
    state.touch(parent)
    if parent.flow:
        state.agenda.append(parent)  # to be wound down
    elif policy == "replan" or node.definition.role == "planner":
        halt(state, parent)


def halt(state: State, parent: NodeRun) -> None:
    """Drop a group's unstarted children, and stop its Planner. Other running children finish."""
    if parent.group.halted:
        return
    parent.group.halt()
    state.touch(parent)
    for child in parent.family.children:
        attempt = child.state.attempt
        if attempt is None:
            dispatch.unqueue(state, child)
            state.agenda.append(child)
        elif attempt.worker is None or child.definition.role == "planner":
            signal_stop(state, child)


def cancel(state: State, nodes: Reversible[NodeRun]) -> None:
    """End the nodes at once. Their attempts are told to stop, and end by themselves."""
    for node in reversed(nodes):  # so that each line for a lock empties from its end
        if node.parent and not node.ended:
            dispatch.unqueue(state, node)
            signal_stop(state, node)
            _end(state, node, "cancel")


def signal_stop(state: State, node: NodeRun) -> None:
    if (attempt := node.state.attempt) is None:
        return
    if attempt.worker is None:
        state.out.revoked.append(attempt.token)
    else:
        state.out.signals.append((attempt.worker, Stop(attempt.token)))


def _end(
    state: State,
    node: NodeRun,
    event: NodeEvent,
    *,
    text: str | None = None,
    size: int | None = None,
    preview: str | None = None,
) -> None:
    own, late = node.state, node.ended
    move_node(node, event)
    if own.wait:
        waits.end(state, node)
    own.ended_at, own.wait = own.ended_at if own.position else state.now, None
    state.touch(node)
    state.emit(
        f"node.{own.status}",
        node,
        attempt=own.attempts or None,
        worker=own.worker,
        seconds=own.started_at and round(state.now - own.started_at, 6),
        size=size,
        text=text,
        preview=preview,
    )
    if own.hold and not own.attempt:
        lock_requests.release(state, node)
    if late or node.parent is None:
        return
    for dependant in node.dependants:
        dependant.unmet -= 1
        if not dependant.unmet:
            state.agenda.append(dependant)
    family = node.parent.family
    family.open -= 1
    if not family.open or node.kind == "run":
        state.agenda.append(node.parent)
    if node in family.admitted:
        family.admitted.remove(node)
        while family.backlog:
            waiting = family.backlog.popleft()
            if not waiting.ended and waiting not in family.admitted:
                family.admitted.add(waiting)
                _note_turn(state, waiting, node.parent)
                state.agenda.append(waiting)
                break


def _note_turn(state: State, node: NodeRun, parent: NodeRun) -> None:
    since = max(parent.state.started_at or 0, node.job.record.resumed_at or 0)
    reason = f"its turn (concurrency: {parent.spec.concurrency or 1})"
    node.state.note_wait(Waited("turn", reason, since, state.now))
    state.touch(node)


def finish(state: State, job: JobRun, event: JobEvent, error: str | None = None) -> None:
    """End a job. After this, only its `learn` node and its archiving can still start."""
    root, record = job.root, job.record
    if root.family.open and event != "succeed":
        cancel(state, job.nodes.values())
    has_output = event in ("succeed", "escalate") and not has_handles(root.result)
    root.output = root.result if has_output else "null"
    move_node(root, "succeed" if event == "succeed" else "cancel")
    root.state.wait = None
    waits.end(state, root)
    lock_requests.release(state, root)
    move_job(job, event)
    record.error, record.note, record.ended_at = error, None, state.now
    record.failures = sum(1 for _ in root.failures())
    state.unfinished -= 1
    state.stalled.pop(job, None)
    state.touch(root)
    state.touch_job(job)
    state.out.values.append((job, "o:", root.output))
    state.out.ended.append(job)
    if job.spec.webhook:
        webhooks.ended(state, job)
    seconds, preview = round(state.now - record.submitted_at, 6), shorten(root.output, PREVIEW)
    state.emit(f"job.{record.status}", job, seconds=seconds, text=error, preview=preview)
    state.agenda.append(root)
