"""Carry on a job that has ended: all that is unfinished, or only the failures that it got past."""

from pentabus.coordinator.inbox import Resume
from pentabus.coordinator.scheduler import agents, expansions, workflows
from pentabus.coordinator.scheduler.resources import budgets, dispatch
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun, relink
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.transitions import move_job, move_node
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Wait
from pentabus.shared.plans.graph import CheckedNode
from pentabus.shared.values import dump


def resume(state: State, job: JobRun, command: Resume) -> None:
    record = job.record
    if record.refused:
        raise InputError(f'the job "{job.id}" was refused; correct it and submit it again')
    failed = set(job.root.failures()) if command.failed and record.status == "done" else set()
    if command.failed and not failed:
        why = "has no failures" if record.status == "done" else f"is {record.status}, not done"
        raise InputError(f'the job "{job.id}" {why}, so there are no failed items to run again')
    if record.ended_at is None or (record.status == "done" and not failed):
        raise InputError(
            f'the job "{job.id}" is {record.status}; '
            "only a failed, cancelled or escalated one can be resumed"
        )
    if missing := [name for name in record.secret_names or () if name not in command.secrets]:
        raise InputError(
            f'the secrets of the job "{job.id}" were deleted when it ended; '
            f"give them again: {', '.join(missing)}"
        )
    record.budget = budgets.allowed(state.settings.budget, command.budget, record.budget)
    keep_secrets(state, job, command.secrets)
    record.paused_seconds += state.now - record.ended_at
    move_job(job, "redo" if failed else "resume")
    record.error, record.ended_at, record.archived = None, None, False
    record.resumed_at, record.failures = state.now, 0
    dispatch.forget_archiver(state, job)
    job.serve_from(command.private or job.private)
    if failed:
        _redo(state, job.root, failed)
    else:
        _reopen(state, job.root)
    if (start := job.spec.start_at) and start.timestamp() > state.now:
        job.root.state.wait = Wait(job.root.group.locks or [], until=start.timestamp())
    relink(job)
    state.unfinished += 1
    state.out.resumed.append(job)
    state.touch_job(job)
    state.emit("job.resumed", job)
    state.agenda.append(job.root)


def _reopen(state: State, node: NodeRun) -> None:
    """Make a node pending again, and with it whatever is unfinished in its current round."""
    own = node.state
    own.due_at = None if own.status == "failed" else own.due_at  # a sleep does not start again
    move_node(node, "redo" if own.status == "done" else "resume")  # a timeout that had passed
    if own.attempt and own.attempt.worker:  # the cancel has not stopped it yet
        move_node(node, "start")
    own.error = own.reason = own.absence = own.ended_at = node.output = None
    own.retries = own.losses = 0
    state.touch(node)
    if group := own.group:
        own.wait = Wait(group.locks) if group.locks else None
        flow = group.flow
        for child in workflows.reopen(state, node, flow) if flow else agents.reopen_round(node):
            _reopen(state, child)


def keep_secrets(state: State, job: JobRun, secrets: dict[str, str]) -> None:
    """They go to a key of their own, and the scheduler remembers only their names."""
    if secrets:
        job.record.secret_names = sorted(secrets)
        state.out.secrets[job] = dump(secrets)


def _redo(state: State, parent: NodeRun, failed: set[NodeRun]) -> None:
    """Reopen the failures within a group, and put new nodes in place of those that follow them."""
    current = parent.current()
    changed = [child for child in current if not failed.isdisjoint(child.subtree())]
    dependants: dict[str, list[NodeRun]] = {}
    for child in current:
        for path in child.definition.after or ():
            dependants.setdefault(path, []).append(child)
    later: dict[NodeRun, None] = {}
    for path in (paths := [child.path for child in changed]):
        for child in dependants.pop(path, ()):
            paths.append(child.path)
            later[child] = None
    for child in (child for child in changed if child not in later):
        if child in failed:
            _reopen(state, child)
        else:
            _redo(state, child, failed)
    move_node(parent, "redo")
    parent.output = parent.state.ended_at = None
    parent.state.wait = Wait(parent.group.locks) if parent.group.locks else None
    parent.group.resume(replan=False)
    state.touch(parent)
    _replace(state, parent, [child for child in current if child in later])
    if result := parent.group.result:
        names, old = parent.family.names, parent.job.nodes[result]
        last = old.spec.id if old.kind == "work" else next(reversed(names))
        parent.group.take_output_from(names[last].path)


def _replace(state: State, parent: NodeRun, nodes: list[NodeRun]) -> None:
    plan = []
    for node in nodes:
        own = node.definition
        after = [node.job.nodes[path].spec.id for path in own.after or ()]
        plan.append(CheckedNode(node.spec, own.uses or [], after, own.rank))
        node.state.superseded = True
        state.touch(node)
    expansions.add_plan(state, parent, plan, nodes[0].definition.guarded if nodes else None)
