"""Load a file into DuckDB as a table with typed columns and SQL-safe names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path, PurePath
from typing import Any

import duckdb
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from pentabus.agents.builtin.csv_reader import Row, Table, build_table, clean_text, read_table
from pentabus.agents.builtin.files.decoding import decode
from pentabus.agents.builtin.numbers import Mark, int_if_whole
from pentabus.agents.builtin.quoting import sql_text
from pentabus.agents.builtin.tables.sql.conversions import convert
from pentabus.agents.builtin.tables.sql.safe_names import column_names, identifier
from pentabus.agents.builtin.tables.sql.table_names import Source
from pentabus.agents.builtin.tables.table_files import JSON_LINES, WORKBOOKS
from pentabus.shared.errors import ToolError
from pentabus.shared.values import dump, shorten

_EDGE = 200_000  # of a longer CSV file, Python reads this many characters at each end
_PREVIEW_CHARACTERS = 2_000_000
_MANY_ROWS = 50_000
_MAX_SHEET_CELLS = 20_000_000


class EmptyError(ToolError):
    """A sheet holds nothing."""


@dataclass(slots=True)
class Loaded:
    name: str  # in the database
    source: Source
    titles: dict[str, str]  # each column's heading in the file, by its name in SQL
    types: dict[str, str]
    mostly_numbers: dict[str, Mark]  # the decimal marks of text columns that are mostly numbers
    count: int
    notes: list[str]
    is_whole: bool  # false in the preview of a large file


@dataclass(slots=True)
class _RawRows:
    """SQL that gives a file's rows, in columns named c0, c1 and so on."""

    select: str
    table: Table  # the titles and notes, and the lines where they are known
    typed: frozenset[int] = frozenset()  # the columns whose type the file states


def load(
    db: duckdb.DuckDBPyConnection,
    source: Source,
    name: str,
    scratch: Path,
    uses: Callable[[str, str], bool] | None = None,
) -> Loaded:
    """Create the table `name` from a file.

    `uses` tells by a column's name and title whether a query may need it. Without it this is a
    preview, and a large file gives only a part of its rows.
    """
    suffix, copy, skipped = PurePath(source.path).suffix.lower(), scratch / name, 0
    try:
        if suffix in WORKBOOKS:
            raw = _from_cells(db, _read_sheet(source))
        elif suffix == ".parquet":
            copy.symlink_to(source.real)  # DuckDB would take a * or [ in the path as a pattern
            raw = _from_records(db, f"read_parquet({sql_text(str(copy))})", typed=True)
        else:
            text = decode(source.real.read_bytes())
            if not uses and len(text) > 2 * _PREVIEW_CHARACTERS:
                text, skipped = _head_and_tail(text, _PREVIEW_CHARACTERS)
            raw = (_from_json if suffix in (*JSON_LINES, ".json") else _from_csv)(db, text, copy)
            del text
        table, limit = raw.table, "" if uses else f"LIMIT {_MANY_ROWS}"
        db.execute(f"CREATE OR REPLACE TABLE raw AS {raw.select} {limit}").fetchall()
        [(count,)] = db.execute("SELECT count(*) FROM raw").fetchall()
        is_whole = bool(uses) or not (skipped or count == _MANY_ROWS)
        if not is_whole:
            about = ", and count is the number of lines" * bool(skipped)
            table.notes.append(f"types, values and missing are those of {count:,} rows{about}")
            [(count,)] = db.execute(f"SELECT count(*) FROM ({raw.select})").fetchall()
        titles = dict(zip(column_names([*table.columns]), table.columns, strict=True))
        unused = {t for n, t in titles.items() if uses and count > _MANY_ROWS and not uses(n, t)}
        values, marks = convert(db, table, raw.typed, unused)
        columns = (f"{v} AS {identifier(n)}" for v, n in zip(values, titles, strict=True))
        db.execute(f"CREATE TABLE {name} AS SELECT {', '.join(columns)} FROM raw").fetchall()
        db.execute("DROP TABLE raw; DROP TABLE IF EXISTS cells").fetchall()
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except duckdb.Error as error:
        why = re.split(r"\n\s*(?:Possible|LINE|Try )", str(error).partition("Error: ")[2])[0]
        why = " ".join(why.replace(str(copy), source.path).split())
        raise ToolError(f"{source.path}: {shorten(why, 300)}") from None
    except OSError as error:
        raise ToolError(f"{source.path}: {error.strerror}") from None
    except ToolError as error:
        raise type(error)(f"{source.path}: {error}") from None
    types = {row[0]: row[1] for row in db.execute(f"DESCRIBE {name}").fetchall()}
    mostly = {n: mark for n, t in titles.items() if (mark := marks.get(t))}
    return Loaded(name, source, titles, types, mostly, count + skipped, table.notes, is_whole)


def _from_cells(db: duckdb.DuckDBPyConnection, table: Table) -> _RawRows:
    # One JSON parameter loads many times faster than a parameter for each cell.
    rows = dump(list(zip(*table.columns.values(), strict=True)))
    unpack = (
        """CREATE OR REPLACE TABLE cells AS SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS r"""
    )
    db.execute(unpack, [rows]).fetchall()
    columns = ", ".join(f"nullif(r[{at + 1}], '') AS c{at}" for at in range(len(table.columns)))
    return _RawRows(f"SELECT {columns} FROM cells", table)


def _from_csv(db: duckdb.DuckDBPyConnection, text: str, copy: Path) -> _RawRows:
    """Python reads the two ends of a large file, for titles and totals. DuckDB reads the data."""
    if len(text) < 4 * _EDGE:
        return _from_cells(db, read_table(text))
    text = clean_text(text)
    table = read_table(_head_and_tail(text, _EDGE)[0])
    end = len(text)
    for _ in range(text.count("\n") + 1 - table.lines[-1]):
        end = text.rfind("\n", 0, end)
    # Blank lines stand for those above the data, so DuckDB's errors give the file's own lines.
    with copy.open("w", encoding="utf-8") as out:
        out.write("\n" * table.above)
        out.write(text[:end].split("\n", table.above)[-1])
    table.lines = []
    names = [f"c{at}" for at in range(len(table.columns) + 1)]  # one more, for a surplus cell
    cells = ", ".join(f"nullif(trim({c}, ' \t\n'), '') AS {c}" for c in names)
    surplus = "error('a row has more cells than the header, from \"' || " + names[-1] + " || '\"')"
    select = f"""
        SELECT * EXCLUDE ({names[-1]}) FROM (SELECT {cells} FROM read_csv(
            {sql_text(str(copy))}, auto_detect = false, header = false, skip = {table.above},
            delim = {sql_text(table.separator)}, quote = '"', escape = '"', strict_mode = false,
            null_padding = true, parallel = false, columns = {dict.fromkeys(names, "VARCHAR")}))
        WHERE CASE WHEN {names[-1]} IS NOT NULL THEN {surplus}
            ELSE coalesce({", ".join(names)}) IS NOT NULL END"""
    return _RawRows(select, table)


def _head_and_tail(text: str, start: int) -> tuple[str, int]:
    """Keep `start` characters and the last rows. Blank the lines between, and count them."""
    head, tail = _row_end(text, start), _row_end(text, len(text) - _EDGE)
    between = text.count("\n", head, tail)
    return text[:head] + "\n" * between + text[tail:], between


def _row_end(text: str, near: int) -> int:
    """Find a line ending outside quotes. After a stray quote, as in 5", take the first one."""
    first = end = text.find("\n", near) + 1 or len(text)
    quotes = text.count('"', 0, end)
    while quotes % 2:
        following = text.find("\n", end, first + _EDGE // 2) + 1
        if not following:
            return first
        quotes, end = quotes + text.count('"', end, following), following
    return end


def _from_json(db: duckdb.DuckDBPyConnection, text: str, copy: Path) -> _RawRows:
    if not text.strip():
        raise ToolError("the file is empty")
    copy.write_text(text, "utf-8")
    # Formats that match nothing keep DuckDB from guessing at dates.
    options = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0, "
    options += "dateformat = 'none%Y', timestampformat = 'none%Y'"
    return _from_records(db, f"read_json({sql_text(str(copy))}, {options})", typed=False)


def _from_records(db: duckdb.DuckDBPyConnection, call: str, *, typed: bool) -> _RawRows:
    described = db.execute(f"DESCRIBE FROM {call}").fetchall()
    columns, kept = [], set()
    for at, (title, kind, *_) in enumerate(described):
        value = identifier(title)
        if typed or kind not in ("VARCHAR", "JSON", "UUID"):
            kept.add(at)
        else:
            value = f"{value} ->> '$'" if kind == "JSON" else f"{value}::VARCHAR"
            value = f"nullif(trim({value}), '')"
        columns.append(f"{value} AS c{at}")
    table = Table({title: [] for title, *_ in described}, [], "", [])
    return _RawRows(f"SELECT {', '.join(columns)} FROM {call}", table, frozenset(kept))


def _read_sheet(source: Source) -> Table:
    try:
        with source.real.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [source.sheet] if source.sheet else [s.sheet or "" for s in source.sheets()]
        headers = []
        for name in names:
            if rows := _sheet_rows(book.get_sheet_by_name(name)):
                table = build_table(rows, "", _MAX_SHEET_CELLS)
                if len(names) > 1:
                    others = shorten(", ".join(other for other in names if other != name), 200)
                    table.notes.append(f"this is the sheet {name}; the others are {others}")
                if table.lines:
                    return table
                headers.append(table)  # it may be a cover, with the data on a later sheet
    except CalamineError as error:
        raise ToolError(f"it cannot be read as a workbook ({error})") from None
    if not headers:
        raise EmptyError("the sheet is empty")
    return headers[0]


def _sheet_rows(sheet: CalamineSheet) -> list[Row]:
    rows = []
    for line, values in enumerate(sheet.to_python(), 1 + (sheet.start or (0, 0))[0]):
        cells = [_cell_text(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells))
    return rows


def _cell_text(value: Any) -> str:
    """Write a sheet's cell as a CSV file would hold it."""
    if isinstance(value, float):
        return str(int_if_whole(value))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return clean_text(value).strip() if isinstance(value, str) else str(value)
