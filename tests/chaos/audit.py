"""Hold what the bus says against what the ledger saw. Nothing here does I/O."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property

from tests.chaos.ledger import Call


@dataclass
class JobFacts:
    status: str
    calls: int | None  # how many results it should have when done
    cancelled: bool = False  # the driver cancelled it
    outputs: dict = field(default_factory=dict)  # node -> the id of the call that was committed
    errors: dict = field(default_factory=dict)  # node -> why it failed
    events: list = field(default_factory=list)  # pairs of type and node
    counter: int = 0

    @property
    def counted(self):
        return [node for node in self.outputs if not node.startswith("quick")]


@dataclass
class Evidence:
    calls: list[Call]
    jobs: dict[str, JobFacts]
    counters: dict  # the fleet's variables
    leftovers: dict = field(default_factory=dict)  # key -> entries that it should not have
    freezes: list = field(default_factory=list)  # pid, from, until
    lease: float = 1

    @cached_property
    def committed(self):
        return {id for job in self.jobs.values() for id in job.outputs.values()}

    def lapsed(self, call):
        """Say whether its worker was frozen long enough to lose the lease, and had no result.

        A worker that is frozen just after its start was recorded begins the call when it wakes.
        """
        return call.id not in self.committed and any(
            pid == call.pid
            and until - since > self.lease / 2
            and since < call.end
            and call.start < until + self.lease
            for pid, since, until in self.freezes
        )


def audit(evidence):
    """Return each check's violations, as sentences."""
    return {name: list(check(evidence)) for name, check in CHECKS.items()}


def by_node(calls):
    grouped = defaultdict(list)
    for call in calls:
        grouped[call.job, call.node].append(call)
    return grouped


def _stuck(evidence):
    for id, job in evidence.jobs.items():
        if job.status in ("running", "waiting", "missing"):
            yield f"{id} is {job.status}"


def _wrong_endings(evidence):
    """A job may fail only by losing a worker: once under an effect, or three times under a step."""
    for id, job in evidence.jobs.items():
        errors = (error for node, error in job.errors.items() if node != "stuck")
        unexplained = [error for error in errors if not re.search(" (lost|was stopped) ", error)]
        if job.status == "done" and job.calls not in (None, len(job.outputs.keys() - {"stuck"})):
            yield f"{id} is done with {len(job.outputs)} results of {job.calls}"
        elif job.status == "cancelled" and not job.cancelled:
            yield f"{id} is cancelled, though nobody asked"
        elif unexplained or (job.status in ("failed", "escalated") and not job.errors):
            yield f"{id} is {job.status}: {unexplained}"


def _results_twice(evidence):
    calls = {call.id: call for call in evidence.calls}
    for id, job in evidence.jobs.items():
        for (type, node), count in Counter(job.events).items():
            once = type in ("node.done", "job.done", "job.failed", "job.cancelled")
            if count > 1 and once and node != "flow.run#1":  # it ends each run of a workflow
                yield f"{id} has {count} events {type} for {node or 'itself'}"
        for node, output in job.outputs.items():
            if (call := calls.get(output)) is None or (call.job, call.node) != (id, node):
                yield f"{id}/{node} has a result that no call of it gave"
    for call in evidence.calls:
        if call.saw and call.saw not in evidence.committed:
            yield f"{call.job}/{call.node} was given a result that was later replaced"


def _effects_twice(evidence):
    for (job, node), calls in by_node(evidence.calls).items():
        if len(calls) > 1 and not calls[0].idempotent:
            yield f"{job}/{node} started {len(calls)} times"


def _undos_early_or_missing(evidence):
    """An effect that has its result was not lost, so its undo had to wait for it."""
    undos = {call.job: call for call in reversed(evidence.calls) if call.undoes}
    for call in (call for call in evidence.calls if call.id in evidence.committed):
        if (undo := undos.get(call.job)) and undo.undoes == call.node and undo.start < call.end:
            yield f"{call.job}/{call.node} was undone before it had ended"
        job = evidence.jobs[call.job]
        if job.calls is None and not undo and job.status in ("done", "cancelled"):
            yield f"{call.job}/{call.node} was not undone"


def _unstable_keys(evidence):
    owners = {}
    for (job, node), calls in by_node(evidence.calls).items():
        if len({call.key for call in calls}) > 1:
            yield f"{job}/{node} had several idempotency keys"
        if owners.setdefault(calls[0].key, (job, node)) != (job, node):
            yield f"{job}/{node} shares its idempotency key"


def crowds(evidence):
    """Yield each lock, with the holds that were open at once, whenever they are too many."""
    spans = defaultdict(dict)
    for call in evidence.calls:
        for lock in call.holds:
            # A job's lock is one hold, from the job's first call to its last.
            key = call.id if evidence.lapsed(call) else (call.job, call.fencing)
            span = spans[lock].setdefault(key, replace(call))
            span.start, span.end = min(span.start, call.start), max(span.end, call.end)
    for lock, holds in spans.items():
        open = []
        for hold in sorted(holds.values(), key=lambda hold: hold.start):
            open = [other for other in open if other.end > hold.start] + [hold]
            if _too_many(lock, open):
                yield lock, open


def _too_many(lock, holds):
    modes = {(hold.job, hold.fencing): hold.holds[lock] for hold in holds}.values()
    return len(modes) > min((mode for mode in modes if mode != "shared"), default=math.inf)


def _locks_held_by_two(evidence):
    """Nothing can stop a frozen holder from waking. It must then be outranked, and not commit."""
    for lock, holds in crowds(evidence):
        highest = max(hold.fencing or 0 for hold in holds)
        rightful = [h for h in holds if not (evidence.lapsed(h) and (h.fencing or 0) < highest)]
        if _too_many(lock, rightful):
            yield f"{lock} was held at once by {', '.join(f'{h.job}/{h.node}' for h in rightful)}"


def _fencing_falls(evidence):
    latest = {}
    for call in sorted(evidence.calls, key=lambda call: call.start):
        if call.holds and call.fencing is None:
            yield f"{call.job}/{call.node} ran without its locks"
        elif not evidence.lapsed(call):
            for lock in (lock for lock, mode in call.holds.items() if mode == 1):
                before = latest.get(lock, call)
                if call.fencing < before.fencing + (call.job != before.job):
                    yield f"{call.job}/{call.node} got {lock} with a number that did not rise"
                latest[lock] = call


def _leaks(evidence):
    for key, count in evidence.leftovers.items():
        if count:
            yield f"{key} still has {count} entries"


def _counters_off(evidence):
    nodes = [node for job in evidence.jobs.values() for node in job.counted]
    expected = {"calls": len(nodes), "tally": sum(node.startswith("tally") for node in nodes)}
    for name, count in expected.items():
        if (counted := evidence.counters.get(name, 0)) != count:
            yield f"the fleet's {name} is {counted}, after {count} results"
    for id, job in evidence.jobs.items():
        if job.counter != len(job.counted):
            yield f"{id} counted {job.counter}, after {len(job.counted)} results"


CHECKS = {
    "jobs stuck or missing": _stuck,
    "jobs that ended wrongly": _wrong_endings,
    "results committed twice": _results_twice,
    "effects started twice": _effects_twice,
    "undos early or missing": _undos_early_or_missing,
    "idempotency keys unstable": _unstable_keys,
    "locks held by two": _locks_held_by_two,
    "fencing numbers not rising": _fencing_falls,
    "locks, leases or entries leaked": _leaks,
    "counters not exact": _counters_off,
}
