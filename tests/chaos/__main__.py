"""Run jobs on real processes through faults, and check the guarantees against a ledger."""

import argparse
import asyncio
import logging
import random
import shutil
import signal
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests.chaos.driver import Driver
from tests.chaos.rig import Rig

NOTES = """\
A job fails here only when a worker is lost or stopped under a tool that must not run twice, or is
lost three times under one that may. An overlap at a lock is allowed only for a frozen holder whose
lease lapsed: it must have the lower fencing number, and its result must have been refused."""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--jobs", type=positive, default=1000)
    parser.add_argument("--faults", type=positive, default=200)
    parser.add_argument("--failover-jobs", type=int, default=200, help="0 leaves that phase out")
    parser.add_argument("--lease", type=float, default=1, help="in seconds")
    parser.add_argument(
        "--seed",
        type=int,
        default=random.randrange(10**6),
        help="fixes the jobs and the kinds and order of the faults, but not their timing",
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # leave no process behind
    logging.getLogger("pentabus").setLevel(logging.ERROR)  # the driver's own outages
    folder, began = Path(tempfile.mkdtemp(prefix="pentabus-chaos-")), time.monotonic()
    print(f"seed {options.seed}, lease {options.lease:g} s", flush=True)

    phases = {"appendfsync always": lambda driver: driver.storm(options.jobs, options.faults)}
    if options.failover_jobs:
        phases["failover"] = lambda driver: driver.failover(options.failover_jobs)
        phases["replicas: 1"] = lambda d: d.safe_failover(options.failover_jobs)
    found = {
        name: run(phase, folder / name.split()[0].strip(":"), options)
        for name, phase in phases.items()
    }
    status = report(found)
    print(f"\n{NOTES}\n\n{'FAILED' if status else 'Passed'} in {time.monotonic() - began:.0f} s")
    if status:
        print(f"The ledgers, the logs and Redis's files are in {folder}")
    else:
        shutil.rmtree(folder)
    return status


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def run(phase, folder, options):
    folder.mkdir()
    with (folder / "processes.log").open("w") as log, redirect_stdout(log), Rig(folder) as rig:
        return asyncio.run(phase(Driver(rig, random.Random(options.seed), options.lease)))


def report(phases):
    """Print the table and the first violations of each kind, and return the exit code."""
    counts = [{name: len(found) for name, found in p.violations.items()} for p in phases.values()]
    sections = {
        "Load": [phase.figures for phase in phases.values()],
        "Violations": counts,
        "Lost by Redis itself": [phase.losses for phase in phases.values()],
    }
    for title, columns in sections.items():
        rows = []
        for column in columns:  # a row that only a later phase has keeps its place
            for before, row in zip([None, *column], column, strict=False):
                if row not in rows:
                    rows.insert(rows.index(before) + 1 if before else 0, row)
        if rows:
            print(f"\n{title:<42}" + "".join(f"{name:>20}" for name in phases))
        for row in rows:
            print(f"  {row:<40}" + "".join(f"{column.get(row, '-'):>20}" for column in columns))
    for name, phase in phases.items():
        for check, found in phase.violations.items():
            for text in found[:5]:
                print(f"{name}, {check}: {text}")
    return int(any(any(column.values()) for column in counts))


if __name__ == "__main__":
    sys.exit(main())
