"""Replay recorded runs of right models through Pentabus. Exit with 1 unless all are clean."""

import argparse
import asyncio
import sys
from itertools import islice
from pathlib import Path

from benchmarks.recorded.case import Case
from benchmarks.recorded.judge import Outcome
from benchmarks.recorded.replay import ADDRESSES, WIRES, Options, replay
from benchmarks.recorded.report import report
from benchmarks.recorded.sets import SETS


def main() -> int:
    given = _parser().parse_args()
    agent = {"strategy": given.strategy} if given.strategy else {}
    options = Options(given.address, given.wire, agent)
    sets = {name: asyncio.run(_run(name, cases, options)) for name, cases in _chosen(given).items()}
    print(report(sets))
    return int(any(outcome.verdict != "clean" for each in sets.values() for outcome in each))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.recorded", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder of recorded runs")
    add("--sets", nargs="+", choices=SETS, default=list(SETS))
    add("--cases", type=int, help="at most this many of each set")
    add("--names", nargs="+", help="only these cases")
    add("--address", choices=ADDRESSES, default="gateway", help="what the model's URL passes for")
    add("--wire", choices=WIRES, default="native", help="json sets native_tools to false")
    add("--strategy", help="in place of the default")
    return parser


def _chosen(given: argparse.Namespace) -> dict[str, list[Case]]:
    chosen = {}
    for name in given.sets:
        named = (
            case for case in SETS[name](given.data) if case.name in (given.names or [case.name])
        )
        try:
            if cases := list(islice(named, given.cases)):
                chosen[name] = cases
        except FileNotFoundError as error:
            sys.exit(f"the set {name} needs {error.filename}; give another folder, or other --sets")
    if not chosen:
        sys.exit(f"no case in {given.data} fits; check the folder, --sets and --names")
    return chosen


async def _run(name: str, cases: list[Case], options: Options) -> list[Outcome]:
    print(f"{name}: {len(cases)} cases", file=sys.stderr, flush=True)
    return [outcome async for outcome in replay(cases, options)]


if __name__ == "__main__":
    sys.exit(main())
