"""Read a workbook by what it states: its cells' types, merged cells, hidden sheets and tables."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, TypeAlias

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pentabus.agents.tools.builtin.numbers import int_if_whole
from pentabus.agents.tools.builtin.tables.reading import layout
from pentabus.agents.tools.builtin.tables.reading.layout import Row, clean_text
from pentabus.agents.tools.builtin.tables.reading.table import Database, Raw, Stated, store
from pentabus.shared.errors import ToolError

MAX_CELLS = 20_000_000

Merge: TypeAlias = tuple[tuple[int, int], tuple[int, int]]  # the first and the last cell
_TYPES = {bool: "BOOLEAN", date: "DATE", time: "TIME"}


class Part(NamedTuple):
    name: str
    kind: Literal["sheet", "hidden sheet", "table"]


def parts_of(file: BinaryIO) -> list[Part]:
    with _opened(file) as book:
        sheets = (s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet)
        shown = SheetVisibleEnum.Visible
        parts = [Part(s.name, "sheet" if s.visible == shown else "hidden sheet") for s in sheets]
        taken = {part.name.lower() for part in parts}
        return parts + [Part(n, "table") for n in _table_names(book) if n.lower() not in taken]


def read_workbook(db: Database, file: BinaryIO, copy: Path, part: Part) -> Raw:
    notes: list[str] = []
    with _opened(file) as book:
        tables = [book.get_table_by_name(name) for name in _table_names(book)]
        if part.kind == "table":
            table = next(table for table in tables if table.name == part.name)
        else:
            sheet = book.get_sheet_by_name(part.name)
            if sheet.height * sheet.width > MAX_CELLS:
                raise ToolError(f"the limit is {MAX_CELLS:,} cells in a sheet")
            grid, (top, left) = sheet.to_python(), sheet.start or (0, 0)
            own = [table for table in tables if table.sheet == part.name]
            filled = sum(len(row) - row.count("") for row in grid) if own else 0
            if 2 * sum((table.height + 1) * table.width for table in own) <= filled:
                spans = sheet.merged_cell_ranges or ()
                merges = [((a - top, b - left), (c - top, d - left)) for (a, b), (c, d) in spans]
                return _read_grid(db, grid, copy, top, merges)
            table = max(own, key=lambda table: table.height * table.width)
            if filled > (table.height + 1) * table.width:
                others = "".join(f", nor {other.name}" for other in own if other is not table)
                notes.append(f"this is the table {table.name}, and not the cells around it{others}")
        first = (table.start or (0, 0))[0] + 1
        rows = {n: row for n, row in enumerate(table.to_python(), first) if _is_filled(row)}
        return _store(db, table.columns, rows, copy, notes)


def _read_grid(
    db: Database, grid: list[list[Any]], copy: Path, top: int, merges: Sequence[Merge]
) -> Raw:
    """Find the table among a sheet's cells. `top` counts the lines above the grid."""
    kept_once = _fill_down(grid, merges)
    rows = {line: row for line, row in enumerate(grid, top + 1) if _is_filled(row)}
    if not rows:
        raise layout.EmptyError("the sheet is empty")
    lines = list(rows)
    notes: list[str] = []
    first = [Row(line, list(map(_text, rows[line]))) for line in lines[: layout.FIRST_ROWS]]
    at, start = layout.find_data(first, notes)
    upper = lines[at] - top - 1
    lower = max((bottom for (row, _), (bottom, _) in merges if row == upper), default=upper)
    lower = min(lower, len(grid) - 1)  # the header's last row, if it is merged over several
    start = max(start, bisect_right(lines, top + 1 + lower))
    last = [Row(line, list(map(_text, rows[line]))) for line in lines[start:][-layout.LAST_ROWS :]]
    end = len(lines) - layout.count_footers(last, len(first[at].cells), notes)
    header = _with_groups(grid, upper, lower, merges)
    data = {line: rows[line] for line in lines[start:end]}
    while not header[-1] and all(row[len(header) - 1] == "" for row in data.values()):
        header.pop()
    raw = _store(db, header, data, copy, notes)
    once = "a number that is merged over several rows counts in the first of them alone"
    raw.column_notes = dict.fromkeys(kept_once, once)
    return raw


@contextmanager
def _opened(file: BinaryIO) -> Iterator[CalamineWorkbook]:
    try:
        try:
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file, load_tables=True)
        except CalamineError:  # only .xlsx has tables
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
        with book:
            yield book
    except CalamineError as error:
        raise ToolError(f"it cannot be read as a workbook ({error})") from None


def _table_names(book: CalamineWorkbook) -> list[str]:
    try:
        return book.table_names or []
    except CalamineError:
        return []


def _fill_down(grid: list[list[Any]], merges: Sequence[Merge]) -> set[int]:
    """Repeat a merged label in each of its rows. Return the columns that have merged amounts.

    An amount must not be added up twice. A number is a label if it is a year or starts its row.
    """
    amounts = set()
    for (top, left), (bottom, _) in merges:
        if top == bottom or not (0 <= top < len(grid) and 0 <= left < len(grid[0])):
            continue
        value = grid[top][left]
        if type(value) in (int, float) and left > 0 and not layout.is_year(_text(value)):
            amounts.add(left)
        else:
            for row in grid[top + 1 : bottom + 1]:
                row[left] = value
    return amounts


def _with_groups(
    grid: list[list[Any]], upper: int, lower: int, merges: Sequence[Merge]
) -> list[str]:
    """Return the header. Titles that repeat are told apart by the merged cell above each."""
    header = [_text(b) or _text(a) for a, b in zip(grid[upper], grid[lower], strict=True)]
    counts = Counter(header)
    for (top, left), (bottom, right) in merges:
        if bottom == lower - 1 and top >= 0 and left >= 0:
            for column in range(left, min(right + 1, len(header))):
                if counts[header[column]] > 1:
                    header[column] = f"{_text(grid[top][left])} {header[column]}"
    return header


def _store(
    db: Database, header: list[str], rows: dict[int, list[Any]], copy: Path, notes: list[str]
) -> Raw:
    raw = Raw(layout.titles_of(header), [], notes, has_lines=True)
    types: dict[str, str] = {}
    columns: list[list[Any]] = []
    for at in range(len(header)):
        cells = [row[at] for row in rows.values()]
        stated, types[f"c{at}"], values = _typed(cells)
        raw.stated.append(stated)
        columns.append(values)
        if stated == "mixed":
            types[f"n{at}"] = "BOOLEAN"
            columns.append([type(cell) in (int, float) for cell in cells])
    store(db, zip(rows, *columns, strict=True), types, copy)
    return raw


def _typed(cells: list[Any]) -> tuple[Stated, str, list[Any]]:
    """Return what a column states, its type, and its cells as DuckDB is to read them."""
    present = [cell for cell in cells if cell != ""]
    kinds = set(map(type, present))
    if kinds and kinds <= {int, float}:
        is_whole = all(cell % 1 == 0 and abs(cell) < 2**53 for cell in present)
        return "type", "BIGINT" if is_whole else "DOUBLE", cells
    if kinds == {timedelta}:
        return (
            "type",
            "INTERVAL",
            ["" if c == "" else f"{c.total_seconds():f} seconds" for c in cells],
        )
    if datetime in kinds and kinds <= {date, datetime}:
        has_times = any(type(cell) is datetime and cell.time() != time() for cell in present)
        return "type", "TIMESTAMP" if has_times else "DATE", cells
    if len(kinds) == 1 and (kind := _TYPES.get(next(iter(kinds)))):
        return "type", kind, cells
    return "mixed" if kinds & {int, float} else "text", "VARCHAR", list(map(_text, cells))


def _is_filled(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return clean_text(value).replace("\r\n", "\n").strip()
    return str(int_if_whole(value) if isinstance(value, float) else value)
