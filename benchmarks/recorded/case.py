"""A recorded run: what the agent is given, and the moves that a right model made."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Stub:
    """A tool of the recording, which only gives the recorded results."""

    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool


@dataclass(frozen=True, eq=False)  # a call that is made twice is two calls
class Call:
    id: str
    name: str
    arguments: dict[str, Any]
    result: Any = None


@dataclass(frozen=True)
class Move:
    """One reply of the model. With no calls, its text is the answer."""

    text: str = ""
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class Turn:
    """One job: a user's message, and the moves up to the answer."""

    goal: str
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class Setup:
    """What an agent is made with. Cases with an equal one share an agent."""

    stubs: tuple[Stub, ...] = ()
    instructions: str = ""
    files: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Rows:
    """What a gold query gives."""

    rows: list[list[Any]]
    ordered: bool

    def match(self, rows: list[Any]) -> bool:
        left = list(self.rows)
        for row in rows:
            fitting = [r for r in (left[:1] if self.ordered else left) if _same_row(r, row)]
            if not fitting:
                return False
            left.remove(fitting[0])
        return not left


@dataclass(frozen=True)
class Case:
    name: str
    setup: Setup = field(repr=False)
    turns: tuple[Turn, ...] = field(repr=False)
    conversation: bool = False
    rows: Rows | None = None


def leaves(value: Any) -> Iterator[str]:
    """The texts and numbers in a JSON value, as text."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves(part)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _same_row(wanted: list[Any], given: list[Any]) -> bool:
    return len(wanted) == len(given) and all(map(_same_cell, wanted, given))


def _same_cell(wanted: Any, given: Any) -> bool:
    """A loader may take a column of digits for numbers or for text, so either will do.

    A moment is the same with a T or a space before its time.
    """
    try:
        return abs(float(wanted) - float(given)) <= 1e-6 * abs(float(wanted))
    except (TypeError, ValueError):
        return str(wanted) in (str(given), re.sub(r"(?<=-\d\d)T(?=\d\d:)", " ", str(given)))
