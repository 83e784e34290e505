"""Find the header and the data among a file's rows. Notes tell of each row that is left out."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

from pentabus.agents.tools.builtin.numbers import is_number
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

MAX_COLUMNS = 2000
FIRST_ROWS = 100  # the header is among these
LAST_ROWS = 20  # and totals and remarks among these

TOTAL = r"(grand |sub-? ?)?tota(ls?|al|le)|(zwischen)?sum(me)?|gesamt|[合总總小] *[计計]|汇总|彙總"


class EmptyError(ToolError):
    """A file or a sheet holds nothing."""


@dataclass(slots=True)
class Row:
    line: int  # of the file, on which the row ends; 0 if that is not known
    cells: list[str]

    def __post_init__(self) -> None:
        while self.cells and not self.cells[-1]:
            self.cells.pop()

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def clean_text(text: str) -> str:
    if "\0" in text and re.search(r"[\x01-\x08]", text):
        raise ToolError("it is not a text file")
    return unicodedata.normalize("NFC", text).replace("\0", "").replace("\xa0", " ")


def find_data(rows: list[Row], notes: list[str]) -> tuple[int, int]:
    """Return the places of the header and of the first row of data, among the first rows."""
    if not rows:
        raise EmptyError("the file is empty")
    at = _find_header(rows)
    notes += [_left_out(row, "a title above the header") for row in rows[:at]]
    header = rows[at]
    if all(map(is_number, header.filled)) and not all(map(is_year, header.filled)):
        raise ToolError(
            f"line {header.line} holds only numbers; add a row of column names above it"
        )
    if len(rows) > at + 2 and _is_units(rows[at + 1], rows[at + 2]):
        notes.append(_left_out(rows[at + 1], "a row of units"))
        return at, at + 2
    return at, at + 1


def count_footers(rows: list[Row], width: int, notes: list[str]) -> int:
    """Say how many of the last rows of data are totals or remarks."""
    count = 0
    while count + 1 < len(rows) and _is_footer(row := rows[-1 - count], width):
        notes.append(_left_out(row, "a total or a remark below the data"))
        count += 1
    return count


def titles_of(cells: list[str]) -> list[str]:
    """Give each column a title of its own. To SQL, letter case makes no difference."""
    if len(cells) > MAX_COLUMNS:
        raise ToolError(f"the limit is {MAX_COLUMNS:,} columns")
    titles: dict[str, str] = {}
    for at, cell in enumerate(cells, 1):
        title = " ".join(cell.split()) or f"column_{at}"
        while title.lower() in titles:
            title += f"_{at}"
        titles[title.lower()] = title
    return list(titles.values())


def _left_out(row: Row, why: str) -> str:
    which = f"line {row.line}" if row.line else "a row"
    return f'{which} was left out as {why}: "{shorten(" ".join(row.filled), 60)}"'


def _find_header(rows: list[Row]) -> int:
    """Skip titles, comments and group names, which fill fewer cells than the table does."""
    sample = rows[:FIRST_ROWS]
    usual = max((n, size) for size, n in Counter(len(row.filled) for row in sample).items())[1]
    for at, row in enumerate(sample[:-1]):
        size, below = len(row.filled), sample[at + 1].filled
        if size >= usual or (size == usual - 1 and not row.cells[0]):  # an unnamed index column
            return at
        names_below = len(below) >= usual and not any(map(is_number, below))
        numbers_later = any(is_number(cell) for later in sample[at + 2 :] for cell in later.cells)
        if not (
            size * 2 <= usual or row.cells[0].startswith("#") or (names_below and numbers_later)
        ):
            return at
    return len(sample) - 1


def is_total(label: str) -> bool:
    return bool(re.fullmatch(f"(?i)({TOTAL})[:：]?", label))


def is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", cell))


def _is_units(row: Row, below: Row) -> bool:
    """A row of units has words above numbers, and nothing above text."""
    return all(
        not cell or cell[0] + cell[-1] in ("()", "[]") or is_number(under)
        for cell, under in zip(row.cells, [*below.cells, *[""] * len(row.cells)], strict=False)
    ) and not any(is_number(cell) or cell == "NA" for cell in row.cells)


def _is_footer(row: Row, width: int) -> bool:
    label, *rest = row.filled
    if is_total(label):
        return all(is_number(cell) or cell == label for cell in rest)  # a merged cell repeats
    remark = label.startswith(("#", "*")) or ": " in label
    return remark and not rest and width > 1
