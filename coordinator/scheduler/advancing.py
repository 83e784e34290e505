"""Advance each node: skip it, make it wait, queue it, or end its group or its job.

One node never advances another. It puts those that it may have unblocked on the agenda, and
`advance` works out what each does next from its record alone. So a long chain needs no recursion,
and a new leader carries on by putting every node on the agenda. The job is the outermost group.
"""

from pentabus.coordinator.scheduler import agents, endings, new_runs, stops, waits, workflows
from pentabus.coordinator.scheduler.expansions import catalog_of, needs_order
from pentabus.coordinator.scheduler.resources import dispatch, history, signals
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.transitions import move_node
from pentabus.shared.errors import InputError
from pentabus.shared.handles import size_of
from pentabus.shared.jobs import check_agent, check_job
from pentabus.shared.messages import no_worker
from pentabus.shared.plan import Node
from pentabus.shared.plans.workflows import WAITS
from pentabus.shared.records import LEARNING, NodeDef, NodeState
from pentabus.shared.values import load

_ARCHIVING = Node(id="_archive", action="archive")


def advance(state: State, node: NodeRun) -> None:
    """Do what is next for a node, if anything. It is always safe to call."""
    own, parent, job = node.state, node.parent, node.job
    if job.ended:
        _clean_up(state, job)
    elif node.ended:
        history.record(state, node)
    elif own.attempt or node.queue or node.unmet:
        return
    elif parent is None:
        _advance_job(state, job)
    elif own.group and own.status == "running":
        _advance_group(state, node)
    elif parent.state.status != "running":
        return
    elif parent.group.halted and not own.group:
        why = "another node failed" if parent.group.remedy else "the agent turns to react"
        why = "its workflow has ended" if parent.flow else why
        endings.skip(state, node, "dropped", f"dropped, because {why}")
    elif parent.flow and history.holds(node, parent.flow):
        return
    elif parent.flow and node.spec.action in WAITS:
        own.wait = own.wait or signals.wait_of(node)
        signals.hold_or_end(state, node, own.wait)
    elif own.wait and (own.wait.event or own.wait.seconds is not None):
        signals.hold_or_end(state, node, own.wait)
    elif own.expires_at and own.expires_at <= state.now:
        endings.fail(state, node, "nobody approved the call in time (toolbox.approval_seconds)")
    elif _skip_if_blocked(state, node) or (parent.parent and agents.reuse_result(state, node)):
        return
    elif _within_concurrency(state, node, parent):
        if own.wait and own.wait.mail:
            agents.deliver_mail(state, node, own.wait)
        if not waits.granted(state, node):
            return
        if own.group:
            _start_group(state, node)
        elif own.hold:  # publish at once: a node must not sit in a queue while it holds locks
            dispatch.publish(state, node, dispatch.queue_of(state, node))
        else:
            state.queues[dispatch.queue_of(state, node)].push(node)


def _skip_if_blocked(state: State, node: NodeRun) -> bool:
    """Skip the node if a dependency failed, or left no output for it to read."""
    job, definition = node.job, node.definition
    if node.parent and node.parent.flow:  # its code has seen what came before
        return False
    if job.record.dry_run and definition.role == "executor" and node.kind != "look":
        endings.skip(state, node, "when", "dry run")
        return True
    unfinished = [n for path in definition.after or () if (n := job.nodes[path]).output is None]
    for earlier in unfinished:
        if earlier.blocks:
            endings.skip(state, node, "upstream", f'"{earlier.path}" did not succeed')
            return True
    for earlier in unfinished:
        if earlier.spec.id in (definition.uses or ()) and node.kind == "work":
            endings.skip(state, node, "when", f'it refers to "{earlier.path}", which has no output')
            return True
    return False


def _within_concurrency(state: State, node: NodeRun, parent: NodeRun) -> bool:
    """Give a child of for_each a `concurrency` slot, or add it to its parent's backlog."""
    family = parent.family
    if not parent.group.listed or node in family.admitted:
        return True
    if not (cap := 1 if needs_order(state, parent, node.spec) else parent.spec.concurrency):
        return True
    if len(family.admitted) >= cap:
        family.backlog.append(node)
        return False
    family.admitted.add(node)
    return True


def _start_group(state: State, node: NodeRun) -> None:
    move_node(node, "start")
    node.state.started_at = node.state.started_at or state.now
    state.touch(node)
    state.agenda.extend(child for child in node.family.children if not child.unmet)
    state.agenda.append(node)


def _advance_group(state: State, node: NodeRun) -> None:
    """Once a group's children have all ended, start its next round or end it."""
    group, limits = node.group, state.settings.limits
    if group.flow:
        workflows.wind_down(state, node)
        if node.family.overdue:
            signals.end_overdue(state, node)
    if node.family.open:
        if seconds := (group.goal and node.spec.timeout) or (group.flow and group.flow.timeout):
            _enforce_timeout(state, node, seconds)
        return
    if group.stopping and not _ended_by_itself(state, node):
        stops.end(state, node)
        return
    if group.goal and not group.stopping and agents.start_next_round(state, node):
        return
    if group.remedy:
        final = group.remedy == "fail" and node.spec.on_failure is None and not group.goal
        fault = f'agent "{node.path}": {group.fault}' if group.goal else group.fault or ""
        escalates = group.remedy == "escalate"
        final |= escalates and bool(group.flow)  # its code has changed, which nothing may catch
        endings.fail(state, node, fault, remedy="fail" if final else None, escalates=escalates)
        return
    if group.flow and group.flow.continues:
        new_runs.start(state, node, group.flow)
        return
    outputs = [child.output or "null" for child in node.family.children] if group.listed else []
    if sum(map(size_of, outputs)) > limits.output_bytes:
        error = limits.exceeded("the children's outputs are too large", "output_bytes")
        endings.fail(state, node, error)
    else:
        output = f"[{','.join(outputs)}]" if group.listed else node.result
        endings.succeed(state, node, output, exact=bool(group.flow and group.flow.nested))


def _ended_by_itself(state: State, node: NodeRun) -> bool:
    """Say whether a group that was told to stop has failed, or is a workflow that has returned."""
    group = node.group
    if group.remedy:
        return group.remedy == "escalate" or not (group.deadline and group.deadline <= state.now)
    return bool(group.flow and not group.flow.continues and node.family.children[0].output)


def _enforce_timeout(state: State, agent: NodeRun, seconds: float) -> None:
    if (deadline := agent.group.deadline) is None:
        agent.group.set_deadline(deadline := state.now + seconds)
        state.touch(agent)
    if deadline > state.now:
        state.wake(agent, deadline)
    else:
        kind = "workflow" if agent.flow else "agent"
        stops.stop_children(state, agent, f'{kind} "{agent.path}" timed out after {seconds:g} s')


def _advance_job(state: State, job: JobRun) -> None:
    root, group = job.root, job.root.group
    if spent := _budget_spent(state, job):
        endings.finish(state, job, "escalate", spent)
    elif root.state.status != "running":
        if _tools_known(state, job) and waits.granted(state, root):
            waits.note(state, job, None)
            _start_group(state, root)
    elif root.family.open:
        return
    elif group.stopping:
        stops.end(state, root)
    elif group.remedy in ("fail", "escalate"):
        endings.finish(state, job, group.remedy, group.fault)
    elif not agents.start_next_round(state, root):
        agents.close_job(state, job)


def _budget_spent(state: State, job: JobRun) -> str | None:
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


def _tools_known(state: State, job: JobRun) -> bool:
    """Hold a job that came before any tools were published, and check its calls once they are."""
    if job.record.checked:
        return True
    try:
        if (catalog := catalog_of(state, job.root)) is None:
            waits.note(state, job, no_worker("executor"))
            return False
        plan = [node.spec for node in job.root.family.names.values()]
        spec = job.spec.model_copy(update={"plan": plan, "inputs": load(job.inputs)})
        check_agent(spec, state.settings, state.catalog or {})
        check_job(spec, state.settings.limits, catalog)
    except InputError as error:
        job.record.refused = True
        endings.finish(state, job, "fail", str(error))
        return False
    job.record.checked = True
    state.touch_job(job)
    return True


def _clean_up(state: State, job: JobRun) -> None:
    """After an ended job's last attempt: learn from it, archive it, and drop it from memory."""
    record = job.record
    if job.attempts or state.jobs.get(job.id) is not job:
        return
    unwanted = record.refused or record.dry_run or record.deleted
    if (learner := job.nodes.get(LEARNING)) and not learner.ended:
        if not learner.queue:
            state.queues[dispatch.queue_of(state, learner)].push(learner)
    elif job.spec.archive and not (record.archived or unwanted):
        # The archiving node is not stored. Archiving is idempotent, so a new leader sends another.
        if job.archiver is None:
            definition = NodeDef("archive#", _ARCHIVING, job.added, role="memory")
            job.archiver = NodeRun(job, definition, NodeState())
        wait = job.archiver.state.wait
        if not job.archiver.queue and not (wait and (wait.until or 0) > state.now):
            state.queues[dispatch.queue_of(state, job.archiver)].push(job.archiver)
    elif not record.strays:
        del state.jobs[job.id]
        state.stalled.pop(job, None)
        waits.note(state, job, None)
        state.out.retired.append(job)
