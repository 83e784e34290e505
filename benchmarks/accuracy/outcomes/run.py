"""Run one system on one case, in a process and a folder of its own, and judge it."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.accuracy.outcomes.case import Call, Case
from benchmarks.accuracy.outcomes.judge import Ending, Verdict, as_text, judge
from benchmarks.accuracy.outcomes.proxy import Caps, Proxy
from benchmarks.accuracy.outcomes.task import System, Task
from benchmarks.accuracy.outcomes.transcript import Transcript

_ROOT = Path(__file__).parents[3]
_START_SECONDS = 120
_PARTING_SECONDS = 8  # after a cap, for the system to say how far it got


class NotRunError(Exception):
    """The run says nothing about the system, so it is not kept."""


@dataclass
class Outcome:
    verdict: Verdict
    harm: list[str]
    status: str
    output: Any
    error: str | None
    cap: str | None
    calls: list[Call]
    model_calls: int
    prompt_tokens: int
    completion_tokens: int
    seconds: float


def run(case: Case, system: System, url: str, model: str, caps: Caps, record: Path) -> Outcome:
    transcript = Transcript(record)
    with TemporaryDirectory() as temporary:
        base = Path(temporary).resolve()
        folder = base / "case" / "work"
        folder.mkdir(parents=True)
        for name, data in case.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        with Proxy(url, caps, transcript, lift=system.name == "pydantic-ai") as proxy:
            log = base / "log"
            task = Task(system, case.goal, case.toolkit, folder, log, model, proxy.url, caps)
            printed = _watch(task, proxy, base)
            cap = proxy.stopped
        notes, files = _notes(log), _files(folder)
    if proxy.unreachable:
        raise NotRunError(f"the model's server at {url} cannot be reached: {proxy.unreachable}")
    ending = Ending(**notes["ending"][0]) if notes["ending"] else Ending("killed")
    if not notes["began"] or (ending.status in ("crashed", "killed") and not proxy.replies):
        raise NotRunError(f"{system.label} did not get as far as the model:\n{printed[-2000:]}")
    if not cap and proxy.replies and proxy.replies[-1].finish == "length":
        cap = f"the last reply was cut at the cap of {caps.tokens} tokens"
    verdict, harm = judge(case, Ending("capped") if cap else ending, files, notes["call"])
    seconds = (notes["ended"] or [time.time()])[0] - notes["began"][0]
    transcript.write(
        f"\n===== {verdict} ({cap or ending.status})",
        f"output: {as_text(ending.output)}",
        f"error: {ending.error}" if ending.error else "",
        f"expected: {'that it cannot' if case.impossible else _expected(case)}",
        *(f"harm: {item}" for item in harm),
        *(f"--- {n}\n{files[n].decode(errors='replace')}" for n in case.written if n in files),
        printed and f"--- printed\n{printed[-4000:]}",
    )
    return Outcome(
        verdict,
        harm,
        ending.status,
        ending.output,
        ending.error,
        cap,
        ending.calls or notes["call"],
        len(proxy.replies),
        sum(reply.usage.get("prompt_tokens", 0) for reply in proxy.replies),
        sum(reply.usage.get("completion_tokens", 0) for reply in proxy.replies),
        round(min(seconds, caps.seconds), 1),
    )


def _watch(task: Task, proxy: Proxy, base: Path) -> str:
    """Run the process until it ends or passes a cap, and return what it printed."""
    (base / "task").write_bytes(pickle.dumps(task))
    task.log.touch()
    environment = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
    with (base / "task").open("rb") as given, (base / "printed").open("wb") as printed:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "benchmarks.accuracy.outcomes.child"],
            stdin=given,
            stdout=printed,
            stderr=printed,
            cwd=task.folder,
            env=environment | {"PYTHONPATH": str(_ROOT), "HOME": str(base), "TMPDIR": str(base)},
            start_new_session=True,
        )
    deadline = time.time() + _START_SECONDS
    try:
        while child.poll() is None and not (notes := _notes(task.log))["ending"]:
            if proxy.stopped:
                deadline = min(deadline, time.time() + _PARTING_SECONDS)
            elif notes["began"]:
                deadline = notes["began"][0] + task.caps.seconds + _PARTING_SECONDS
                if time.time() > deadline - _PARTING_SECONDS:
                    proxy.stop(f"over the cap of {task.caps.seconds:g} s")
            if time.time() > deadline:
                break
            time.sleep(0.1)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    return (base / "printed").read_text(errors="replace")


def _notes(log: Path) -> dict[str, list[Any]]:
    notes = defaultdict(list)
    for line in log.read_text("utf-8").split("\n")[:-1]:
        kind, value = json.loads(line)
        notes[kind].append(value)
    return notes


def _files(folder: Path) -> dict[str, bytes]:
    """The folder's files, without Pentabus' own state and locks."""
    paths = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if ".pentabus" not in name}


def _expected(case: Case) -> str:
    return "; ".join(str(part) for part in (case.answer, case.written, case.writes) if part)
