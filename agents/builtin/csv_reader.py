"""Read a messy CSV file: detect its separator, its header and its rows of data.

Every row that is left out is reported in `notes`, so that no figure rests on a silent guess.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pentabus.agents.builtin.numbers import is_number
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

MAX_COLUMNS = 2000
MAX_CELLS = 5_000_000

_SAMPLE_ROWS = 100
_TOTAL = re.compile(r"((grand )?tota(ls?|al|le)|sum(me)?|gesamt|合计|总计):?", re.IGNORECASE)


@dataclass(slots=True)
class Row:
    line: int
    cells: list[str]  # without trailing empty cells

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(slots=True)
class Table:
    columns: dict[str, list[str]]
    lines: list[int]  # the line of the file on which each row ends
    separator: str  # empty where the cells did not come from CSV
    notes: list[str]
    above: int = 0  # how many lines come before the data


def find_separator(text: str) -> str:
    """Choose the separator that cuts the most rows into the same number of cells."""

    def fit(separator: str) -> tuple[float, int]:
        widths: Counter[int] = Counter()
        sample = io.StringIO(text[:200_000], newline="")
        with suppress(csv.Error):
            rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
            widths.update(len(row) for row in islice(rows, _SAMPLE_ROWS) if "".join(row).strip())
        share, width = max(((n / widths.total(), w) for w, n in widths.items()), default=(0, 0))
        return (share, width) if width > 1 else (0, separator == ",")

    return max("\t;,|", key=fit)


def clean_text(text: str) -> str:
    if "\0" in text and re.search(r"[\x01-\x08]", text):
        raise ToolError("it is not a text file")
    return unicodedata.normalize("NFC", text).replace("\0", "").replace("\xa0", " ")


def read_table(text: str) -> Table:
    text = re.sub(r"\A\s*```.*|\n```\s*\Z", "", clean_text(text))  # as copied from a chat
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        text = text[declared.end() - 1 :]
    separator = declared[1] if declared else find_separator(text)
    return build_table(_parse_rows(text, separator), separator)


def build_table(rows: list[Row], separator: str, max_cells: int = MAX_CELLS) -> Table:
    """Find the header and the data, leaving out titles, units and totals."""
    if not rows:
        raise ToolError("the file is empty")
    notes: list[str] = []

    def leave_out(row: Row, why: str) -> None:
        notes.append(
            f'line {row.line} was left out as {why}: "{shorten(" ".join(row.filled), 60)}"'
        )

    start = _find_header(rows)
    header, data = rows[start], rows[start + 1 :]
    for row in rows[:start]:
        leave_out(row, "a title above the header")
    if all(map(is_number, header.filled)) and not all(map(_is_year, header.filled)):
        raise ToolError(
            f"line {header.line} holds only numbers; add a row of column names above it"
        )
    width, above = len(header.cells), header.line
    if len(data) > 1 and _is_units(data[0], data[1]):
        above = data[0].line
        leave_out(data.pop(0), "a row of units")
    while len(data) > 1 and _is_footer(data[-1], width):
        leave_out(data.pop(), "a total or a remark below the data")
    if not separator:  # in a sheet, a cell beyond the header cannot be a misread quote
        width = max(len(row.cells) for row in (header, *data))
        header.cells += [""] * (width - len(header.cells))
    if wide := next((row for row in data if len(row.cells) > width), None):
        raise ToolError(
            f"line {wide.line} has {len(wide.cells)} cells, but the header on line {header.line} "
            f"names {width}; name every column, and quote a cell that holds {separator!r}"
        )
    if width > MAX_COLUMNS or width * len(data) > max_cells:
        raise _too_large(max_cells)
    columns: dict[str, list[str]] = {}
    for at, given in enumerate(header.cells):
        name = " ".join(given.split()) or f"column_{at + 1}"
        while name in columns:
            name += f"_{at + 1}"
        columns[name] = [row.cells[at] if at < len(row.cells) else "" for row in data]
    return Table(columns, [row.line for row in data], separator, notes, above)


def _parse_rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    count = line = 0
    try:
        for raw in reader:
            line = reader.line_num
            if not raw:
                continue
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(line, cells))
            if (count := count + len(cells)) > MAX_CELLS:
                raise _too_large(MAX_CELLS)
    except csv.Error as error:
        raise ToolError(f"line {line + 1} is not valid CSV ({error}); check its quotes") from None
    return rows


def _too_large(cells: int) -> ToolError:
    return ToolError(f"the limit is {MAX_COLUMNS:,} columns and {cells:,} cells")


def _find_header(rows: list[Row]) -> int:
    """Skip titles, comments and group names, which fill fewer cells than the table does."""
    sample = rows[:_SAMPLE_ROWS]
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


def _is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", cell))


def _is_units(row: Row, below: Row) -> bool:
    """A row of units has words above numbers, and nothing above text."""
    return all(
        not cell or cell[0] + cell[-1] in ("()", "[]") or is_number(under)
        for cell, under in zip(row.cells, [*below.cells, *[""] * len(row.cells)], strict=False)
    ) and not any(is_number(cell) or cell == "NA" for cell in row.cells)


def _is_footer(row: Row, width: int) -> bool:
    label, *rest = row.filled
    if _TOTAL.fullmatch(label):
        return all(is_number(cell) or cell == label for cell in rest)  # a merged cell repeats
    remark = label.startswith(("#", "*")) or ": " in label
    return remark and not rest and width > 1
