"""Measure the model that OPENAI_BASE_URL and PENTABUS_MODEL name. The same command carries on."""

import argparse
import asyncio
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path

from benchmarks.accuracy import bfcl, nestful, plain, planned
from pentabus.evals.scores import Score, totals
from pentabus.terminal.report import table

PARTS = ("plain", "bfcl", "nestful")


async def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds bfcl/ and nestful/")
    parser.add_argument("out", type=Path, help="a folder for the replies and scores")
    parser.add_argument("--cases", type=int, default=20, help="of each kind (default: 20)")
    parser.add_argument("--skip", type=int, default=0, help="leave out the first of each kind")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--kinds", nargs="+", choices=bfcl.KINDS, default=bfcl.KINDS)
    parser.add_argument("--at-once", type=int, default=1, help="cases, for a server that batches")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    part = slice(given.skip, given.skip + given.cases)
    questions = [q for q in bfcl.read(given.data / "bfcl", part) if q.kind in given.kinds]
    if "plain" in given.only:
        _plain(questions, given.out / "plain.jsonl", given.at_once)
    if "bfcl" in given.only:
        await _bfcl(questions, given.out, given.at_once)
    if "nestful" in given.only:
        await _nestful(nestful.read(given.data / "nestful", part), given.out, given.at_once)


def _plain(questions: list[bfcl.Question], journal: Path, at_once: int) -> None:
    plain.ask(questions, journal, at_once)
    records = {record["name"]: record for record in bfcl.lines(journal)}
    replies = [records[question.id] for question in questions]
    _judge("plain prompt", questions, [plain.calls_in(reply["text"]) for reply in replies])
    for count in ("prompt_tokens", "completion_tokens"):
        print(count, sum(reply[count] for reply in replies))


async def _bfcl(questions: list[bfcl.Question], out: Path, at_once: int) -> None:
    scores = await _all([planned.ask_bfcl(question, out) for question in questions], at_once)
    calls = [
        [(call["tool"], call["arguments"]) for call in s.calls] if planned.is_valid(s) else None
        for s in scores
    ]
    _judge("Pentabus", questions, calls)
    _validity(scores)


async def _nestful(rows: list[dict[str, object]], out: Path, at_once: int) -> None:
    scores = await _all([planned.ask_nestful(row, out) for row in rows], at_once)
    right = [nestful.is_answer(score.output, row) for score, row in zip(scores, rows, strict=True)]
    sound = [passed for passed, row in zip(right, rows, strict=True) if not row["doubtful"]]
    print(f"\nNESTFUL: {_share(right)} right; without the doubtful questions, {_share(sound)}")
    _validity(scores)


async def _all(cases: list[Awaitable[Score]], at_once: int) -> list[Score]:
    slots = asyncio.Semaphore(at_once)

    async def in_turn(case: Awaitable[Score]) -> Score:
        async with slots:
            return await case

    return await asyncio.gather(*map(in_turn, cases))


def _judge(title: str, questions: list[bfcl.Question], calls: list[list[bfcl.Call] | None]) -> None:
    """A reply that cannot be read counts as no call, and so passes where none is expected."""
    passed, unread = defaultdict[str, list[bool]](list), defaultdict[str, int](int)
    for question, made in zip(questions, calls, strict=True):
        for kind in (question.kind, "all"):
            passed[kind].append(bfcl.passes(question, made or []))
            unread[kind] += made is None
    kinds = [kind for kind in (*bfcl.KINDS, "all") if kind in passed]
    rows = [[kind, _share(passed[kind]), str(unread[kind])] for kind in kinds]
    print(f"\n{table([[f'BFCL, {title}', 'passed', 'unreadable'], *rows])}")


def _validity(scores: list[Score]) -> None:
    valid = [planned.is_valid(score) for score in scores]
    at_once = [planned.is_valid(score) and score.model_calls == 1 for score in scores]
    replies = sum(planned.is_valid(score) and not score.calls for score in scores)
    print(f"valid: {_share(at_once)} at once, {_share(valid)} after repair; {replies} make no call")
    spent = totals(scores)
    for count in ("model_calls", "prompt_tokens", "completion_tokens"):
        print(count, spent[count])


def _share(results: list[bool]) -> str:
    return f"{sum(results)} of {len(results)}"


asyncio.run(main())
