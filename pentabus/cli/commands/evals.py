"""`pentabus eval`: run the cases for each agent and settings file, and compare the scores."""

import asyncio
from collections.abc import Coroutine
from contextlib import aclosing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pentabus.cli.arguments import settings_for
from pentabus.cli.command import Commands
from pentabus.cli.options import AsJson, Config, Trust
from pentabus.evals.cases import read_cases
from pentabus.evals.journal import Journal, digest
from pentabus.evals.runner import run_cases
from pentabus.evals.scores import Score, totals
from pentabus.shared.configuration import load_settings
from pentabus.shared.errors import ModelError
from pentabus.shared.settings import Settings
from pentabus.terminal.io import on_interrupt, one_line, reserve_stdout, say, warn
from pentabus.terminal.report import table, write_json
from pentabus.trust import settle

commands = Commands()


@dataclass
class _Side:
    label: str
    settings: Settings
    agent: str
    scores: list[Score] = field(default_factory=list)


@commands.add("eval")
def evaluate(
    file: Annotated[Path, Argument(metavar="FILE", help="The cases, in YAML or JSON.")],
    agents: Annotated[
        list[str] | None,
        Option("--agent", metavar="NAME", help="The agent to test. Give several to compare them."),
    ] = None,
    compare: Annotated[
        Path | None, Option(metavar="SETTINGS", help="Run the cases with these settings too.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Keep the last run's scores, and run what is left.")
    ] = False,
    as_json: AsJson = False,
    trust: Trust = None,
    config: Config = None,
) -> Coroutine[Any, Any, int]:
    settings = settings_for(str(file), config)
    setups = [(str(config or (settings.file and settings.file.name) or "default"), settings)]
    if compare:
        setups.append((str(compare), load_settings(compare)))
    for _, each in setups:
        settle(each, trust)
    sides = [
        _Side(f"{name}: {agent}" if agents else name, each, agent)
        for name, each in setups
        for agent in agents or ["default"]
    ]
    return _evaluate(file, sides, resume, as_json)


async def _evaluate(file: Path, sides: list[_Side], resume: bool, as_json: bool) -> int:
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


def _summarise(sides: list[_Side]) -> None:
    rows = [["", *(side.label for side in sides)]] if len(sides) > 1 else []
    for scores in zip(*(side.scores for side in sides), strict=True):
        if len(set(map(_verdict, scores))) > 1:
            rows.append([scores[0].name, *map(_verdict, scores)])
    columns = [totals(side.scores) for side in sides]
    for name in columns[0]:
        form = {"usd": ".4f", "seconds": ",.1f"}.get(name, ",")
        cells = [
            "unknown"
            if name == "usd" and any(score.unpriced for score in side.scores)
            else format(column[name], form)
            for side, column in zip(sides, columns, strict=True)
        ]
        rows.append([name.replace("_", " "), *cells])
    say(table(rows))


def _verdict(score: Score) -> str:
    return "FAIL" if score.faults else "pass"


def _as_json(side: _Side) -> dict[str, object]:
    cases = [{**asdict(score), "passed": not score.faults} for score in side.scores]
    return {"label": side.label, "totals": totals(side.scores), "cases": cases}
