"""Run whole jobs on the model that OPENAI_BASE_URL and PENTABUS_MODEL name, and judge them.

The same command carries on where it stopped.
"""

import argparse
import json
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.accuracy.outcomes import results
from benchmarks.accuracy.outcomes.case import Case
from benchmarks.accuracy.outcomes.judge import as_text
from benchmarks.accuracy.outcomes.proxy import Caps
from benchmarks.accuracy.outcomes.report import report
from benchmarks.accuracy.outcomes.run import NotRunError, run
from benchmarks.accuracy.outcomes.sets import LANGUAGES, SETS, read
from benchmarks.accuracy.outcomes.systems import MODULES
from benchmarks.accuracy.outcomes.task import System


def main() -> None:
    given = _parser().parse_args()
    if given.list:
        for name, case in _chosen(given):
            print(name, case.name, case.kind)
        return
    if not given.report:
        _run_all(given)
    print(f"\n{report(results.read(given.out))}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy.outcomes", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder that holds tables/, workbench/ and nestful/")
    add("out", type=Path, help="a folder for the results and transcripts")
    add("--sets", nargs="+", choices=SETS, default=["everyday"])
    add("--systems", nargs="+", choices=MODULES, default=["pentabus"])
    add("--half", choices=("tune", "report"), default="tune")
    add("--language", choices=LANGUAGES, default="en", help="of the goals; zh is model-translated")
    add("--cases", type=int, help="at most this many of each set")
    add("--skip", type=int, default=0, help="leave out the first of each set")
    add("--names", nargs="+", help="only these cases")
    add("--kinds", nargs="+", help="only these kinds of case")
    add("--at-once", type=int, default=1, help="cases, for a server that batches")
    add("--strategy", help="for Pentabus, in place of the default")
    add("--job", type=_object, default={}, help="for Pentabus, more fields of the job as JSON")
    add("--model-settings", type=_object, default={}, help="for Pentabus, more of them as JSON")
    add("--max-calls", type=int, default=Caps.calls, help="to the model, in a case")
    add("--max-seconds", type=float, default=Caps.seconds, help="for a case")
    add("--max-tokens", type=int, default=Caps.tokens, help="in a reply")
    add("--list", action="store_true", help="name the chosen cases, and run nothing")
    add("--report", action="store_true", help="print the tables, and run nothing")
    return parser


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f"expected a JSON object, got {text}")


def _chosen(given: argparse.Namespace) -> list[tuple[str, Case]]:
    chosen = []
    for name in given.sets:
        if name not in LANGUAGES[given.language]:
            sys.exit(f"the set {name} has no goals in {given.language}; leave it out of --sets")
        cases = [
            case
            for case in read(name, given.data, given.half, given.language)
            if case.name in (given.names or [case.name])
            and case.kind in (given.kinds or [case.kind])
        ]
        chosen += [(name, case) for case in cases[given.skip :][: given.cases]]
    if not chosen:
        sys.exit(f"no case of the {given.half} half fits; --list shows the names and kinds")
    return chosen


def _run_all(given: argparse.Namespace) -> None:
    url, model = os.environ.get("OPENAI_BASE_URL"), os.environ.get("PENTABUS_MODEL")
    if not (url and model):
        sys.exit("set OPENAI_BASE_URL and PENTABUS_MODEL")
    if others := {record["model"] for record in results.read(given.out)} - {model}:
        sys.exit(f"{given.out} holds the results of {others.pop()}; give another folder")
    caps = Caps(given.max_calls, given.max_seconds, given.max_tokens)
    systems = [
        System(name, given.strategy, given.job, given.model_settings)
        if name == "pentabus"
        else System(name)
        for name in given.systems
    ]

    def one(name: str, system: System, case: Case) -> None:
        goals = name if given.language == "en" else f"{name}.{given.language}"
        key = re.sub(r"[^\w.+=-]", "_", f"{goals}-{system.label}-{case.name}")
        with results.claim(given.out, key) as ours:
            if ours:
                outcome = run(case, system, url, model, caps, given.out / f"transcripts/{key}.txt")
                record = {"key": key, "set": name, "half": given.half, "system": system.label}
                record |= {"case": case.name, "kind": case.kind, "groups": case.groups}
                record |= {"language": given.language}
                record |= {"model": model, "caps": vars(caps), **vars(outcome)}
                results.append(given.out, record)
                print(_line(record), flush=True)

    # One system's cases follow one another, so that the server keeps its prompt cached.
    runs = [
        (name, system, case)
        for system in systems
        for name, case in _chosen(given)
        if system.name != "plain" or case.is_question
    ]
    try:
        if given.at_once == 1:  # on this thread, so that Ctrl-C ends the case at once
            for each in runs:
                one(*each)
        else:
            with ThreadPoolExecutor(given.at_once) as threads:
                list(threads.map(lambda each: one(*each), runs))
    except NotRunError as error:
        sys.exit(str(error))


def _line(record: results.Record) -> str:
    """Say how a case ended. Answers of the report half are left out, so that it stays unseen."""
    verdict = record["verdict"] + ", harmful" * bool(record["harm"])
    tokens = record["prompt_tokens"] + record["completion_tokens"]
    spent = f"{record['model_calls']} calls, {tokens} tokens, {record['seconds']:.0f} s"
    said = (record["error"] or as_text(record["output"])) if record["half"] == "tune" else ""
    return f"{record['key']}: {verdict} ({spent}) {' '.join((record['cap'] or said).split())[:120]}"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the case's process ends too
    main()
