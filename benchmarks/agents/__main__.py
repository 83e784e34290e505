"""Time an agent's jobs on each system, with its default settings and a scripted, instant model."""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from statistics import median
from time import perf_counter

from benchmarks import report
from benchmarks.agents.task import MODEL, REPLY
from benchmarks.processes import PATIENCE, ROOT, BenchmarkError, Processes, fresh_processes
from benchmarks.targets import Verdict, ratio
from benchmarks.timing import number, progress
from pentabus.shared.messages import ROLES

# Each with its title, and the module that is its script.
_SYSTEMS = {
    "pentabus": ("Pentabus, one process", "ours"),
    "fleet": ("Pentabus, on a fleet", None),
    "dbos": ("pydantic-ai on DBOS", "durable_peer"),
    "pydantic-ai": ("pydantic-ai alone, not durable", "peer"),
}
# Each with its title, and its target: a peer, and the share of that peer's time.
_ROWS = {
    "started": ("one job with one tool call, on a started agent", "dbos", 0.5),
    "bare": ("the same as a bare `arun`, again and again", "dbos", 1),
    "long": ("one job of 100 turns", "pydantic-ai", 0.5),
    "many": ("200 jobs at once, 3 calls each", "pydantic-ai", 0.5),
    "script": ("a whole script with one job", "pydantic-ai", 1),
}
_FLEET = {
    "toolbox": {"modules": "benchmarks.agents.tools"},
    "agents": {"default": {"tools": "step"}},
}


def _python(processes: Processes, module: str, *arguments: object) -> str:
    command = [sys.executable, "-m", f"benchmarks.agents.{module}", *map(str, arguments)]
    done = subprocess.run(
        command, cwd=processes.folder, capture_output=True, text=True, timeout=10 * PATIENCE
    )
    if done.returncode:
        raise BenchmarkError(f"{module} failed: {done.stderr[-2000:]}")
    return done.stdout.splitlines()[-1]


def _script_seconds(processes: Processes, module: str) -> float:
    began = perf_counter()
    if (reply := _python(processes, module)) != REPLY:
        raise BenchmarkError(f"{module} printed: {reply}")
    return perf_counter() - began


def _time(system: str, repeats: int, size: int) -> dict[str, float]:
    """The scripts come first, so that each opens what the one before it stored."""
    with fresh_processes() as processes:
        processes.python("model", "benchmarks.agents.model")
        processes.expect("model", "/v1\n")
        os.environ["OPENAI_BASE_URL"] = (processes.folder / "model.log").read_text().strip()
        # As after an install, each system has its bytecode. The first script writes it.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        rows = {}
        if script := _SYSTEMS[system][1]:
            times = [_script_seconds(processes, script) for _ in range(repeats + 1)]
            rows["script"] = median(times[1:])
        else:
            (processes.folder / "pentabus.yaml").write_text(json.dumps(_FLEET))
            processes.python("coordinator", "pentabus", "coordinator")
            for role in ROLES:
                processes.python(role, "pentabus", "worker", "--role", role)
            for member in ("coordinator", *ROLES):
                processes.expect(member, "ready (pid")
        return rows | dict(json.loads(_python(processes, "rows", system, repeats, size)))


def _verdicts(times: dict[str, dict[str, float]]) -> Iterator[Verdict]:
    for system in ("pentabus", "fleet"):
        for row, (title, peer, share) in _ROWS.items():
            if row in times.get(system, ()) and peer in times:
                measure = f"{title}: {_SYSTEMS[system][0]} against {_SYSTEMS[peer][0]}"
                ours, theirs = (1000 * times[name][row] for name in (system, peer))
                yield ratio(measure, ours, theirs, "ms", "at most", share)
    if own := times.get("pentabus"):
        yield ratio("500 turns against 100", own["longer"], own["long"], "s", "at most", 6)


def main() -> None:
    parser = ArgumentParser(prog="benchmarks/run agents", description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=_SYSTEMS, default=list(_SYSTEMS))
    parser.add_argument("--repeats", type=int, default=3, metavar="N")
    parser.add_argument("--tiny", action="store_true", help="only to see that everything works")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("PENTABUS_", "OPENAI_", "DBOS_"))]:
        del os.environ[name]
    os.environ.update(PYTHONPATH=str(ROOT), OPENAI_API_KEY="none", PENTABUS_MODEL=MODEL)
    times = {}
    for system in options.systems:
        times[system] = _time(system, options.repeats, 3 if options.tiny else 100)
        progress(f"{system}: {times[system]}")
    cells = (
        [title, *(number(1000 * found[row]) if row in found else "–" for found in times.values())]
        for row, (title, _, _) in _ROWS.items()
    )
    print(report.table(["Milliseconds", *(_SYSTEMS[name][0] for name in times)], cells))
    if verdicts := list(_verdicts(times)):
        print(f"\n{report.targets(verdicts)}")


if __name__ == "__main__":
    main()
