"""Sleeps, and waits for events. An event that comes early is kept among the job's variables.

event:NAME        [how many of this name have been taken, how many have come]
event:NAME:N      the value of one that has not been taken
event:NAME:N:at   when it was sent
signal:KEY        when an event, a message or a resume with this key came
"""

from collections.abc import Iterator

from pentabus.coordinator.inbox import SendSignal
from pentabus.coordinator.scheduler import endings, waits
from pentabus.coordinator.scheduler.resources import dispatch, history
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.transitions import move_node
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Wait
from pentabus.shared.plans.workflows import EVENT, NO_EVENT, SLEEP
from pentabus.shared.values import JsonText, dump, load, shorten

_MOST_UNREAD = 10_000
_IDS_KEPT = 10_000  # of signals, when a workflow continues as new
_RECHECK_SECONDS = 0.01
_SLACK_SECONDS = 0.05  # how far a sleep may run ahead of the inbox


def has_seen(job: JobRun, key: str) -> bool:
    return f"signal:{key}" in job.variables


def note_seen(state: State, job: JobRun, key: str) -> None:
    _set(state, job, f"signal:{key}", dump(state.now))


def receive(state: State, job: JobRun, signal: SendSignal) -> None:
    name = signal.name
    if job.record.status == "done" or job.record.refused:
        raise InputError(f'the job "{job.id}" is {job.record.status}, so it takes no more events')
    taken, came = _counts(job, name)
    if came - taken >= _MOST_UNREAD:
        raise InputError(f'{_MOST_UNREAD:,} events "{name}" are unread, which is the most')
    _put(state, job, name, came, signal.value, min(state.now, state.heard_until))
    _set(state, job, f"event:{name}", dump([taken, came + 1]))
    state.emit("signal.received", job, text=name, preview=shorten(signal.value, endings.PREVIEW))
    state.agenda.extend(filter(None, [_first_waiter(job, name)]))
    if job.ended:  # the event is for its resume, so the archive must have it too
        dispatch.forget_archiver(state, job)
        job.record.archived = False
        state.touch_job(job)
        state.out.revived.append(job)
        state.agenda.append(job.root)


def wait_of(step: NodeRun) -> Wait:
    seconds = (given := step.spec.input).get("seconds", given.get("timeout"))
    return Wait(seconds=None if seconds is None else float(seconds), event=given.get("name"))


def hold_or_end(state: State, node: NodeRun, wait: Wait) -> None:
    own, name = node.state, wait.event
    if wait.seconds is not None and own.due_at is None:
        own.due_at = state.now + wait.seconds
        state.touch(node)
    if name and (value := _take(state, node, name)):
        _end(state, node, wait, value)
        return
    # An event that was sent in time may still be in the inbox.
    now = min(state.now, state.heard_until + (0 if name else _SLACK_SECONDS))
    if own.due_at is None or own.due_at > now:
        awaited = [f'the event "{name}"'] if name else []
        if own.due_at is not None:
            state.wake(node, own.due_at if own.due_at > state.now else state.now + _RECHECK_SECONDS)
            awaited.append(waits.span(state, own.due_at))
        waits.begin(state, node, "event" if name else "time", " for ".join(awaited))
    elif node.parent and node.parent.flow:
        node.parent.family.overdue[node] = None
        state.touch(node)
        state.agenda.append(node.parent)
    else:
        _end(state, node, wait, None)


def end_overdue(state: State, workflow: NodeRun) -> None:
    """End a workflow's timers in their order, each once the code has heard what came before it.

    So an outage makes no timeout overtake an event that the code had yet to ask for.
    """
    overdue, slept = workflow.family.overdue, False
    first = min(_times_of_news(workflow), default=float("inf"))
    for step in sorted(overdue, key=lambda step: (step.state.due_at or 0, step.definition.order)):
        if wait := step.state.wait:
            sleeps = step.spec.action == SLEEP and "deadline" not in step.spec.input
            if first < (step.state.due_at or 0) or (slept and not sleeps):
                break
            slept |= sleeps
            _end(state, step, wait, None)
        del overdue[step]


def awaits_event(step: NodeRun) -> bool:
    return step.spec.action in (EVENT, "wait_for_event")


def give_back(state: State, step: NodeRun) -> None:
    """If a step that its workflow has dropped has taken an event, put that first in line again."""
    if not (awaits_event(step) and step.output):
        return
    job, name = step.job, step.spec.input["name"]
    taken, came = _counts(job, name)
    _put(state, job, name, taken - 1, step.output, step.state.due_at or 0)
    _set(state, job, f"event:{name}", dump([taken - 1, came]))
    state.agenda.extend(filter(None, [_first_waiter(job, name)]))


def take_back(state: State, step: NodeRun) -> None:
    """Undo `give_back` for a resume, if the event is still first in line."""
    job, name = step.job, step.spec.input["name"]
    key = f"event:{name}:{_counts(job, name)[0]}"
    sent_at = float(job.variables.get(f"{key}:at", 0))
    if (job.variables.get(key), sent_at) == (step.output, step.state.due_at):
        _pop(state, job, name)
        step.state.dropped_at = None


def tidy(state: State, job: JobRun) -> None:
    """Forget the waits that have ended, and the oldest ids of signals."""
    lines = ((name, [n for n in line if not n.ended]) for name, line in job.awaiting.items())
    job.awaiting = {name: dict.fromkeys(line) for name, line in lines if line}
    if len(job.variables) > 2 * _IDS_KEPT:
        ids = [name for name in job.variables if name.startswith("signal:")]
        for name in sorted(ids, key=lambda name: load(job.variables[name]))[:-_IDS_KEPT]:
            _set(state, job, name, None)


def _end(state: State, node: NodeRun, wait: Wait, value: JsonText | None) -> None:
    move_node(node, "grant")
    if wait.event and value is None:
        endings.fail(state, node, f'{NO_EVENT} "{wait.event}" came within {wait.seconds:g} s')
    else:
        endings.succeed(state, node, value or "null")
    state.agenda.extend(filter(None, [_first_waiter(node.job, wait.event)] if wait.event else ()))


def _times_of_news(workflow: NodeRun) -> Iterator[float]:
    """When each thing happened that the workflow, or one that it has called, has yet to hear."""
    if workflow.flow and not workflow.ended and not workflow.group.halted:
        for step in history.unheard(workflow, workflow.flow):
            own = step.state
            yield (own.ended_at or 0) if own.due_at is None else own.due_at
        family = workflow.family
        family.flows = {inner: None for inner in family.flows if not inner.ended}
        for inner in family.flows:
            yield from _times_of_news(inner)


def _put(state: State, job: JobRun, name: str, number: int, value: JsonText, at: float) -> None:
    _set(state, job, f"event:{name}:{number}", value)
    _set(state, job, f"event:{name}:{number}:at", dump(at))


def _take(state: State, node: NodeRun, name: str) -> JsonText | None:
    """Put the node in line, and give it the oldest event if it is the first."""
    job = node.job
    job.awaiting.setdefault(name, {})[node] = None
    taken, came = _counts(job, name)
    if taken == came or _first_waiter(job, name) is not node:
        return None
    value, node.state.due_at = _pop(state, job, name)
    return value


def _pop(state: State, job: JobRun, name: str) -> tuple[JsonText, float]:
    taken, came = _counts(job, name)
    key = f"event:{name}:{taken}"
    event = job.variables[key], float(job.variables.get(f"{key}:at", 0))
    _set(state, job, key, None)
    _set(state, job, f"{key}:at", None)
    _set(state, job, f"event:{name}", dump([taken + 1, came]) if taken + 1 < came else None)
    return event


def _first_waiter(job: JobRun, name: str) -> NodeRun | None:
    line = job.awaiting.get(name, {})
    while (first := next(iter(line), None)) and not (first.state.wait and first.state.wait.event):
        del line[first]
    return first


def _counts(job: JobRun, name: str) -> tuple[int, int]:
    taken, came = load(job.variables.get(f"event:{name}", "[0,0]"))
    return taken, came


def _set(state: State, job: JobRun, name: str, value: JsonText | None) -> None:
    state.out.variables[job, name] = value
    if value is None:
        job.variables.pop(name, None)
    else:
        job.variables[name] = value
