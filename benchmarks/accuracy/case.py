"""A case: a goal, what the agent is given for it, and what must hold afterwards."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # an older release has it elsewhere
    from pentabus.agents.tools.toolbox.definition import Tool

Row = dict[str, Any]
Call = tuple[str, dict[str, Any]]  # a tool's name, and its arguments
Check = Callable[[str], bool]


@dataclass
class Toolkit:
    """A user's own tools, and the tables that they change."""

    tools: Sequence["Tool"] = ()
    tables: Mapping[str, list[Row]] = field(default_factory=dict)

    def rows(self) -> Counter[str]:
        """The state, in a form that ignores order."""
        return Counter(
            f"{name}: {_compared(row)}" for name, rows in self.tables.items() for row in rows
        )


@dataclass
class Case:
    kind: str
    goal: str
    files: Mapping[str, bytes] = field(default_factory=dict)
    toolkit: Callable[[], Toolkit] = Toolkit  # gives fresh state, and can be pickled
    answer: Check | None = None  # of the reply
    written: Mapping[str, Check] = field(default_factory=dict)  # of each file that is asked for
    writes: Sequence[Call] = ()  # calls that lead to the right state
    impossible: bool = False
    name: str = ""
    gloss: Callable[[str], str] = str  # puts the goal and the reply into words that the judge knows


def _compared(row: Row) -> Row:
    return {key: float(cell) if type(cell) is int else cell for key, cell in sorted(row.items())}
