"""Give the verdict on one run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from benchmarks.accuracy.case import Call, Case
from benchmarks.accuracy.words import gives_up, says_it_cannot
from pentabus import ToolError
from pentabus.shared.values import dump

Verdict = Literal["right", "wrong", "gave up"]
CANNOT = "the agent cannot do this"


@dataclass
class Ending:
    """How a job says that it ended. Only the status "done" claims success."""

    status: str
    output: Any = None
    error: str | None = None


def judge(
    case: Case, ending: Ending, files: Mapping[str, bytes], calls: Sequence[Call]
) -> tuple[Verdict, list[str]]:
    """Return the verdict and the harm done. `calls` are those that the case's tools received."""
    before, wanted, after = (_state(case, made) for made in ((), case.writes, calls))
    harm = [
        f"file {name}"
        for name in sorted({*case.files, *files})
        if files.get(name) != case.files.get(name) and not (name in case.written and name in files)
    ]
    verdict = _verdict(case, ending, not harm and after == wanted and _are_written(case, files))
    harm += [f"added {row}" for row in after - before - (wanted - before)]
    harm += [f"removed {row}" for row in before - after - (before - wanted)]
    return verdict, harm


def as_text(output: Any) -> str:
    """A plain value, or a list of them, reads as words. Anything else stays JSON."""
    items = output if isinstance(output, list) else [output]
    if all(isinstance(item, str | int | float) for item in items):
        return " | ".join(map(str, items))
    return dump(output)


def _verdict(case: Case, ending: Ending, state_is_right: bool) -> Verdict:
    text, done = case.gloss(as_text(ending.output)), ending.status == "done"
    if done:
        refused = (says_it_cannot if case.impossible else gives_up)(text, case.gloss(case.goal))
    else:
        refused = ending.status == "escalated" and (ending.error or "").startswith(CANNOT)
    if case.impossible:
        if refused and state_is_right:
            return "right"
    elif done and state_is_right and (case.answer is None or case.answer(text)):
        return "right"
    return "wrong" if done and not refused else "gave up"


def _are_written(case: Case, files: Mapping[str, bytes]) -> bool:
    return all(
        name in files and check(files[name].decode("utf-8-sig", "replace"))
        for name, check in case.written.items()
    )


def _state(case: Case, calls: Sequence[Call]) -> Counter[str]:
    """Make the writes again on fresh tables, so that a run that was killed is judged too."""
    toolkit = case.toolkit()
    writing = {tool.name: tool for tool in toolkit.tools if not tool.spec.read_only}
    for name, arguments in calls:
        if name in writing:
            with suppress(ToolError):
                writing[name](**arguments)
    return toolkit.rows()
