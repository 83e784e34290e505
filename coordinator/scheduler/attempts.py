"""Apply an attempt's start, outcome or loss to its node, and decide on retries and backoff."""

from dataclasses import replace

from pentabus.coordinator.scheduler import (
    agents,
    ahead,
    endings,
    expansions,
    handovers,
    requests,
    stops,
    workflows,
)
from pentabus.coordinator.scheduler.resources import budgets, dispatch, lock_requests
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.transitions import move_node
from pentabus.coordinator.scheduler.triggers import webhooks
from pentabus.shared.errors import InputError
from pentabus.shared.messages import (
    Ask,
    Done,
    Expand,
    Failed,
    Lost,
    Message,
    Outcome,
    Report,
    Response,
    Skipped,
    Started,
    Tell,
    Turned,
    Wait,
)
from pentabus.shared.records import ROOT, AttemptRecord
from pentabus.shared.values import dump, load, preview

_MOST_LOSSES = 3


def receive(state: State, worker: str, message: Message) -> None:
    """A message with an unknown token is late or repeated, and changes no node."""
    node = state.attempts.get(message.token)
    if node is None or (attempt := node.state.attempt) is None:
        _receive_late(state, worker, message)
    elif isinstance(message, Report):
        _receive_report(state, node, attempt, worker, message)
    elif isinstance(message, Started):
        if attempt.worker is None:
            _start(state, node, attempt, worker, message)
    elif isinstance(message, Lost):
        _detach(state, node, attempt)
        _handle_loss(state, node, attempt, message.handed_back)
        _end_line(state, attempt)
    elif isinstance(message, Ask):
        requests.answer(state, node, attempt, message)
    elif message.seq > attempt.last_note:
        attempt.last_note = message.seq
        state.touch(node)
        if isinstance(message, Tell):
            requests.hear(state, node, attempt, message)
        elif isinstance(message, Turned):
            ahead.accept_step(state, node, attempt, message)
        else:
            data, number = message.data and load(message.data), node.state.attempts
            state.emit(
                message.type, node, attempt=number, worker=worker, text=message.text, data=data
            )


def _receive_report(
    state: State, node: NodeRun, attempt: AttemptRecord, worker: str, report: Report
) -> None:
    _detach(state, node, attempt, lingers=report.lingers)
    failure = report.outcome if isinstance(report.outcome, Failed) else None
    if workflows.is_outdated(node, attempt, report.outcome):
        _requeue(state, node)
    elif wait := failure and handovers.wait_for_another(state, node, attempt, worker, failure):
        _requeue(state, node, wait)
    else:
        _apply(state, node, attempt, report.outcome)
    if report.went_on_at is None:
        _end_line(state, attempt)
    else:
        ahead.note_progress(node, report.went_on_at)


def _end_line(state: State, attempt: AttemptRecord) -> None:
    """Take back what was to follow. None of it can start, as that takes this attempt's report."""
    while (node := state.attempts.get(attempt.then or "")) and node.state.attempt:
        attempt, node.job.credit = node.state.attempt, 1
        state.out.revoked.append(attempt.token)
        _detach(state, node, attempt)
        state.agenda.append(node)


def _receive_late(state: State, worker: str, message: Message) -> None:
    if isinstance(message, Ask):
        refusal = Response(message.token, message.seq, False, "the attempt has ended")
        state.out.signals.append((worker, refusal))
    elif isinstance(message, Lost) and (job := state.strays.pop(message.token, None)):
        strays = job.record.strays or []
        stray = next(stray for stray in strays if stray.token == message.token)
        strays.remove(stray)
        state.touch_job(job)
        if stray.hold:
            lock_requests.drop(state, job, stray.hold)
        lock_requests.attempt_ended(state, job, stray.token)
        state.agenda.extend(job.nodes.get(stray.path or ROOT, job.root).lineage())


def _start(
    state: State, node: NodeRun, attempt: AttemptRecord, worker: str, started: Started
) -> None:
    own, job = node.state, node.job
    attempt.worker, attempt.idempotent, attempt.retry = worker, started.idempotent, started.retry
    state.queues[attempt.queue].claimed(node, worker)
    own.digest = started.digest or own.digest
    own.attempts, own.metered = own.attempts + 1, False
    own.started_at, own.worker = state.now, worker
    _end_credit(state, node, attempt)  # a token that has started cannot be revoked
    if node is job.archiver:
        return
    state.touch(node)
    if started.input is not None:
        state.out.values.append((job, f"i:{node.path}", started.input))
    given = preview(started.input or own.frozen or dump(node.spec.input), endings.PREVIEW)
    state.emit("node.started", node, attempt=own.attempts, worker=worker, preview=given)
    if node.ended:  # it started just before a cancel was committed
        endings.signal_stop(state, node)
    else:
        move_node(node, "start")


def _detach(state: State, node: NodeRun, attempt: AttemptRecord, *, lingers: bool = False) -> None:
    """Take the attempt off its node. If its tool still runs, it is a stray and keeps the locks."""
    own, job = node.state, node.job
    own.attempt = None
    job.attempts -= 1
    del state.attempts[attempt.token]
    state.queues[attempt.queue].ended(node, attempt.worker, state.now - (own.started_at or 0))
    state.touch(node)
    if state.reserving.pop(attempt.token, None):
        own.close_wait(state.now)
    job.spenders.discard(attempt.token)
    _end_credit(state, node, attempt)
    if attempt.reserved:
        budgets.settle(state, node, attempt)
    if lingers:
        attempt.path, attempt.hold, own.hold = node.path, own.hold, None
        job.record.strays = [*(job.record.strays or ()), attempt]
        state.strays[attempt.token] = job
        state.touch_job(job)
    elif job.record.deferred:
        lock_requests.attempt_ended(state, job, attempt.token)
    if job.ended:
        state.agenda.append(job.root)
    elif node.ended:  # a workflow may be waiting for it to stop
        state.agenda.extend(node.lineage())


def _end_credit(state: State, run: NodeRun, attempt: AttemptRecord) -> None:
    if attempt.makes_steps and run.parent:
        attempt.makes_steps = False
        stops.tell_workflow(state, run.parent)


def _apply(state: State, node: NodeRun, attempt: AttemptRecord, outcome: Outcome) -> None:
    job = node.job
    if node is job.archiver:
        _apply_archiving(state, job, node, outcome)
    elif isinstance(outcome, Done):
        _succeed(state, node, outcome)
    elif isinstance(outcome, Failed):
        _fail(state, node, attempt, outcome)
    elif node.ended:
        lock_requests.release(state, node)
    elif isinstance(outcome, Skipped):
        endings.skip(state, node, "when", outcome.reason)
    elif isinstance(outcome, Expand) and _is_too_early(node):
        _requeue(state, node)
    elif isinstance(outcome, Expand):
        _expand(state, node, outcome, attempt.token)
    else:
        node.state.frozen, outcome.input = outcome.input or node.state.frozen, None
        node.state.bookmark, outcome.bookmark = outcome.bookmark or node.state.bookmark, None
        if outcome.message is not None:
            node.state.answer = None  # it was to an earlier question
        if not (outcome.digest and agents.check_repeat(state, node, outcome)):
            _requeue(state, node, outcome)


def _is_too_early(node: NodeRun) -> bool:
    """After a resume, a group around it may wait for its locks again. Its children must too."""
    above = node.parent.lineage() if node.parent and node.kind == "work" else ()
    return any(group.state.status != "running" for group in above)


def _succeed(state: State, node: NodeRun, outcome: Done) -> None:
    if outcome.tools is not None and node.job.private and not node.job.ended:
        node.job.serve_from(replace(node.job.private, tools=outcome.tools))
        state.out.resumed.append(node.job)  # which stores it
    if outcome.details is not None:
        state.out.values.append((node.job, f"x:{node.path}", outcome.details))
    if not node.ended:
        agents.note_result(state, node, outcome)
    try:
        writes = outcome.writes and agents.send_mail(state, node, outcome.writes)
    except InputError as error:
        if not node.ended:
            endings.fail(state, node, str(error))
    else:
        endings.succeed(state, node, outcome.output, writes, node.is_trusted_step)
        if node.owner.goal:
            agents.note_call(state, node)
    lock_requests.release(state, node)


def _requeue(state: State, node: NodeRun, wait: Wait | None = None) -> None:
    lock_requests.release(state, node)
    move_node(node, "requeue")
    node.state.wait = wait
    state.agenda.append(node)


def _fail(state: State, node: NodeRun, attempt: AttemptRecord, failure: Failed) -> None:
    own = node.state
    own.bookmark = None
    if failure.cause in ("timeout", "stopped"):
        _record_unknown_outcome(state, node, attempt)
    if node.ended:
        lock_requests.release(state, node)
    elif failure.cause == "stopped":  # by a halt, or by a cancel that has since been resumed
        _requeue(state, node)
    elif failure.cause == "barred" and not node.job.ended:
        agents.stop_agents(state, node, failure.error)
    elif (pause := _pause_before_retry(state, node, attempt, failure)) is not None:
        own.retries += 1
        own.error = failure.error
        state.emit("node.retrying", node, attempt=own.attempts, worker=own.worker, text=own.error)
        _requeue(state, node, Wait(until=state.now + pause))
    else:
        remedy, escalates = agents.remedy_for(node, failure), failure.cause == "escalated"
        endings.fail(state, node, failure.error, remedy=remedy, escalates=escalates)


def _pause_before_retry(
    state: State, node: NodeRun, attempt: AttemptRecord, failure: Failed
) -> float | None:
    """Return the seconds, or None if there is to be no retry."""
    if not (failure.retryable and attempt.idempotent and node.state.retries < attempt.retry):
        return None
    if node.kind == "webhook":
        return webhooks.pause(state, node, failure)
    return min(0.1 * 2.0**node.state.retries, 30)


def _handle_loss(state: State, node: NodeRun, attempt: AttemptRecord, handed_back: bool) -> None:
    own, job = node.state, node.job
    _record_unknown_outcome(state, node, attempt)
    state.out.stale.add(attempt.queue)
    if node.ended or node is job.archiver:
        lock_requests.release(state, node)
        return
    if attempt.worker is None:  # it never started, so it does not count as a loss
        _requeue(state, node)
        return
    own.losses += not handed_back
    gone = f"its worker {attempt.worker} was {'stopped' if handed_back else 'lost'}"
    if not attempt.idempotent:
        endings.fail(state, node, f"{gone} during the call, whose outcome is unknown", "interrupt")
    elif own.losses >= _MOST_LOSSES:
        error = f"it kills its worker: {own.losses} were lost under it, the last while it ran alone"
        final = node.kind in ("plan", "evaluate")
        if node.calls_tool:
            _fail_fellow_suspects(state, node)
        endings.fail(state, node, error, remedy="fail" if final else None)
    elif node.kind == "plan" and node.owner.family.children[-1] is not node:
        endings.fail(state, node, f"{gone} while the plan was streaming", remedy="replan")
    else:
        state.emit("node.retrying", node, attempt=own.attempts, worker=own.worker, text=gone)
        _requeue(state, node)


def _fail_fellow_suspects(state: State, killer: NodeRun) -> None:
    """Fail the job's other calls of a tool that kills workers, if they were lost along with it."""
    action = killer.spec.action
    for node in list(killer.job.nodes.values()):
        own = node.state
        suspect = node.spec.action == action and own.losses >= _MOST_LOSSES - 1
        if suspect and node is not killer and not node.ended and own.status != "running":
            dispatch.unqueue(state, node)
            endings.signal_stop(state, node)
            endings.fail(state, node, f'{action} kills its worker, as "{killer.path}" has shown')


def _record_unknown_outcome(state: State, node: NodeRun, attempt: AttemptRecord) -> None:
    """Record that a call may or may not have taken effect, so that a repeat needs approval."""
    if attempt.worker is None or attempt.idempotent:
        return
    record, action = node.job.record, node.spec.action or ""
    node.state.doubt = f"an earlier attempt at this call of {action} has an unknown outcome"
    node.state.approved = False
    record.doubtful = sorted({*(record.doubtful or ()), action})
    state.touch_job(node.job)


def _expand(state: State, node: NodeRun, expansion: Expand, token: str) -> None:
    own, root = node.state, node.job.root
    try:
        if node.kind == "plan":
            agents.accept_plan(state, node, expansion)
            return
        if expansion.turn and node.kind == "run" and node.parent:
            workflows.accept_turn(state, node.parent, expansion.turn, token)
            own.losses, own.declined = 0, None
            if not node.ended:
                _requeue(state, node)
            return
        if expansion.turn:
            workflows.accept_turn(state, node, expansion.turn, token)
        elif expansion.agent and expansion.goal:
            expansions.expand_into_agent(state, node, expansion.agent, expansion.goal)
            agents.ask_planner(state, node)
        elif expansion.items is not None:
            expansions.expand_into_items(state, node, expansion.items)
        else:
            expansions.expand_into_plan(state, node, expansion.nodes, expansion.result)
    except InputError as error:
        endings.fail(state, node, str(error))
        return
    finally:
        state.agenda.appendleft(root)  # check the node budget before any new node starts
    if own.hold:
        node.group.remember_locks(state.locks.plain_claims(own.hold))
    own.attempts = own.attempts or 1
    move_node(node, "expand")
    own.started_at = own.started_at or state.now
    state.agenda.append(node)


def _apply_archiving(state: State, job: JobRun, archiver: NodeRun, outcome: Outcome) -> None:
    own = archiver.state
    if isinstance(outcome, Done):
        job.record.archived = True
        state.touch_job(job)
        state.emit("job.archived", job, worker=own.worker)
        return
    own.retries += 1
    own.wait = Wait(until=state.now + min(2 ** min(own.retries, 6), 60))
    state.wake(job.root, own.wait.until or 0)
    if isinstance(outcome, Failed) and outcome.error != own.error:
        own.error = outcome.error
        state.emit("job.stalled", job, text=f"not archived yet, and kept in Redis: {own.error}")
