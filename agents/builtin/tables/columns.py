"""Decide what each column of a table holds: numbers or text, and which cells are missing."""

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
    """Reduce text to what a reader would call the same."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def read_columns(table: Table, decimal: Mark | None, *, ask: bool = True) -> dict[str, Column]:
    """Type the columns, and add to the table's notes whatever its reader should know.

    Numbers that could have either decimal mark are an error if we may `ask`, and otherwise text.
    """
    marks = (decimal,) if decimal else MARKS
    readings = {name: _readings(cells, marks) for name, cells in table.columns.items()}
    # A column that reads only one way tells how the file writes the ones that read both ways.
    proven = {next(iter(ways)) for ways in readings.values() if len(ways) == 1}
    columns = {}
    for name, cells in table.columns.items():
        ways = readings[name]
        if ways and (mark := _choose(ways, proven, table, name, ask)):
            numbers = ways[mark]
            columns[name] = Column([numbers.get(cell) for cell in cells], True, mark)
            for cell in dict.fromkeys(cells):
                if cell not in numbers and (found := NO_VALUE.fullmatch(cell)) and found["fault"]:
                    table.notes.append(f"{_place(table, name, cell)} was counted as missing")
        else:
            columns[name] = Column([None if cell in _MISSING else cell for cell in cells], False)
            table.notes += [] if ways else _doubts(table, name, marks)
    return columns


def _readings(cells: list[str], marks: tuple[Mark, ...]) -> dict[Mark, dict[str, float]]:
    """Return each cell's value, for each decimal mark under which the column is all numbers."""
    present = [cell for cell in dict.fromkeys(cells) if cell and not NO_VALUE.fullmatch(cell)]
    ways: dict[Mark, dict[str, float]] = {}
    for mark in marks if present and len(units_of(present)) < 2 else ():
        numbers = {}
        for cell in present:
            if (number := parse_number(cell, mark)) is None:
                break
            numbers[cell] = number
        else:
            ways[mark] = numbers
    return ways


def _choose(
    ways: dict[Mark, dict[str, float]], proven: set[Mark], table: Table, name: str, ask: bool
) -> Mark | None:
    first, *others = ways.values()
    if not others or first == others[0]:
        return next(iter(ways))
    cell = next(cell for cell in first if first[cell] != others[0][cell])
    # A sheet's or a record's own numbers have a point, however its text is written.
    if len(proven) == 1 and (table.separator or "," in cell):
        return next(iter(proven))
    if table.separator in (",", "") or (table.separator != ";" and "," not in cell):
        return "."
    doubt = f"{_place(table, name, cell)} could be {first[cell]} or {others[0][cell]}"
    if ask:
        raise ToolError(f'{doubt}; set decimal to "." or ","')
    table.notes.append(f"{doubt}, so the column was read as text")
    return None


def _doubts(table: Table, name: str, marks: tuple[Mark, ...]) -> list[str]:
    """Point out a text column that was probably meant to hold numbers, or fewer spellings."""
    present = [cell for cell in table.columns[name] if cell not in _MISSING]
    distinct = list(dict.fromkeys(present))
    sample = [cell for cell in distinct if not NO_VALUE.fullmatch(cell)]
    mark = max(marks, key=lambda m: sum(parse_number(c, m) is not None for c in sample[:200]))
    if sum(parse_number(cell, mark) is not None for cell in sample[:200]) * 2 > len(sample[:200]):
        odd = next((cell for cell in sample if parse_number(cell, mark) is None), None)
        why = f"{_place(table, name, odd)} is not a number" if odd else f"{name} mixes units"
        return [f"{why}, so the column was read as text"]
    if len(distinct) <= min(100, len(present) // 2):  # labels, not names or free text
        spellings: dict[str, str] = {}
        for cell in distinct:
            if (other := spellings.setdefault(fold(cell), cell)) != cell:
                return [f'{_place(table, name, other)} and "{cell}" were counted as two values']
    return []


def _place(table: Table, name: str, cell: str) -> str:
    line = table.lines[table.columns[name].index(cell)]
    return f'line {line}, column {name}: "{shorten(cell, 40)}"'
