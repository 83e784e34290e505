"""For tests: when nothing of the jobs that skip time can run, bring their next timer forward."""

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State

_PAUSE_SECONDS = 0.1  # a test that has sent one command may be about to send another


def include(state: State, job: JobRun) -> None:
    """Skip the job's time from now on, after a short pause."""
    job.record.skipped = job.record.skipped or 0
    state.touch_job(job)
    state.skipping[job] = state.now + _PAUSE_SECONDS
    state.wake(job.root, state.skipping[job])


def skip(state: State) -> None:
    live = {j: at for j, at in state.skipping.items() if state.jobs.get(j.id) is j and not j.ended}
    state.skipping = live
    if any(job.attempts or job.record.strays or at > state.now for job, at in live.items()):
        return
    if any(queue.depth and not queue.jobs().isdisjoint(live) for queue in state.queues.values()):
        return
    jobs = {job.id: job for job in live}
    found = (jobs[id].nodes.get(path) for _, id, path in state.timers if id in jobs)
    nodes = {node: times for node in found if node and (times := _times(node))}
    now = min(state.now, state.heard_until)
    if not nodes or not now or (seconds := min(map(min, nodes.values())) - now) <= 0:
        return
    for job in live:
        job.record.skipped = (job.record.skipped or 0) + seconds
        state.touch_job(job)
    moved = {(node.job.id, node.path) for node in nodes}
    state.timers = sorted(timer for timer in state.timers if timer[1:] not in moved)
    for node in nodes:
        _bring_forward(node, seconds + 1e-6)  # whatever the rounding, the first is then due
        state.touch(node)
        state.wake(node, min(_times(node)))


def _times(node: NodeRun) -> list[float]:
    own = node.state
    times = (
        own.due_at,
        own.expires_at,
        own.wait and own.wait.until,
        own.group and own.group.deadline,
    )
    over = node.ended or (own.group and own.group.stopping)
    return [] if over else [time for time in times if isinstance(time, float)]


def _bring_forward(node: NodeRun, seconds: float) -> None:
    own = node.state
    own.due_at = own.due_at and own.due_at - seconds
    own.expires_at = own.expires_at and own.expires_at - seconds
    if own.wait and own.wait.until:
        own.wait.until -= seconds
    if own.group and own.group.deadline:
        own.group.set_deadline(own.group.deadline - seconds)
