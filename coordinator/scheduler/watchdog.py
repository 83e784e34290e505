"""Periodic checks for deadlocks, orphaned jobs and queues with no worker."""

from pentabus.coordinator.scheduler import endings, waits
from pentabus.coordinator.scheduler.runs import JobRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.messages import no_worker
from pentabus.shared.records import lock_names, name_of


def break_deadlock(state: State) -> bool:
    changed, state.locks_changed = state.locks_changed, False
    if not changed or not (cycle := state.locks.deadlock()):
        return False
    links = [
        f"{name_of(hold)} {'holds' if hold.fencing else 'waits for'} "
        + ", ".join(lock_names(hold.claims))
        if hold.guest == cycle[0].guest
        else "another user's job"
        for hold in cycle
    ]
    victim = state.jobs[cycle[0].job].nodes[cycle[0].path]
    state.suspect = victim.job.id
    endings.cancel(state, list(victim.subtree())[1:])  # a resume may have reopened children of it
    endings.fail(state, victim, f"a cycle of waits for locks: {' -> '.join(links)}")
    return True


def cancel_orphan(state: State) -> bool:
    """Cancel a killed run's job if another run needs its lock and no fleet can finish it."""
    if not state.workers or not all(worker.private for worker in state.workers):
        return False
    alive = {worker.name for worker in state.workers}
    for ids in state.locks.contested():
        holder, waiter = (state.jobs[id] for id in ids)
        own = holder.private
        orphan = own and not own.service and own.queue not in alive and not holder.ended
        if orphan and waiter.private and waiter.private.queue in alive:
            who = f"job {waiter.id}" if waiter.spec.user == holder.spec.user else "another job"
            endings.finish(
                state, holder, "cancel", f"its process is gone, and {who} needs its lock"
            )
            return True
    return False


def skip_unserved_memory(state: State) -> bool:
    """Go on without recalling or learning if no Memory worker starts in time."""
    queue = state.queues["memory"]
    nodes = [] if queue.slots else queue.nodes()
    optional = [n for n in nodes if n.kind != "work" and not n.job.ended and not n.ended]
    state.unserved = {node: state.unserved.get(node, state.now) for node in optional}
    timeout = state.settings.redis.lease_seconds / 3
    overdue = [node for node, since in state.unserved.items() if state.now - since >= timeout]
    endings.cancel(state, overdue)
    for node in overdue:
        node.state.absence, node.state.reason = "continued", no_worker("memory")
    return bool(overdue)


def note_unserved_queues(state: State) -> None:
    stalled: dict[JobRun, None] = {}
    for name, queue in list(state.queues.items()):
        if queue.unused:
            del state.queues[name]
        elif not queue.slots:
            for job in queue.jobs():
                stalled[job] = None
                if job not in state.stalled:
                    waits.note(state, job, no_worker(name.removesuffix(":threads")))
    for job in state.stalled.keys() - stalled.keys():
        waits.note(state, job, None)
    state.stalled = stalled
