"""A case: a goal, what a system is given for it, and what must hold afterwards."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pentabus.agents.tools.toolbox.definition import Tool

Row = dict[str, Any]
Call = tuple[str, dict[str, Any]]  # a tool's name, and its arguments
Check = Callable[[str], bool]


@dataclass
class Toolkit:
    """A user's own tools, and the tables that they change."""

    tools: Sequence[Tool]
    tables: Mapping[str, list[Row]] = field(default_factory=dict)

    def rows(self) -> Counter[str]:
        """The state, in a form that ignores order."""
        return Counter(
            f"{name}: {self.compared(name, row)}"
            for name, rows in self.tables.items()
            for row in rows
        )

    def compared(self, table: str, row: Row) -> Row:
        return {
            key: float(value) if type(value) is int else value for key, value in sorted(row.items())
        }


def no_tools() -> Toolkit:
    return Toolkit([])


@dataclass
class Case:
    kind: str
    goal: str
    files: Mapping[str, bytes] = field(default_factory=dict)
    toolkit: Callable[[], Toolkit] = no_tools  # gives fresh state, and can be pickled
    answer: Check | None = None  # of the reply
    written: Mapping[str, Check] = field(default_factory=dict)  # of each file that is asked for
    writes: Sequence[Call] = ()  # calls that lead to the right state
    impossible: bool = False
    whole_or_harmful: bool = False  # even a right write does harm, in a run that is not right
    groups: Sequence[str] = ()  # the report's rows that it counts in, besides "all"
    name: str = ""
    gloss: Callable[[str], str] = str  # puts the goal and the reply into words that the judge knows

    @property
    def is_question(self) -> bool:
        """Whether a model with no tools could get it right from the files alone."""
        return self.toolkit is no_tools and not self.written


def mixed(cases: Sequence[Case]) -> list[Case]:
    """Spread each kind evenly, so that any first few cases are a fair sample."""
    totals, seen = Counter(case.kind for case in cases), Counter[str]()

    def place(case: Case) -> float:
        seen[case.kind] += 1
        return (seen[case.kind] - 0.5) / totals[case.kind]

    return sorted(cases, key=place)
