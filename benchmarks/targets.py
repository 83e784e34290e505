"""The targets that timings are held to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import ge, gt, le, lt
from typing import Literal

from benchmarks.timing import Timing, number
from benchmarks.workloads import AS_CODE, CELERY, DBOS, DURABLE, IN_MEMORY, PENTABUS, SYSTEMS

Bound = Literal["at least", "over", "at most", "under"]

_AGAINST_PEERS: Sequence[tuple[str, str, Bound, float]] = (
    ("chain", DURABLE, "at most", 0.33),
    ("fan", DURABLE, "at least", 8),
    ("fan", CELERY, "at least", 8),
    ("fan", IN_MEMORY, "over", 1),
    ("many", DURABLE, "at least", 10),
    ("many", CELERY, "at least", 8),
    ("many", IN_MEMORY, "over", 1),
    (f"chain, {AS_CODE}", DBOS, "at most", 0.5),
    (f"fan, {AS_CODE}", DBOS, "at least", 2),
    (f"many, {AS_CODE}", DBOS, "at least", 2),
)


@dataclass(frozen=True)
class Verdict:
    measure: str
    figures: str  # what `value` was worked out from
    value: float
    bound: Bound
    target: float
    unit: str = "×"

    @property
    def met(self) -> bool:
        holds = {"at least": ge, "over": gt, "at most": le, "under": lt}[self.bound]
        return bool(holds(self.value, self.target))


def ratio(
    measure: str, ours: float, base: float, unit: str, bound: Bound, target: float
) -> Verdict:
    figures = f"{number(ours)} against {number(base)} {unit}"
    return Verdict(measure, figures, ours / base if base else float("inf"), bound, target)


def judge(timings: Sequence[Timing]) -> Iterator[Verdict]:
    """Give a verdict on each target for which this run has the timings."""
    found = {(timing.workload.label, timing.system): timing for timing in timings}
    for label, peer, bound, target in _AGAINST_PEERS:
        if (ours := found.get((label, PENTABUS))) and (theirs := found.get((label, peer))):
            measure = f"{label} against {SYSTEMS[peer]}"
            yield ratio(measure, ours.figure, theirs.figure, ours.workload.unit, bound, target)
    for timing in timings:
        if timing.system == PENTABUS and (path := timing.workload.graph.critical_path):
            measure = f"{timing.workload.label} against its critical path"
            yield ratio(measure, timing.seconds, path, "s", "at most", 1.15)
