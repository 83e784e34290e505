"""Sleeps, and waits for events. An event that comes early is kept among the job's variables.

event:NAME     [how many of this name have been taken, how many have come]
event:NAME:N   the value of one that has not been taken
signal:ID      true, once a signal with this id has come
"""

from pentabus.coordinator.inbox import SendSignal
from pentabus.coordinator.scheduler import endings, waits
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.transitions import move_node
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Wait
from pentabus.shared.plans.flows import NO_EVENT
from pentabus.shared.values import JsonText, dump, load, shorten

_MOST_UNREAD = 10_000
_RECHECK_SECONDS = 0.01


def receive(state: State, job: JobRun, signal: SendSignal) -> None:
    name, seen = signal.name, f"signal:{signal.id}"
    if signal.id and seen in job.variables:
        return
    if job.ended:
        status = job.record.status
        remedy = "" if status == "done" else "; resume it, and send this one again"
        raise InputError(f'the job "{job.id}" is {status}, so it takes no more events{remedy}')
    taken, came = _counts(job, name)
    if came - taken >= _MOST_UNREAD:
        raise InputError(f'{_MOST_UNREAD:,} events "{name}" are unread, which is the most')
    if signal.id:
        _set(state, job, seen, "true")
    _set(state, job, f"event:{name}:{came}", signal.value)
    _set(state, job, f"event:{name}", dump([taken, came + 1]))
    state.emit("signal.received", job, text=name, preview=shorten(signal.value, endings.PREVIEW))
    state.agenda.extend(filter(None, [_first_waiter(job, name)]))


def hold_or_end(state: State, node: NodeRun, wait: Wait) -> None:
    job, own, name = node.job, node.state, wait.event
    if wait.seconds is not None and own.due_at is None:
        own.due_at = state.now + wait.seconds
        state.touch(node)
    value = _take(state, node, name) if name else None
    now = min(state.now, state.heard_until) if name else state.now  # its event may be in the inbox
    if value is None and (own.due_at is None or own.due_at > now):
        if own.due_at is not None:
            state.wake(node, own.due_at if own.due_at > state.now else state.now + _RECHECK_SECONDS)
        reason = f'the event "{name}"' if name else f"{(own.due_at or 0) - state.now:.1f} s"
        waits.begin(state, node, "event" if name else "time", reason)
        return
    move_node(node, "grant")
    if name and value is None:
        endings.fail(state, node, f'{NO_EVENT} "{name}" came within {wait.seconds:g} s')
    else:
        endings.succeed(state, node, value or "null")
    state.agenda.extend(filter(None, [_first_waiter(job, name)] if name else ()))


def _take(state: State, node: NodeRun, name: str) -> JsonText | None:
    """Put the node in line, and give it the oldest event if it is the first."""
    job = node.job
    job.awaiting.setdefault(name, {})[node] = None
    taken, came = _counts(job, name)
    if taken == came or _first_waiter(job, name) is not node:
        return None
    value = job.variables[f"event:{name}:{taken}"]
    _set(state, job, f"event:{name}:{taken}", None)
    _set(state, job, f"event:{name}", dump([taken + 1, came]))
    return value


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
        del job.variables[name]
    else:
        job.variables[name] = value
