"""Hold a node for, in this order: its time, a message or an answer, approval, a rate, locks."""

from datetime import UTC, datetime

from pentabus.coordinator.scheduler.resources import lock_requests, throttles
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.transitions import move_job, move_node
from pentabus.coordinator.scheduler.triggers import webhooks
from pentabus.shared.records import Need, Waited
from pentabus.shared.values import load, shorten, shown

_LONG_SECONDS = 60


def granted(state: State, node: NodeRun) -> bool:
    """Say whether the node has all that it waits for. It holds no lock until it has the rest."""
    own = node.state
    if (wait := own.wait) is None:
        return True
    if wait.until is not None and wait.until > state.now:
        state.wake(node, wait.until)
        begin(state, node, "time", span(state, wait.until))
    elif wait.mail:
        begin(state, node, "message", "a message from a peer")
    elif wait.message is not None:
        begin(state, node, "answer", f"an answer: {wait.message}")
    elif wait.approval is not None:
        begin(state, node, "approval", f"approval: {wait.approval}")
        if own.expires_at:
            state.wake(node, own.expires_at)
    elif wait.rate and not throttles.admit(state, node, *wait.rate):
        begin(state, node, "rate", f"the rate limit of {wait.rate[0]}")
    elif wait.locks and (hold := lock_requests.acquire(state, node, wait.locks)).fencing is None:
        begin(state, node, "locks", lock_requests.explain(state, hold))
    else:
        end(state, node)
        own.wait = None
        move_node(node, "grant")
        return True
    return False


def span(state: State, until: float) -> str:
    """Say how long a wait is. Its text is written once, so a long one also says when it ends."""
    text = f"{until - state.now:.1f} s"
    if until - state.now > _LONG_SECONDS:
        text += f", until {datetime.fromtimestamp(until, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return text


def end(state: State, node: NodeRun) -> None:
    """End the node's current wait, because it was granted or no longer matters."""
    own = node.state
    if own.asks_person:
        _count_asking(state, node.job, -1)
    own.close_wait(state.now)
    own.needs = own.reason = own.expires_at = None
    state.touch(node)


def note(state: State, job: JobRun, text: str | None) -> None:
    """Record why a job is stalled, in its status and as an event. None clears the note."""
    if job.record.note != text:
        job.record.note = text
        state.touch_job(job)
        if text:
            state.emit("job.stalled", job, text=text)


def begin(state: State, node: NodeRun, need: Need, reason: str) -> None:
    own = node.state
    if own.needs == need:
        return
    move_node(node, "wait")
    own.needs, own.reason = need, f"waits for {reason}"
    own.note_wait(Waited(need, shorten(reason, 200), state.now))
    state.touch(node)
    if node.parent is None:
        note(state, node.job, own.reason)
    elif not own.asks_person:
        state.emit("node.waiting", node, text=own.reason)
    else:
        own.decided_by = own.verdict = None  # they were about an earlier request
        call = {"needs": need, "input": shown(load(own.frozen) if own.frozen else node.spec.input)}
        state.emit("node.waiting", node, text=own.reason, data=call)
        _count_asking(state, node.job, 1)
        if node.job.spec.webhook:
            webhooks.waiting(state, node)
        if need == "approval" and (seconds := state.settings.toolbox.approval_seconds):
            own.expires_at = state.now + seconds


def _count_asking(state: State, job: JobRun, change: int) -> None:
    job.asking += change
    record = job.record
    record.asking = job.asking
    if job.asking and record.paused_at is None:
        move_job(job, "pause")
        record.paused_at = state.now
        state.emit("job.waiting", job, text="waits for a person")
    elif not job.asking and record.paused_at is not None:
        record.paused_seconds += state.now - record.paused_at
        move_job(job, "unpause")
        record.paused_at = None
        state.agenda.append(job.root)  # its time budget runs again
    state.touch_job(job)
