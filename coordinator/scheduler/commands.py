"""Carry out the inbox's commands. One that is refused raises InputError, and changes nothing."""

from pentabus.coordinator.inbox import (
    Cancel,
    ChangeSchedules,
    Command,
    Decide,
    Distil,
    Erase,
    Refuse,
    Resume,
    SendSignal,
    SetVariable,
    SkipTime,
    Steer,
    Submit,
    ToJob,
)
from pentabus.coordinator.scheduler import (
    agents,
    endings,
    erasure,
    expansions,
    resumes,
    stops,
    time_skipping,
    waits,
)
from pentabus.coordinator.scheduler.resources import budgets, dispatch, signals, variables
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.triggers import schedules
from pentabus.shared.catalog import check_call
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.jobs import check_agent, check_job, job_claims
from pentabus.shared.messages import Wait
from pentabus.shared.plan import JobSpec
from pentabus.shared.records import JobRecord, Waited
from pentabus.shared.users import check_same, digest_of
from pentabus.shared.values import Json, differing, dump, edited, load, shorten, shown


def carry_out(state: State, entry: str, command: Command) -> None:
    if isinstance(command, SetVariable):
        variables.write(state, None, [command.write])
        return
    if isinstance(command, ChangeSchedules):
        schedules.change(state, command)
        return
    if isinstance(command, Erase):
        erasure.erase(state, command)
        return
    if isinstance(command, Distil):
        agents.distil_paused(state, closing=command.queue)
        return
    job = state.jobs.get(command.job)
    if job and job.record.deleted:
        raise InputError(f'the job "{job.id}" is being deleted')
    if isinstance(command, Submit | Refuse):
        if job is None or job.record.refused:
            _admit(state, entry, command)
        elif isinstance(command, Refuse):
            raise InputError(command.error)
        else:
            _resubmit(state, job, command)
    elif job is None:
        raise InputError(f'there is no job "{shorten(command.job, 80)}" in Redis')
    elif command.run not in (None, job.record.submitted_at):
        raise InputError(f'the id "{job.id}" now belongs to another job, so this had no effect')
    elif not (command.key and signals.has_seen(job, command.key)):
        _apply(state, job, command)
        if command.key:
            signals.note_seen(state, job, command.key)
    if job in state.skipping:
        time_skipping.include(state, job)


def _apply(state: State, job: JobRun, command: ToJob) -> None:
    match command:
        case Cancel(by=by, force=force) if not job.ended:
            stops.cancel_job(state, job, f"cancelled by {by or 'request'}", force)
        case SkipTime() if not job.ended:
            time_skipping.include(state, job)
        case Resume():
            resumes.resume(state, job, command)
        case SendSignal():
            signals.receive(state, job, command)
        case Steer():
            agents.steer(state, job, command)
        case Decide():
            _decide(state, job, command)


def _admit(state: State, entry: str, command: Submit | Refuse) -> None:
    submit = command if isinstance(command, Submit) else Submit(command.job, JobSpec())
    spec, limits = submit.spec, state.settings.limits
    record = JobRecord(command.job, entry, state.now, dry_run=submit.dry_run)
    record.digest = spec.id and digest_of(spec)
    kept = spec.model_copy(update={"plan": [], "inputs": {}, "secrets": {}})
    job = JobRun(record, kept, dump(spec.inputs), submit.private)
    root = expansions.add_job(state, job, spec.goal and shorten(spec.goal, endings.PREVIEW))
    try:
        if isinstance(command, Refuse):
            raise InputError(command.error)
        if state.unfinished > limits.inbox_backlog:
            raise InputError(limits.exceeded("too many jobs are unfinished", "inbox_backlog"))
        record.budget = budgets.allowed(state.settings.budget, spec.budget)
        catalog = expansions.catalog_of(state, root)
        if catalog is not None and catalog is not job.tools:
            check_agent(spec, state.settings, state.catalog or {})
        plan = check_job(spec, limits, catalog)
    except InputError as error:
        record.refused = True
        endings.finish(state, job, "fail", str(error))
        return
    record.checked = catalog is not None
    resumes.keep_secrets(state, job, spec.secrets)
    if (spec.locks or spec.conversation) and not submit.dry_run:
        root.group.remember_locks(claims := job_claims(spec, limits))
        root.state.wait = Wait(claims)
    if spec.start_at and not submit.dry_run:
        record.paused_seconds = max(spec.start_at.timestamp() - state.now, 0)  # not of its budget
        root.state.wait = Wait(root.group.locks or [], until=spec.start_at.timestamp())
    agents.note_arrival(state, job)
    if plan:
        expansions.add_plan(state, root, plan, None)
        root.group.take_output_from(plan[-1].node.id)
    elif spec.learn != "only":
        agents.ask_planner(state, root)
    state.agenda.append(root)


def _resubmit(state: State, job: JobRun, submit: Submit) -> None:
    """Submission is idempotent by id. If the job's own process is gone, the new one serves it."""
    check_same(submit.spec, job.record, job.spec, job.inputs)
    state.emit("fleet.notice", None, text=f'the job "{job.id}" was submitted again; it runs once')
    served = job.private and state.queues[job.private.queue].slots
    if submit.private and not served and not job.ended:
        job.serve_from(submit.private)
        state.out.resumed.append(job)
        dispatch.reroute(state, job)


def _decide(state: State, job: JobRun, decision: Decide) -> None:
    node = job.nodes.get(decision.node)
    if node is None:
        asking = [path for path, node in job.nodes.items() if node.state.asks_person]
        others = suggest(decision.node, asking) or "; none of the job's nodes does"
        raise InputError(f'node "{shorten(decision.node, 80)}" does not wait for a person{others}')
    request = _open_request(node, decision)
    wait, by = node.state.wait or Wait(), decision.by or "an operator"
    needed = "answer" if wait.message is not None else "approve"
    if decision.verdict not in (needed, "reject"):
        raise InputError(f'node "{node.path}" takes `{needed}` or `reject`')
    if decision.verdict == "answer" and decision.text is None:
        raise InputError("an answer needs its text")
    past = {"approve": "approved", "reject": "rejected", "answer": "answered"}[decision.verdict]
    edited = _edit(state, node, wait, decision.edit) if decision.edit else {}
    node.state.decided_by, node.state.verdict = by, past
    request.decision = f"{past} by {by}{', with changed arguments' if edited else ''}"
    state.emit(f"node.{past}", node, text=decision.text, data={"by": by, **edited})
    if decision.verdict == "reject":
        error = f"rejected by {by}" + (f": {decision.text}" if decision.text else "")
        if node.kind == "plan":  # asked again, it would choose the same route
            error = f"{wait.approval}, and was {error}"
            endings.fail(state, node, error, remedy="fail", escalates=True)
        else:
            endings.fail(state, node, error)
        return
    waits.end(state, node)
    if decision.verdict == "answer":
        wait.message, node.state.answer = None, decision.text
    else:
        wait.approval, node.state.approved = None, True
    state.agenda.append(node)


def _open_request(node: NodeRun, decision: Decide) -> Waited:
    """Return the request that the decision is meant for, or say why it comes too late."""
    own = node.state
    asked = (wait for wait in reversed(own.waited or ()) if wait.need in ("approval", "answer"))
    request = next((wait for wait in asked if decision.since in (None, wait.since)), None)
    if own.asks_person and request and request.until is None:
        return request
    if request and request.decision:
        why = f"it was already {request.decision}"
    else:
        why = "nobody decided it" if own.asks_person else f"it is {own.status}"
    now = "has made a new request since" if own.asks_person else "does not wait for a person"
    what = {"approve": "approval", "reject": "rejection", "answer": "answer"}[decision.verdict]
    raise InputError(f'node "{node.path}" {now}: {why}; your {what} had no effect')


def _edit(state: State, node: NodeRun, wait: Wait, changes: dict[str, Json]) -> dict[str, Json]:
    """Change a waiting call's arguments, and return what its event is to say of that."""
    own, catalog = node.state, expansions.catalog_of(state, node.owner) or {}
    if not node.calls_tool or own.group:
        raise InputError(f'node "{node.path}" is no single call, so it has no arguments to change')
    before = load(own.frozen) if own.frozen else node.spec.input
    after = edited(before, changes)
    if not differing(shown(before), shown(after)):
        return {}
    check_call(catalog, node.spec.action or "", shown(after), resolved=True)
    own.edited_from, own.frozen = own.edited_from or dump(before), dump(after)
    own.digest, wait.locks = None, []  # both follow from the arguments, so a worker finds them anew
    return {"input": shown(after), "was": shown(before)}
