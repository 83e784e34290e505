"""Run the cases for each side of a comparison, and show the scores."""

import asyncio
from contextlib import aclosing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pentabus.evals.cases import read_cases
from pentabus.evals.journal import Journal, digest
from pentabus.evals.runner import run_cases
from pentabus.evals.scores import Score, totals
from pentabus.shared.errors import ModelError
from pentabus.shared.settings import Settings
from pentabus.terminal.io import on_interrupt, one_line, reserve_stdout, say, warn
from pentabus.terminal.report import table, write_json


@dataclass
class Side:
    label: str
    settings: Settings
    agent: str
    scores: list[Score] = field(default_factory=list)


async def evaluate(file: Path, sides: list[Side], resume: bool, as_json: bool) -> int:
    cases = read_cases(file, sides[0].settings.limits)
    for side in sides:
        side.settings.model(side.settings.agent(side.agent).model)
    name = f"evals/{digest(str(file.resolve()))}.jsonl"
    journal = Journal(sides[0].settings.state_folder / name, resume)
    data = reserve_stdout() if as_json else None

    async def run() -> None:
        for side in sides:
            if len(sides) > 1:
                say(one_line(side.label))
            async with aclosing(run_cases(cases, side.settings, journal, side.agent)) as scores:
                async for score in scores:
                    side.scores.append(score)
                    _show(score)
            say("")

    running = asyncio.create_task(run())
    on_interrupt(running.cancel)
    try:
        await running
    except (asyncio.CancelledError, ModelError) as error:
        warn(f"{str(error) or 'interrupted'}\nThe scores so far are kept; --resume carries on.")
        return 1
    if data:
        write_json({"runs": [*map(_as_json, sides)]}, data)
    else:
        _summarise(sides)
    return int(any(score.faults for side in sides for score in side.scores))


def _show(score: Score) -> None:
    tokens = score.prompt_tokens + score.completion_tokens
    say(f"{_verdict(score)}  {one_line(score.name)} ({tokens:,} tokens, {score.seconds:.1f} s)")
    for kind, faults in score.faults.items():
        for fault in faults:
            say(f"      {kind.replace('_', ' ').removesuffix('s')}: {one_line(fault)}")


def _summarise(sides: list[Side]) -> None:
    rows = [["", *(side.label for side in sides)]] if len(sides) > 1 else []
    for scores in zip(*(side.scores for side in sides), strict=True):
        if len(set(map(_verdict, scores))) > 1:
            rows.append([scores[0].name, *map(_verdict, scores)])
    columns = [totals(side.scores) for side in sides]
    for name in columns[0]:
        form = {"usd": ".4f", "seconds": ",.1f"}.get(name, ",")
        rows.append([name.replace("_", " "), *(format(column[name], form) for column in columns)])
    say(table(rows))


def _verdict(score: Score) -> str:
    return "FAIL" if score.faults else "pass"


def _as_json(side: Side) -> dict[str, object]:
    cases = [{**asdict(score), "passed": not score.faults} for score in side.scores]
    return {"label": side.label, "totals": totals(side.scores), "cases": cases}
