"""WorkBench's office tasks, judged by what changed in the tables behind the tools."""

import json
from functools import partial
from pathlib import Path

from benchmarks.accuracy.bfcl import lines
from benchmarks.accuracy.outcomes.case import Case, mixed
from benchmarks.accuracy.outcomes.sets import HALVES
from benchmarks.accuracy.outcomes.sets.workbench import analytics, customers, events, mail, tasks
from benchmarks.accuracy.outcomes.sets.workbench.office import Office, directory

_TOOLKITS = {
    "analytics": analytics.tools,
    "calendar": events.tools,
    "customer_relationship_manager": customers.tools,
    "email": mail.tools,
    "project_management": tasks.tools,
}


def read(folder: Path, half: str) -> list[Case]:
    """The tasks that need a write come first."""
    meta = json.loads((folder / "meta.json").read_text("utf-8"))
    cases = [
        Case(
            meta[row["id"]]["domain"],
            row["goal"],
            toolkit=partial(open_office, folder.resolve() / "files", meta[row["id"]]["toolkits"]),
            writes=[(call["tool"].partition(".")[2], call["arguments"]) for call in row["answer"]],
            whole_or_harmful=True,
            groups=["needs a write" if row["answer"] else "needs no write"],
            name=row["id"].removeprefix("workbench-"),
        )
        for row in lines(folder / "cases.jsonl")[HALVES[half]]
    ]
    return mixed([c for c in cases if c.writes]) + mixed([c for c in cases if not c.writes])


def open_office(folder: Path, toolkits: list[str]) -> Office:
    office = Office(folder)
    office.tools = [tool for name in toolkits for tool in _TOOLKITS[name](office)]
    office.tools.append(directory(folder))
    return office
