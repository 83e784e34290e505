"""Choose a ready node's queue, and publish the Assignment that a worker gets."""

from collections.abc import Container

from pentabus.coordinator.scheduler.resources import credit, history
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import ToolSpec, threads_of
from pentabus.shared.handles import has_handles
from pentabus.shared.messages import SERVICE, Assignment, Private
from pentabus.shared.plans.workflows import OWN_STEPS
from pentabus.shared.records import AttemptRecord

# Larger values stay in Redis, where the worker fetches them.
_LARGEST_INLINE = 4 * 1024
_MOST_INLINE = 256 * 1024


def queue_of(state: State, node: NodeRun) -> str:
    job = node.job
    called = node.parent if node.parent and node.runs_code else node
    tool = state.tool_of(job, called.spec.action) if called.calls_tool else None
    name = tool.queue if tool else node.definition.role
    # Use the submitter's private queue while that has a worker. After that, the fleet takes over.
    if (private := job.private) and (private.everything or _is_own_tool(called, tool)):
        name = _private_queue(state, private, node.state.declined or ()) or name
    return threads_of(name) if tool and tool.threaded and node.spec.for_each is None else name


def _is_own_tool(call: NodeRun, tool: ToolSpec | None) -> bool:
    """A tool that nobody knows may have come with a newer version of the submitter's workflow."""
    if tool or not (call.parent and call.is_trusted_step) or call.spec.action in OWN_STEPS:
        return bool(tool and tool.name in call.job.tools)
    return _is_own_tool(call.parent, None) or call.parent.spec.action in call.job.tools


def _private_queue(state: State, private: Private, declined: Container[str | None]) -> str | None:
    """A service's job goes to another of its processes that may run it, or waits for one."""
    if state.queues[private.queue].slots and not (private.service and declined):
        return private.queue
    if not private.service:
        return None
    heirs = [w for w in state.workers if w.service == private.service and w.slots]
    heirs.sort(key=lambda w: w.name in declined or w.tools in declined)
    return heirs[0].name if heirs else SERVICE + private.service


def unqueue(state: State, node: NodeRun) -> None:
    if node.queue is not None:
        state.queues[node.queue].withdraw(node)


def reroute(state: State, job: JobRun) -> None:
    """Requeue a job's unclaimed nodes after its private queue has gained or lost its worker."""
    for node in filter(None, (*job.nodes.values(), job.archiver)):
        attempt = node.state.attempt
        if node.queue is not None:
            unqueue(state, node)
            state.agenda.append(node)
        elif attempt and attempt.worker is None and attempt.queue != queue_of(state, node):
            state.out.revoked.append(attempt.token)


def forget_archiver(state: State, job: JobRun) -> None:
    if (node := job.archiver) is None:
        return
    unqueue(state, node)
    if attempt := node.state.attempt:
        del state.attempts[attempt.token]
        job.attempts -= 1
        state.queues[attempt.queue].ended(node, attempt.worker, 0)
        state.out.revoked.append(attempt.token)
    job.archiver = None


def publish(state: State, node: NodeRun, queue: str) -> None:
    flow = node.parent.flow if node.parent and node.kind == "run" else None
    steps = credit.steps(state, node, flow, queue) if flow else 0
    attempt = register(state, node, queue, state.token(spare=steps))
    state.queues[queue].unclaimed[node] = None
    assignment = _assignment(state, node, attempt.token)
    assignment.steps, attempt.makes_steps = steps, steps > 0
    for successor in credit.successors(state, node, queue):
        if queue_of(state, successor) != queue:
            break
        attempt.then = token = state.token()
        attempt = register(state, successor, queue, token)
        assignment.then = assignment.then or []
        assignment.then.append(_assignment(state, successor, token))
    state.out.published.append((queue, assignment))


def register(state: State, node: NodeRun, queue: str, token: str) -> AttemptRecord:
    node.state.attempt = attempt = AttemptRecord(token, queue)
    node.job.attempts += 1
    state.attempts[token] = node
    state.touch(node)
    return attempt


def _assignment(state: State, node: NodeRun, token: str) -> Assignment:
    job, own, definition = node.job, node.state, node.definition
    owner = node.owner
    assignment = Assignment(
        token,
        job.id,
        job.record.entry,
        node.path,
        node.spec,
        definition.role,
        own.attempts + 1,
        definition.uses,
        workspace=job.spec.workspace,
        tools=job.spec.tools,
        agent=job.spec.agent,
        user=job.spec.user,
        frozen=own.frozen,
        locked=own.hold is not None,
        approved=own.approved,
        answer=own.answer,
        bookmark=own.bookmark,
        doubt=own.doubt,
        alone=own.losses >= 2,
        by_reference=node.kind == "work" and not _needs_whole_output(node),
        kind=node.kind,
        has_secrets=bool(job.record.secret_names),
        metered=own.metered,
        resumed_at=job.record.resumed_at,
        skipped=job.record.skipped or 0,
        day=job.spec.day(job.record.submitted_at),
    )
    if node.parent and (flow := node.parent.flow):
        assignment.trusted = flow.trusted
        if node.runs_code:
            history.attach(assignment, node.parent, flow)
    if agents := owner.group.agents:
        *assignment.above, assignment.agent = agents
    if owner is node.parent and node.kind == "work":
        assignment.watch = owner.group.watch
    if node.kind == "work" and owner.goal and not own.digest:
        may_repeat = job.had_setback and node.spec.action in job.changes
        assignment.repeats = "ask" if may_repeat else "note"
    if node.kind == "plan":
        assignment.credit = credit.model(state, owner)
    if node.kind == "work" and not assignment.trusted:
        assignment.by_model, assignment.guarded = owner.group.by_model, owner.group.guarded
    if node.kind == "plan" and not owner.parent and (steering := job.steering):
        assignment.steering = steering
        owner.group.hear(len(steering))
        state.touch(owner)
    if definition.guarded and not own.doubt:
        assignment.doubt = definition.guarded.get(node.spec.action or "")
    if state.locks.holds:
        hold = next((n.state.hold for n in node.lineage() if n.state.hold), None)
        assignment.fencing = state.locks.holds[hold].fencing if hold else None
    if definition.uses or job.inputs != "{}":
        _attach_values(assignment, node)
    return assignment


def _needs_whole_output(node: NodeRun) -> bool:
    """Say whether the Coordinator will write the output out: to a variable, or as the job's."""
    is_result = True
    while parent := node.parent:
        if node.spec.save_as:
            return True
        is_result = is_result and parent.group.result == node.path
        node = parent
    return is_result


def _attach_values(assignment: Assignment, node: NodeRun) -> None:
    values, stored, room = {}, {}, _MOST_INLINE
    for name in ("inputs", *(node.definition.uses or ())):
        if name in ("vars", "job"):  # the worker finds these itself
            continue
        text = node.job.inputs if name == "inputs" else node.value_of(name)
        fits = len(text) <= min(_LARGEST_INLINE, max(room, len("null"))) and not has_handles(text)
        if fits or name in ("item", "index"):
            values[name] = text
            room -= len(text)
        else:
            stored[name] = source.path if (source := node.lookup(name)) else name
    assignment.values, assignment.stored = values, stored or None
