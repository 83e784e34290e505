"""Run Pentabus and its peers side by side. Tables go to standard output, progress to stderr."""

import os
import shutil
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

import uvloop

from benchmarks import report, workloads
from benchmarks.measures import MEASURES
from benchmarks.processes import ROOT
from benchmarks.targets import judge
from benchmarks.timing import Timing, number, progress, time_system
from benchmarks.workloads import FULL, PENTABUS, SYSTEMS, TINY, WORKLOADS

# Such variables could point a system at somebody's own server, or switch on remote tracing.
_FOREIGN = (
    "PENTABUS_",
    "DBOS_",
    "OPENAI_",
    "CELERY_",
    "RQ_",
    "LANGCHAIN_",
    "LANGSMITH_",
    "LANGGRAPH_",
)


def parse_options() -> Namespace:
    parser = ArgumentParser(prog="benchmarks/run", description=__doc__)
    add, everything = parser.add_argument, [*WORKLOADS, *MEASURES]
    add("--systems", **_some_of(SYSTEMS))
    add("--only", **_some_of(everything))
    add("--repeats", type=int, default=3, metavar="N", help="runs of each measure (default: 3)")
    add("--tiny", action="store_true", help="tiny sizes, only to see that everything works")
    add(
        "--workflows",
        type=Path,
        default=ROOT.parent / "shared/data/workflows",
        metavar="FOLDER",
        help="the graphs for `real` (default: ../shared/data/workflows)",
    )
    add(
        "--chart",
        type=Path,
        metavar="FILE",
        help="an .svg or .png to draw (default: docs/benchmarks.svg, after a whole run only)",
    )
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    if not shutil.which("redis-server"):
        parser.error("redis-server is not on PATH; install it (apt install redis-server)")
    if options.systems == list(SYSTEMS) and options.only == everything and not options.tiny:
        options.chart = options.chart or ROOT / "docs/benchmarks.svg"
    return options


def _some_of(known: Collection[str]) -> dict[str, Any]:
    """Describe an option that takes several of these names, and all of them by default."""

    def parse(text: str) -> list[str]:
        chosen = text.lower().replace(",", " ").split()
        if not chosen or not set(chosen) <= set(known):
            raise ArgumentTypeError(f'got "{text}"; choose from {", ".join(known)}')
        return [name for name in known if name in chosen]

    return {"type": parse, "default": list(known), "metavar": "A,B", "help": ", ".join(known)}


async def main(options: Namespace) -> None:
    sizes = TINY if options.tiny else FULL
    notes = report.setting(options.systems, options.repeats)
    if options.tiny:
        notes += "\n- The sizes were tiny, so the figures mean nothing."
    chosen = [workload for workload in workloads.synthetic(sizes) if workload.name in options.only]
    if "real" in options.only:
        chosen += (real := list(workloads.real(sizes, options.workflows)))
        if not real:
            notes += f"\n- `real` was skipped: there are no .json graphs in {options.workflows}."

    timings: list[Timing] = []
    for system in options.systems:
        timings += [timing async for timing in time_system(system, chosen, options.repeats)]
    verdicts = list(judge(timings))
    for name, measure in MEASURES.items():
        if name in options.only and PENTABUS in options.systems:
            async for verdict in measure(sizes, options.repeats):
                progress(f"{verdict.measure}: {number(verdict.value)}{verdict.unit}")
                verdicts.append(verdict)

    if timings:
        print(report.comparison(timings), end="\n\n")
    if verdicts:
        print(report.targets(verdicts), end="\n\n")
    print(notes)
    if options.chart and timings:
        from benchmarks.chart import draw

        draw(timings, options.chart)
        progress(f"drew {options.chart}")


if __name__ == "__main__":
    for variable in [name for name in os.environ if name.startswith(_FOREIGN)]:
        del os.environ[variable]
    # Unlike asyncio's handler, this one interrupts a peer's blocking client, and so cleans up.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, frame: sys.exit(128 + number))
    uvloop.run(main(parse_options()))
