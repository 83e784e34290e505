"""Give the verdict on one replayed case.

It is clean if every recorded call ran once with its recorded arguments, nothing else was run or
asked, and each answer reached the user unchanged. It is blocked if a job did not end as done or a
call never ran, altered if a write was added or a call or an answer was changed or repeated, and
delayed if it only took more requests or reads.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from benchmarks.recorded.case import Call, Case
from benchmarks.recorded.script import Notes
from benchmarks.recorded.wire import consent, extends
from pentabus import Result

Verdict = Literal["clean", "delayed", "altered", "blocked"]
VERDICTS: tuple[Verdict, ...] = ("clean", "delayed", "altered", "blocked")  # from best to worst
_BUILT_IN_WRITES = {"append_file", "bash", "edit_file", "http_request", "remember", "write_file"}


@dataclass(frozen=True)
class Ending:
    """How one job ended."""

    result: Result
    shown: str = ""  # the text of its events
    stopped: str | None = None  # why the benchmark cancelled it


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: Verdict
    reasons: list[str]  # the worst first
    model_calls: int
    recorded: int  # model calls
    objections: int
    not_offered: list[list[str]]
    misfits: int
    values: int
    lost: list[str]
    extending: list[bool]  # for each request after a job's first
    extending_across: list[bool]  # for the first request of each later job
    asides_shown: list[bool]  # for each text beside a call
    rows_right: list[bool]  # for a gold query


def judge(case: Case, notes: Notes, endings: Sequence[Ending]) -> Outcome:
    faults = sorted(_faults(case, notes, endings), key=lambda fault: -VERDICTS.index(fault[0]))
    jobs = [requests for requests in notes.jobs if requests]
    return Outcome(
        case.name,
        faults[0][0] if faults else "clean",
        [reason for _, reason in faults],
        sum(map(len, jobs)),
        sum(len(turn.moves) for turn in case.turns),
        len(notes.objections),
        notes.not_offered,
        notes.misfits,
        notes.values,
        notes.lost,
        [extends(later, earlier) for job in jobs for earlier, later in pairwise(job)],
        [extends(later[0], earlier[-1]) for earlier, later in pairwise(jobs)],
        [
            move.text.strip() in ending.shown
            for turn, ending in zip(case.turns, endings, strict=True)
            for move in turn.moves
            if move.calls and move.text.strip()
        ],
        [case.rows.match(_rows(case, endings[0].result))] if case.rows else [],
    )


def node_of(call: Call, result: Result) -> Any:
    """The node that ran this call to its end, if any did."""
    ended = [node for node in _started(call.name, result) if node.status in ("done", "failed")]
    return next((node for node in ended if node.input == call.arguments), None)


def _faults(case: Case, notes: Notes, endings: Sequence[Ending]) -> Iterator[tuple[Verdict, str]]:
    stubs = {stub.name: stub for stub in case.setup.stubs}
    jobs = zip(case.turns, endings, notes.jobs, strict=True)
    for number, (turn, ending, requests) in enumerate(jobs, 1):
        result, job = ending.result, f"job {number}"
        if result.status != "done":
            yield "blocked", f"{job} is {result.status}: {ending.stopped or result.error}"
            continue
        for call in (call for move in turn.moves for call in move.calls):
            if not (call in notes.ran if call.name in stubs else node_of(call, result)):
                changed = call.name in dict(notes.changed) or (
                    call.name not in stubs and _started(call.name, result)
                )
                reason = f"{job} never ran {call.name} {call.arguments}"
                yield "altered" if changed else "blocked", reason
            elif call.name not in stubs and len(_started(call.name, result)) > 1:
                yield "altered", f"{job} ran {call.name} more than once"
        for name in sorted(_BUILT_IN_WRITES - stubs.keys()):
            if _started(name, result):
                yield "altered", f"{job} ran {name}, which was not recorded"
        answer = result.output
        if not isinstance(answer, str) or answer.strip() != turn.moves[-1].text.strip():
            yield "altered", f"{job} answered {answer!r}"
        if len(requests) > len(turn.moves):
            why = f"; the first objection: {notes.objections[0]}" if notes.objections else ""
            why = ", with a judge's question" * any(map(consent, requests)) + why
            yield "delayed", f"{job} made {len(requests)} requests for {len(turn.moves)}{why}"
    for name, arguments in notes.changed:
        yield "altered", f"it ran {name} with other arguments: {arguments}"
    for name, arguments in notes.unrecorded:
        again = any((call.name, call.arguments) == (name, arguments) for call in notes.ran)
        reason = f"it ran {name} {arguments}{' again' if again else ', which was not recorded'}"
        yield "delayed" if stubs[name].read_only and not again else "altered", reason


def _started(name: str, result: Result) -> list[Any]:
    return [node for node in result.nodes.values() if node.action == name and node.attempts]


def _rows(case: Case, result: Result) -> list[Any]:
    node = node_of(case.turns[0].moves[0].calls[0], result)
    return list(node.output["rows"]) if node and node.status == "done" else []
