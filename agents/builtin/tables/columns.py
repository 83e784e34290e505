"""Infer whether each column of a table holds numbers or text, and which cells are missing."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from pentabus.agents.builtin.csv_reader import Table
from pentabus.agents.builtin.numbers import Mark, parse_number, units_of
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

_MISSING = ("", "NA")
# In a column of text these could be real values; among numbers they cannot.
NO_VALUE = re.compile(
    r"n/?a|nan|null|none|[-–—.?]|(?P<fault>#[A-Z/0]+[!?]?|[-+]?inf(inity)?)", re.I
)
MARKS: tuple[Mark, Mark] = (".", ",")


@dataclass(slots=True)
class Column:
    values: list[Any]  # numbers or text, and None where a cell is missing
    numeric: bool
    mark: Mark = "."


def fold(text: str) -> str:
    """Normalise text for comparison, ignoring letter case and trailing full stops."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def read_columns(table: Table, decimal: Mark | None, *, strict: bool = True) -> dict[str, Column]:
    """Infer the columns' types, and add any warnings to the table's notes.

    A column whose decimal mark is ambiguous raises if `strict`, and is otherwise read as text.
    """
    marks = (decimal,) if decimal else MARKS
    readings = {name: _parse_cells(cells, marks) for name, cells in table.columns.items()}
    # A column that parses with only one decimal mark settles the mark for the ambiguous columns.
    proven = {next(iter(by_mark)) for by_mark in readings.values() if len(by_mark) == 1}
    columns = {}
    for name, cells in table.columns.items():
        by_mark = readings[name]
        if by_mark and (mark := _choose_mark(by_mark, proven, table, name, strict)):
            numbers = by_mark[mark]
            columns[name] = Column([numbers.get(cell) for cell in cells], True, mark)
            for cell in dict.fromkeys(cells):
                if cell not in numbers and (found := NO_VALUE.fullmatch(cell)) and found["fault"]:
                    table.notes.append(f"{_cite(table, name, cell)} was counted as missing")
        else:
            columns[name] = Column([None if cell in _MISSING else cell for cell in cells], False)
            table.notes += [] if by_mark else _warnings(table, name, marks)
    return columns


def truncate_notes(notes: list[str], limit: int) -> list[str]:
    more = len(notes) - limit
    return notes[:limit] + [f"cut: there are {more:,} more notes"] * (more > 0)


def _parse_cells(cells: list[str], marks: tuple[Mark, ...]) -> dict[Mark, dict[str, float]]:
    """Return each cell's value, for each decimal mark under which the column is all numbers."""
    present = [cell for cell in dict.fromkeys(cells) if cell and not NO_VALUE.fullmatch(cell)]
    by_mark: dict[Mark, dict[str, float]] = {}
    for mark in marks if present and len(units_of(present)) < 2 else ():
        numbers = {}
        for cell in present:
            if (number := parse_number(cell, mark)) is None:
                break
            numbers[cell] = number
        else:
            by_mark[mark] = numbers
    return by_mark


def _choose_mark(
    by_mark: dict[Mark, dict[str, float]], proven: set[Mark], table: Table, name: str, strict: bool
) -> Mark | None:
    first, *others = by_mark.values()
    if not others or first == others[0]:
        return next(iter(by_mark))
    cell = next(cell for cell in first if first[cell] != others[0][cell])
    # In a workbook or JSON, real numbers always have a point, whatever the text cells use.
    if len(proven) == 1 and (table.separator or "," in cell):
        return next(iter(proven))
    if table.separator in (",", "") or (table.separator != ";" and "," not in cell):
        return "."
    problem = f"{_cite(table, name, cell)} could be {first[cell]} or {others[0][cell]}"
    if strict:
        raise ToolError(f'{problem}; set decimal to "." or ","')
    table.notes.append(f"{problem}, so the column was read as text")
    return None


def _warnings(table: Table, name: str, marks: tuple[Mark, ...]) -> list[str]:
    """Warn of a text column that is mostly numbers, or that spells one label in two ways."""
    present = [cell for cell in table.columns[name] if cell not in _MISSING]
    distinct = list(dict.fromkeys(present))
    sample = [cell for cell in distinct if not NO_VALUE.fullmatch(cell)]
    mark = max(marks, key=lambda m: sum(parse_number(c, m) is not None for c in sample[:200]))
    if sum(parse_number(cell, mark) is not None for cell in sample[:200]) * 2 > len(sample[:200]):
        odd = next((cell for cell in sample if parse_number(cell, mark) is None), None)
        why = f"{_cite(table, name, odd)} is not a number" if odd else f"{name} mixes units"
        return [f"{why}, so the column was read as text"]
    if len(distinct) <= min(100, len(present) // 2):  # labels, not names or free text
        spellings: dict[str, str] = {}
        for cell in distinct:
            if (other := spellings.setdefault(fold(cell), cell)) != cell:
                return [f'{_cite(table, name, other)} and "{cell}" were counted as two values']
    return []


def _cite(table: Table, name: str, cell: str) -> str:
    line = table.lines[table.columns[name].index(cell)]
    return f'line {line}, column {name}: "{shorten(cell, 40)}"'
