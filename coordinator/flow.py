"""The transitions of nodes and jobs. Nothing here does I/O or reads a clock.

    pending --dependencies end--> ready --published, started--> running --> done | failed
       |                           ^                               |        skipped | interrupted
       +--> skipped                +--- waiting <------------------+
                                   time or answer, approval, locks

A node that expands stays `running` as a group until its last child has ended; the job is the
outermost group. A cancel ends every node at once, and leaves attempts to finish by themselves.

A transition never calls the next one. It puts the nodes that it may have freed on the agenda, and
`advance` works out each one's next step from its record alone. So a long chain needs no recursion,
and a new leader carries on by putting every node on the agenda.
"""

from pentabus.coordinator import dispatch, holds, rounds, variables
from pentabus.coordinator.growth import catalog_of
from pentabus.coordinator.model import Job, Node
from pentabus.coordinator.state import State
from pentabus.shared.errors import InputError
from pentabus.shared.jobs import check_job
from pentabus.shared.messages import Stop, Wait, Write
from pentabus.shared.plan import Node as NodeSpec
from pentabus.shared.records import Absence, NodeDef, NodeState, Remedy
from pentabus.shared.result import JobStatus, NodeStatus
from pentabus.shared.values import JsonText, load, shorten

ARCHIVE = "archive#"
PREVIEW = 200


def advance(state: State, node: Node) -> None:
    """Take a node's next step, if it has one. It is always safe to call."""
    own, parent, job = node.state, node.parent, node.job
    if job.ended:
        _wind_up(state, job)
    elif own.attempt or node.queue or node.unmet or node.ended:
        return
    elif parent is None:
        _advance_job(state, job)
    elif own.group and own.status == "running":
        _settle(state, node)
    elif parent.state.status != "running":
        return
    elif parent.group.halted and not own.group:
        skip(state, node, "dropped", "dropped, because another node failed")
    elif not _skipped(state, node) and _admitted(node, parent) and _granted(state, node):
        if own.group:
            open_group(state, node)
        elif own.hold:  # locks are granted at publication, so it cannot queue with them
            dispatch.publish(state, node, dispatch.queue_of(state, node))
        else:
            state.queues[dispatch.queue_of(state, node)].push(node)


def _skipped(state: State, node: Node) -> bool:
    """Skip the node if a dependency failed, or left no output for it to read."""
    job, definition = node.job, node.definition
    if job.record.dry_run and definition.role == "executor":
        skip(state, node, "when", "dry run")
        return True
    unfinished = [n for path in definition.after or () if (n := job.nodes[path]).output is None]
    for earlier in unfinished:
        if earlier.blocks:
            skip(state, node, "upstream", f'"{earlier.path}" did not succeed')
            return True
    for earlier in unfinished:
        if earlier.spec.id in (definition.uses or ()) and not node.internal:
            skip(state, node, "when", f'it refers to "{earlier.path}", which has no output')
            return True
    return False


def _admitted(node: Node, parent: Node) -> bool:
    """Hold a child of for_each back while its `concurrency` is used up."""
    family, cap = parent.family, parent.spec.concurrency
    if not cap or not parent.group.listed or node in family.admitted:
        return True
    if len(family.admitted) >= cap:
        family.backlog.append(node)
        return False
    family.admitted.add(node)
    return True


def _granted(state: State, node: Node) -> bool:
    """Go through what the node waits for, in order. It holds no lock until it has all the rest."""
    own = node.state
    if (wait := own.wait) is None:
        return True
    if wait.until is not None and wait.until > state.now:
        state.wake(node, wait.until)
        _waits(state, node, "its time to come")
    elif wait.message is not None:
        _waits(state, node, f"an answer: {wait.message}", needs="answer")
    elif wait.approval is not None:
        _waits(state, node, f"approval: {wait.approval}", needs="approval")
        if own.expires_at and own.expires_at <= state.now:
            fail(state, node, "nobody approved the call in time (toolbox.approval_seconds)")
        elif own.expires_at:
            state.wake(node, own.expires_at)
    elif wait.locks and (hold := holds.acquire(state, node, wait.locks)).fencing is None:
        _waits(state, node, holds.explain(state, hold))
    else:
        own.wait, own.reason, own.status = None, None, "pending"
        state.touch(node)
        return True
    return False


def _waits(state: State, node: Node, reason: str, needs: str | None = None) -> None:
    own = node.state
    if own.status == "waiting" and own.reason:
        return
    own.status, own.reason = "waiting", f"waits for {reason}"
    state.touch(node)
    call = needs and {"needs": needs, "input": load(own.frozen) if own.frozen else node.spec.input}
    if node.parent:
        state.tell("node.waiting", node, text=own.reason, data=call)
    else:
        note(state, node.job, own.reason)
    if needs:
        _count_asking(state, node.job, 1)
        if needs == "approval" and (seconds := state.settings.toolbox.approval_seconds):
            own.expires_at = state.now + seconds


def asks_person(node: Node) -> bool:
    own = node.state
    if not own.wait or not own.reason or own.reason.endswith("its time to come"):
        return False
    return own.wait.message is not None or own.wait.approval is not None


def stop_waiting(state: State, node: Node) -> None:
    """Note that what the node waited for has come, or no longer matters."""
    if asks_person(node):
        _count_asking(state, node.job, -1)
    node.state.reason = node.state.expires_at = None
    state.touch(node)


def _count_asking(state: State, job: Job, change: int) -> None:
    job.asking += change
    record = job.record
    if job.asking and record.paused_at is None:
        record.status, record.paused_at = "waiting", state.now
        state.tell("job.waiting", job, text="waits for a person")
    elif not job.asking and record.paused_at is not None:
        record.paused_seconds += state.now - record.paused_at
        record.status, record.paused_at = "running", None
        state.agenda.append(job.root)  # its clock runs again
    state.touch_job(job)


def note(state: State, job: Job, text: str | None) -> None:
    """Say, in the log and in the job's status, what holds it up."""
    if job.record.note != text:
        job.record.note = text
        state.touch_job(job)
        if text:
            state.tell("job.stalled", job, text=text)


def open_group(state: State, node: Node) -> None:
    node.state.status = "running"
    node.state.started_at = node.state.started_at or state.now
    state.touch(node)
    state.agenda.extend(child for child in node.family.children if not child.unmet)
    state.agenda.append(node)


def _settle(state: State, node: Node) -> None:
    """End a group whose children have all ended."""
    group, limits = node.group, state.settings.limits
    if node.family.open:
        return
    if group.fault:
        fail(state, node, group.fault)
        return
    outputs = [child.output or "null" for child in node.family.children] if group.listed else []
    if sum(map(len, outputs)) > limits.output_bytes:
        fail(state, node, limits.exceeded("the children's outputs are too large", "output_bytes"))
    else:
        succeed(state, node, f"[{','.join(outputs)}]" if group.listed else _result(node))


def _result(node: Node) -> JsonText:
    return (node.group.result and node.job.nodes[node.group.result].output) or "null"


# How a node ends


def succeed(state: State, node: Node, output: JsonText, writes: list[Write] | None = None) -> None:
    if node.spec.save_as:
        writes = [*(writes or ()), variables.saving(node.spec.save_as, output)]
    try:
        if writes:
            variables.write(state, node, writes)
    except InputError as error:
        if not node.ended:
            fail(state, node, str(error))
        return
    node.output, node.state.error = output, None
    state.out.values.append((node.job, f"o:{node.path}", output))
    size = len(output) if output.isascii() else len(output.encode())
    _end(state, node, "done", size=size, preview=shorten(output, PREVIEW))


def skip(state: State, node: Node, absence: Absence, reason: str) -> None:
    _end(state, node, "skipped", text=reason)
    node.state.absence, node.state.reason = absence, reason


def fail(
    state: State,
    node: Node,
    error: str,
    status: NodeStatus = "failed",
    remedy: Remedy | None = None,
) -> None:
    node.state.error = error
    _end(state, node, status, text=error)
    policy = remedy or node.spec.on_failure or "replan"
    if policy == "continue":
        node.state.absence = "continued"
        return
    parent = node.job.nodes[node.definition.parent]
    group = parent.group
    if not node.job.spec.goal:
        policy = "fail"
    if group.remedy is None or (policy == "fail" and group.remedy != "fail"):
        bare = node.state.group or node.definition.role != "executor"
        group.fault = error if bare else f'node "{node.path}" ({node.spec.action}): {error}'
        group.remedy = policy
        state.touch(parent)
    if policy == "replan" or node.definition.role == "planner":
        _halt(state, parent)


def _halt(state: State, parent: Node) -> None:
    """Drop a group's unstarted children. Those that run may finish, but for a Planner."""
    if parent.group.halted:
        return
    parent.group.halted = True
    state.touch(parent)
    for child in parent.family.children:
        attempt = child.state.attempt
        if attempt is None:
            dispatch.unqueue(state, child)
            state.agenda.append(child)
        elif attempt.worker is None or child.definition.role == "planner":
            signal_stop(state, child)


def signal_stop(state: State, node: Node) -> None:
    if (attempt := node.state.attempt) is None:
        return
    if attempt.worker is None:
        state.out.revoked.append(attempt.token)
    else:
        state.out.signals.append((attempt.worker, Stop(attempt.token)))


def _end(
    state: State,
    node: Node,
    status: NodeStatus,
    *,
    text: str | None = None,
    size: int | None = None,
    preview: str | None = None,
) -> None:
    own, late = node.state, node.ended
    if late and (own.status, status) != ("cancelled", "done"):
        raise RuntimeError(f"{node} cannot become {status}")
    if own.wait:
        stop_waiting(state, node)
    own.status, own.ended_at, own.wait = status, state.now, None
    state.touch(node)
    state.tell(
        f"node.{status}",
        node,
        attempt=own.attempts or None,
        worker=own.worker,
        seconds=own.started_at and round(state.now - own.started_at, 6),
        size=size,
        text=text,
        preview=preview,
    )
    if own.hold and not own.attempt:
        holds.release(state, node)
    if late or node.parent is None:
        return
    for dependant in node.dependants:
        dependant.unmet -= 1
        if not dependant.unmet:
            state.agenda.append(dependant)
    family = node.parent.family
    family.open -= 1
    if not family.open:
        state.agenda.append(node.parent)
    if node in family.admitted:
        family.admitted.remove(node)
        while family.backlog:
            waiting = family.backlog.popleft()
            if not waiting.ended and waiting not in family.admitted:
                family.admitted.add(waiting)
                state.agenda.append(waiting)
                break


# The job as a whole


def _advance_job(state: State, job: Job) -> None:
    root, group = job.root, job.root.group
    if spent := _budget_spent(state, job):
        finish(state, job, "escalated", spent)
    elif root.state.status != "running":
        if _tools_known(state, job) and _granted(state, root):
            note(state, job, None)
            open_group(state, root)
    elif root.family.open:
        return
    elif group.remedy == "fail":
        finish(state, job, "failed", group.fault)
    elif group.remedy and (limit := rounds.limit_reached(state, job)):
        finish(state, job, "escalated", f"{limit}: {group.fault}")
    elif group.remedy:
        rounds.start_next(state, job)
    elif group.closing or job.record.dry_run:
        finish(state, job, "done")
    else:
        rounds.close(state, job)
        state.agenda.append(root)


def _budget_spent(state: State, job: Job) -> str | None:
    record = job.record
    if (budget := record.budget) is None:
        return None
    if budget.nodes is not None and job.planned > budget.nodes:
        return f"the budget of {budget.nodes} nodes is too small for the plan's {job.planned}"
    if budget.seconds is not None and record.paused_at is None:
        deadline = record.submitted_at + record.paused_seconds + budget.seconds
        if deadline <= state.now:
            return f"the budget of {budget.seconds:g} seconds is spent"
        state.wake(job.root, deadline)
    return None


def _tools_known(state: State, job: Job) -> bool:
    """Hold a job that came before any tools were published, and check its calls once they are."""
    if job.record.checked:
        return True
    try:
        if (catalog := catalog_of(state, job)) is None:
            note(state, job, NO_WORKER.format(role="executor", option=""))
            return False
        plan = [node.spec for node in job.root.family.names.values()]
        spec = job.spec.model_copy(update={"plan": plan, "inputs": load(job.inputs)})
        check_job(spec, state.settings.limits, catalog)
    except InputError as error:
        job.record.refused = True
        finish(state, job, "failed", str(error))
        return False
    job.record.checked = True
    state.touch_job(job)
    return True


NO_WORKER = "no {role} worker is running; start one: pentabus worker --role {role}{option}"


def finish(state: State, job: Job, status: JobStatus, error: str | None = None) -> None:
    """End a job. From here on nothing of it starts, expands or is granted."""
    root, record = job.root, job.record
    if root.family.open:
        for node in reversed(job.nodes.values()):  # the last in any line leaves it first
            if node is not root and not node.ended:
                dispatch.unqueue(state, node)
                signal_stop(state, node)
                _end(state, node, "cancelled")
    root.output = _result(root) if status in ("done", "escalated") else "null"
    root.state.status, root.state.wait = "done" if status == "done" else "cancelled", None
    holds.release(state, root)
    record.status, record.error, record.note, record.ended_at = status, error, None, state.now
    state.unfinished -= 1
    state.stalled.pop(job, None)
    state.touch(root)
    state.touch_job(job)
    state.out.values.append((job, "o:", root.output))
    state.out.ended.append(job)
    seconds, preview = round(state.now - record.submitted_at, 6), shorten(root.output, PREVIEW)
    state.tell(f"job.{status}", job, seconds=seconds, text=error, preview=preview)
    state.agenda.append(root)


def _wind_up(state: State, job: Job) -> None:
    """Once an ended job's attempts are over, have it archived, and then let it go."""
    record = job.record
    if job.attempts or state.jobs.get(job.id) is not job:
        return
    if job.spec.archive and not (record.archived or record.refused or record.dry_run):
        # The archiving node is not stored: a new leader sends another, and the result is the same.
        if job.archiver is None:
            definition = NodeDef(ARCHIVE, _ARCHIVING, len(job.nodes), role="memory")
            job.archiver = Node(job, definition, NodeState())
        wait: Wait | None = job.archiver.state.wait
        if not job.archiver.queue and not (wait and (wait.until or 0) > state.now):
            state.queues[dispatch.queue_of(state, job.archiver)].push(job.archiver)
    elif not record.strays:
        del state.jobs[job.id]
        state.out.retired.append(job)


_ARCHIVING = NodeSpec(id="_archive", action="archive")
