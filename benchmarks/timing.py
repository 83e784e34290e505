"""The method: warm up, run several times, check every run, and take the median."""

import gc
import sys
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks import systems
from benchmarks.processes import BenchmarkError
from benchmarks.systems import Run, System
from benchmarks.workloads import TINY, Workload, synthetic


@dataclass(frozen=True)
class Timing:
    system: str
    workload: Workload
    seconds: float

    @property
    def figure(self) -> float:
        return self.workload.figure(self.seconds)


async def time_system(
    name: str, workloads: Sequence[Workload], repeats: int
) -> AsyncIterator[Timing]:
    if not (workloads := [workload for workload in workloads if name in workload.systems]):
        return
    async with systems.start(name) as system:
        await warm_up(system, name)
        for workload in workloads:
            times = [await time_once(system, workload) for _ in range(repeats)]
            figures = "  ".join(number(workload.figure(seconds)) for seconds in times)
            progress(f"{name}: {workload.label}: {figures} {workload.unit}")
            yield Timing(name, workload, median(times))


async def warm_up(system: System, name: str) -> None:
    for workload in synthetic(TINY):
        if name in workload.systems:
            verify(workload, await system.run(workload))
    gc.collect()
    gc.freeze()  # no system should pay for sweeping the modules that another has imported


async def time_once(system: System, workload: Workload) -> float:
    gc.collect()
    run = await system.run(workload)
    verify(workload, run)
    return run.seconds


def verify(workload: Workload, run: Run) -> None:
    """Refuse a run unless each node of each job gave its own output, and the sleeps were slept."""
    expected = Counter({repr({"node": node.name}): workload.jobs for node in workload.graph.nodes})
    found = Counter(map(repr, run.outputs))
    if found != expected:
        missing, surplus = (expected - found).total(), (found - expected).total()
        raise BenchmarkError(f"{workload.label}: {missing} outputs missing, {surplus} unexpected")
    if run.seconds < 0.9 * workload.graph.critical_path:  # a timer may fire a little early
        raise BenchmarkError(f"{workload.label}: it ended sooner than its critical path allows")


def number(value: float) -> str:
    """Three significant digits or more, and never an exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
