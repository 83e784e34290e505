"""The results, as Markdown."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.targets import Verdict
from benchmarks.timing import Timing, number
from benchmarks.workloads import CELERY, DBOS, DURABLE, IN_MEMORY, PENTABUS, RQ, SYSTEMS, WORKLOADS

_PACKAGES = {
    PENTABUS: ["pentabus", "redis", "uvloop"],
    DURABLE: ["langgraph", "langgraph-checkpoint-sqlite"],
    IN_MEMORY: ["langgraph"],
    CELERY: ["celery", "gevent"],
    RQ: ["rq"],
    DBOS: ["dbos"],
}


def comparison(timings: Sequence[Timing]) -> str:
    systems = list(dict.fromkeys(timing.system for timing in timings))
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for timing in sorted(timings, key=lambda timing: WORKLOADS.index(timing.workload.name)):
        workload = timing.workload
        cell = number(timing.figure) + (f" ({workload.note})" if workload.note else "")
        rows.setdefault((workload.label, workload.unit), {})[timing.system] = cell
    return table(
        ["Workload", "Unit", *(SYSTEMS[system] for system in systems)],
        ([*row, *(cells.get(system, "–") for system in systems)] for row, cells in rows.items()),
    )


def targets(verdicts: Sequence[Verdict]) -> str:
    rows = (
        [
            verdict.measure,
            verdict.figures,
            f"{number(verdict.value) if verdict.unit else verdict.value}{verdict.unit}",
            f"{verdict.bound} {verdict.target}{verdict.unit}",
            "met" if verdict.met else "**missed**",
        ]
        for verdict in verdicts
    )
    return table(["Measure", "Figures", "Result", "Target", "Verdict"], rows)


def setting(systems: Sequence[str], repeats: int) -> str:
    """Say how, on what and with which versions the figures were taken."""
    packages = dict.fromkeys(package for system in systems for package in _PACKAGES[system])
    server = subprocess.check_output(["redis-server", "--version"], text=True).partition(" sha=")[0]
    gib = psutil.virtual_memory().total / 1024**3
    return "\n".join(
        [
            f"- Method: median of {repeats}, submission included, start-up excluded.",
            f"- Machine: {_processor()}, {os.cpu_count()} cores, {gib:.0f} GiB, "
            f"{platform.system()}; load average {os.getloadavg()[0]:.1f} at the start.",
            f"- Python {platform.python_version()}; {server}, `appendfsync always`.",
            f"- Packages: {', '.join(f'{name} {version(name)}' for name in packages)}.",
        ]
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
