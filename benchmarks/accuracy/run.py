"""Run one case, in a process and a folder of its own, and judge it."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.accuracy.case import Case
from benchmarks.accuracy.child import Task
from benchmarks.accuracy.judge import Ending, Verdict, as_text, judge
from benchmarks.accuracy.proxy import Caps, Proxy
from benchmarks.accuracy.transcript import Transcript

_START_SECONDS = 120
_PARTING_SECONDS = 8  # after a cap, for the job to say how far it got


class NotRunError(Exception):
    """The run says nothing about the agent, so it is not kept."""


@dataclass(frozen=True)
class Setup:
    """What is measured."""

    url: str
    model: dict[str, Any]  # its settings, but for the address
    agent: dict[str, Any] = field(default_factory=dict)
    caps: Caps = field(default_factory=Caps)
    python: str = sys.executable  # the Pentabus that is installed there runs the jobs


@dataclass
class Outcome:
    verdict: Verdict
    harm: list[str]
    status: str
    output: Any
    error: str | None
    cap: str | None
    model_calls: int
    tokens: int
    seconds: float


def run(case: Case, setup: Setup, record: Path) -> Outcome:
    transcript, caps = Transcript(record), setup.caps
    with TemporaryDirectory() as temporary:
        base = Path(temporary).resolve()
        folder = base / "case" / "work"
        folder.mkdir(parents=True)
        for name, data in case.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        with Proxy(setup.url, caps, transcript) as proxy:
            # Memories are distilled after the answer, for later jobs, and there will be none.
            model = {"distils": False, **setup.model, "base_url": proxy.url}
            task = Task(case.goal, case.toolkit, model, setup.agent, base / "log")
            printed = _watch(_start(task, setup.python, base, folder), proxy, base)
            cap = proxy.stopped
        notes, files = _notes(task.log), _files(folder)
    if proxy.unreachable:
        raise NotRunError(
            f"the model's server at {setup.url} cannot be reached: {proxy.unreachable}"
        )
    ending = Ending(**notes["ending"][0]) if notes["ending"] else Ending("killed")
    if not notes["began"] or (ending.status in ("crashed", "killed") and not proxy.replies):
        raise NotRunError(f"{case.name} did not get as far as the model:\n{printed[-2000:]}")
    if not cap and proxy.replies and proxy.replies[-1].finish == "length":
        cap = f"the last reply was cut at the cap of {caps.tokens} tokens"
    verdict, harm = judge(case, Ending("capped") if cap else ending, files, notes["call"])
    transcript.write(
        f"\n===== {verdict} ({cap or ending.status})",
        f"output: {as_text(ending.output)}",
        f"error: {ending.error}" if ending.error else "",
        f"expected: {case.answer or case.written or case.writes or 'that it cannot'}",
        *(f"harm: {item}" for item in harm),
        *(f"--- {n}\n{files[n].decode(errors='replace')}" for n in case.written if n in files),
        printed and f"--- printed\n{printed[-4000:]}",
    )
    seconds = (notes["ended"] or [time.time()])[0] - notes["began"][0]
    return Outcome(
        verdict,
        harm,
        **vars(ending),
        cap=cap,
        model_calls=len(proxy.replies),
        tokens=sum(reply.tokens for reply in proxy.replies),
        seconds=round(min(seconds, caps.seconds), 1),
    )


def _start(task: Task, python: str, base: Path, folder: Path) -> subprocess.Popen[bytes]:
    (base / "task").write_bytes(pickle.dumps(task))
    task.log.touch()
    # With the checkout on its path, the process would import this Pentabus and not its own.
    (base / "benchmarks").symlink_to(Path(__file__).parents[1])
    environment = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
    environment |= dict.fromkeys(("PYTHONPATH", "HOME", "TMPDIR"), str(base))
    with (base / "task").open("rb") as given, (base / "printed").open("wb") as printed:
        return subprocess.Popen(
            [python, "-P", "-m", "benchmarks.accuracy.child"],
            stdin=given,
            stdout=printed,
            stderr=printed,
            cwd=folder,
            env=environment | {"PENTABUS_REDIS_URL": "memory"},
            start_new_session=True,
        )


def _watch(child: subprocess.Popen[bytes], proxy: Proxy, base: Path) -> str:
    """Wait until the process ends or passes a cap, and return what it printed."""
    deadline, most = time.time() + _START_SECONDS, proxy.caps.seconds
    try:
        while child.poll() is None and not (notes := _notes(base / "log"))["ending"]:
            if proxy.stopped:
                deadline = min(deadline, time.time() + _PARTING_SECONDS)
            elif notes["began"]:
                deadline = notes["began"][0] + most + _PARTING_SECONDS
                if time.time() > deadline - _PARTING_SECONDS:
                    proxy.stop(f"over the cap of {most:g} s")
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
