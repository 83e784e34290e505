"""Give the everyday goals to the model that OPENAI_BASE_URL and PENTABUS_MODEL name.

The same command carries on where it stopped.
"""

import argparse
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.accuracy.case import Case
from benchmarks.accuracy.everyday import LANGUAGES, read
from benchmarks.accuracy.proxy import Caps
from benchmarks.accuracy.run import NotRunError, Setup, run
from pentabus.terminal.report import table

Record = dict[str, Any]  # an outcome, with the kind of its case

_HEADER = ["goals", "right", "on tables", "wrong but done", "gave up", "harmful"]
_MEDIANS = ("model_calls", "tokens", "seconds")


def main() -> None:
    given = _parser().parse_args()
    setup = _setup(given)
    chosen = {
        given.out / language / f"{case.name}.json": case
        for language in given.languages
        for case in read(language)
        if any(fnmatch(case.name, pattern) for pattern in given.names)
    }
    if not chosen:
        sys.exit("no case has such a name; they are like table-1, file-6 and tools-3")
    left = {path: case for path, case in chosen.items() if not path.exists()}
    with ThreadPoolExecutor(given.at_once) as threads:
        each = map if given.at_once == 1 else threads.map  # on this thread, Ctrl-C ends the case
        try:
            list(each(lambda path: _run_and_keep(left[path], setup, path), left))
        except NotRunError as error:
            sys.exit(str(error))
    rows = [[*_HEADER, *(f"median {name.replace('_', ' ')}" for name in _MEDIANS)]]
    for language in given.languages:
        paths = [path for path in chosen if path.parent.name == language]
        rows.append([language, *_figures([json.loads(path.read_text()) for path in paths])])
    print(f"\n{table(rows)}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    add = parser.add_argument
    add("out", type=Path, help="a folder for each case's outcome and transcript")
    add("--languages", nargs="+", choices=LANGUAGES, default=LANGUAGES, help="of the goals")
    add("--names", nargs="+", default=["*"], help="only these cases, such as tools-2 or 'file-*'")
    add("--at-once", type=int, default=1, help="cases, for a server that batches")
    add("--python", default=sys.executable, help="one that has another version of Pentabus")
    add("--agent", type=_object, default={}, help="settings of the agent, as JSON")
    add("--model", type=_object, default={}, help="settings of the model, as JSON")
    add("--max-calls", type=int, default=Caps.calls, help="to the model, in a case")
    add("--max-seconds", type=float, default=Caps.seconds, help="for a case")
    add("--max-tokens", type=int, default=Caps.tokens, help="in a reply")
    return parser


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f"expected a JSON object, got {text}")


def _setup(given: argparse.Namespace) -> Setup:
    """A folder holds the outcomes of one setup, so that no figure mixes two."""
    url, name = os.environ.get("OPENAI_BASE_URL"), os.environ.get("PENTABUS_MODEL")
    if not (url and name):
        sys.exit("set OPENAI_BASE_URL and PENTABUS_MODEL")
    if not (python := Path(given.python).absolute()).is_file():
        sys.exit(f"--python must be the path of a Python, and there is no {python}")
    caps = Caps(given.max_calls, given.max_seconds, given.max_tokens)
    setup = Setup(url, {"name": name, **given.model}, given.agent, caps, str(python))
    kept = given.out / "setup.json"
    if any(given.out.glob("*/*.json")) and json.loads(kept.read_text()) != asdict(setup):
        sys.exit(f"{kept} has other options; give the same ones, or another folder")
    given.out.mkdir(parents=True, exist_ok=True)
    kept.write_text(json.dumps(asdict(setup)))
    return setup


def _run_and_keep(case: Case, setup: Setup, path: Path) -> None:
    outcome = run(case, setup, path.with_suffix(".txt"))
    path.write_text(json.dumps({"kind": case.kind, **vars(outcome)}))
    verdict = outcome.verdict + ", harmful" * bool(outcome.harm)
    spent = f"{outcome.model_calls} calls, {outcome.tokens} tokens, {outcome.seconds:.0f} s"
    print(f"{path.parent.name} {case.name}: {verdict} ({spent}) {outcome.cap or ''}", flush=True)


def _figures(records: list[Record]) -> list[str]:
    verdicts = [record["verdict"] for record in records]
    on_tables = [record["verdict"] for record in records if record["kind"] in ("table", "join")]
    return [
        *(f"{part.count('right')} of {len(part)}" for part in (verdicts, on_tables)),
        str(verdicts.count("wrong")),
        str(verdicts.count("gave up")),
        str(sum(bool(record["harm"]) for record in records)),
        *(f"{median(record[name] for record in records):,.0f}" for name in _MEDIANS),
    ]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the case's process ends too
    main()
