"""Acquire and release locks for nodes. A lock is released only once the work has really stopped."""

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.keys import tag_of
from pentabus.shared.messages import Claim
from pentabus.shared.records import Hold, lock_names, waits_for
from pentabus.shared.users import is_guest


def acquire(state: State, node: NodeRun, claims: list[Claim]) -> Hold:
    """Put the node in line for its locks, if it is not yet, and return its hold."""
    table = state.locks
    if node.state.hold is None:
        above = [table.holds[n.state.hold] for n in node.lineage() if n.state.hold]
        arrival, user = state.serial(), node.job.spec.user
        hold = Hold(
            state.token(),
            node.job.id,
            node.path,
            table.claims_under(claims, above),
            (above[-1].place[0] if above else arrival, arrival),
            [outer.id for outer in above],
            guest=tag_of(user) if user and is_guest(user) else None,
        )
        node.state.hold = hold.id
        state.touch(node)
        state.out.holds[hold.id] = hold
        table.add(hold)
        _grant(state, hold.claims)
    return table.holds[node.state.hold]


def explain(state: State, hold: Hold) -> str:
    return waits_for(hold, next(state.locks.blockers(hold)))


def release(state: State, node: NodeRun) -> None:
    """Release a node's locks. A group's are kept while a tool under it still runs."""
    id, job = node.state.hold, node.job
    if id is None:
        return
    node.state.hold = None
    state.touch(node)
    tokens = []
    if node.state.group and state.locks.holds[id].fencing is not None:
        tokens = [n.state.attempt.token for n in node.subtree() if n.state.attempt]
        tokens += [stray.token for stray in job.record.strays or ()]
    if tokens:
        job.record.deferred = (job.record.deferred or {}) | {id: tokens}
        state.touch_job(job)
    else:
        drop(state, job, id)


def attempt_ended(state: State, job: JobRun, token: str) -> None:
    """Release the locks whose release was deferred only until this attempt ended."""
    deferred = job.record.deferred or {}
    for id, tokens in list(deferred.items()):
        if token in tokens:
            tokens.remove(token)
            state.touch_job(job)
            if not tokens:
                del deferred[id]
                drop(state, job, id)


def drop(state: State, job: JobRun, id: str) -> None:
    hold = state.locks.remove(id)
    state.out.holds[id] = None
    if hold.fencing is not None:
        holder = job.nodes.get(hold.path, job)  # a workflow may have forgotten it
        state.emit("lock.released", holder, text=", ".join(lock_names(hold.claims)))
    _grant(state, hold.claims)


def _grant(state: State, claims: list[Claim]) -> None:
    state.locks_changed = True
    for hold in state.locks.grant(claims, state.now):
        node = state.jobs[hold.job].nodes[hold.path]
        state.out.holds[hold.id] = hold
        state.out.fleet["fencing"] = str(hold.fencing)
        names = ", ".join(lock_names(hold.claims))
        state.emit("lock.granted", node, text=names, data={"fencing": hold.fencing})
        state.agenda.append(node)
