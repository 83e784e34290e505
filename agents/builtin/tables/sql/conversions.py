"""Write the SQL that turns a loaded file's text columns into numbers, dates or booleans.

Types are inferred as for `csv_stats`, from a sample: the first rows, and one later cell for each
other pattern of digits and signs. DuckDB then converts all the rows.
"""

import re

import duckdb

from pentabus.agents.builtin.csv_reader import Table
from pentabus.agents.builtin.numbers import Mark, is_number, parse_number, units_of
from pentabus.agents.builtin.quoting import sql_text
from pentabus.agents.builtin.tables.columns import MARKS, NO_VALUE, Column, read_columns
from pentabus.agents.builtin.tables.sql.dates import as_dates

_FIRST_ROWS = 2000
_MAX_SHAPES = 1000
_FULL_WIDTH, _ASCII = "０１２３４５６７８９．，（）－−＋", "0123456789.,()--+"


def convert(
    db: duckdb.DuckDBPyConnection, table: Table, typed: frozenset[int], unused: set[str]
) -> tuple[list[str], dict[str, Mark]]:
    """Return each column's SQL, and by title the decimal marks of mostly numeric text columns.

    The `typed` and `unused` columns stay as they are. Warnings are added to the table's notes.
    """
    values = {title: f"c{at}" for at, title in enumerate(table.columns)}
    untyped = {title: cell for at, (title, cell) in enumerate(values.items()) if at not in typed}
    if not untyped:
        return list(values.values()), {}
    sample = _sample(db, table, untyped, unused)
    texts, mostly = {}, {}
    for title, column in read_columns(sample, None, strict=False).items():
        if title in unused:
            continue
        cell, cells = untyped[title], set(sample.columns[title]) - {""}
        present = {text for text in cells if not NO_VALUE.fullmatch(text)}
        if column.numeric:
            values[title] = _cast_number(cell, column, present, cells - present)
        elif present and {text.lower() for text in cells} <= {"true", "false", "na"}:
            values[title] = f"TRY_CAST({cell} AS BOOLEAN)"
        else:
            values[title] = f"nullif({cell}, 'NA')"
            texts[title] = cell
            if mark := _mostly_numbers(list(present), table.separator):
                mostly[title] = mark
    dates = as_dates(db, sample, texts)
    for title in texts:
        if title not in dates and "NA" in sample.columns[title]:
            table.notes.append(f'column {title}: "NA" was read as NULL')
    return list((values | dates).values()), mostly


def _mostly_numbers(cells: list[str], separator: str) -> Mark | None:
    """If most cells are numbers and none is a code such as 007, return their decimal mark."""
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) * 2 <= len(cells) or len(units_of(numbers)) > 1:
        return None
    if any(re.fullmatch(r"0\d+", cell) for cell in cells):
        return None
    points, commas = ([parse_number(cell, mark) for cell in numbers] for mark in MARKS)
    if None not in points and (None in commas or points == commas or separator in (",", "")):
        return "."
    return "," if None in points and None not in commas else None


def _sample(
    db: duckdb.DuckDBPyConnection, table: Table, columns: dict[str, str], unused: set[str]
) -> Table:
    select = f"SELECT rowid, {', '.join(columns.values())} FROM raw WHERE"
    rows = db.execute(f"{select} rowid < {_FIRST_ROWS} ORDER BY rowid").fetchall()
    if len(rows) == _FIRST_ROWS:
        firsts = [
            f"(SELECT min(rowid) FROM raw GROUP BY {_shape(cell)} ORDER BY 1 LIMIT {_MAX_SHAPES})"
            for at, (title, cell) in enumerate(columns.items(), 1)
            if title not in unused and not any(_is_word(row[at]) for row in rows)
        ]
        if firsts:
            later = f"rowid >= {_FIRST_ROWS} AND rowid IN ({' UNION ALL '.join(firsts)})"
            rows += db.execute(f"{select} {later} ORDER BY rowid").fetchall()
    cells = {title: [row[at] or "" for row in rows] for at, title in enumerate(columns, 1)}
    lines = [table.lines[row[0]] if table.lines else table.above + row[0] + 1 for row in rows]
    return Table(cells, lines, table.separator, table.notes)


def _shape(cell: str) -> str:
    return rf"translate({cell}, '023456789', '111111111'), regexp_matches({cell}, '^\D*0')"


def _is_word(cell: str | None) -> bool:
    return bool(
        cell
        and cell.lower() not in ("true", "false")
        and not NO_VALUE.fullmatch(cell)
        and not is_number(cell)
    )


def _cast_number(cell: str, column: Column, present: set[str], missing: set[str]) -> str:
    """Return the SQL cast for a column of numbers. It need keep only the digits and the sign."""
    mark, joined = column.mark, "\n".join(present)
    if missing:
        cell = f"CASE WHEN {cell} NOT IN ({', '.join(map(sql_text, missing))}) THEN {cell} END"
    if not joined.isascii():
        cell = f"translate({cell}, '{_FULL_WIDTH}', '{_ASCII}')"
    if re.search(rf"[^0-9{mark}\n-]|-$", joined, re.MULTILINE):
        cell = _sign_and_digits(cell, mark)
    cell = f"replace({cell}, ',', '.')" if mark == "," else cell
    largest = max(abs(value) for value in column.values if value is not None)
    if re.search(f"[{mark}eE．，]", joined) or largest >= 10**38:
        return f"CAST({cell} AS DOUBLE)"
    return f"CAST({cell} AS {'BIGINT' if largest < 10**18 else 'HUGEINT'})"


def number_in(cell: str, mark: Mark) -> str:
    """Return the SQL for a text cell's number, or NULL if the cell holds anything else."""
    form = r"[-+($€£¥₹ ]*\d[\d.,’ ]*[-)$€£¥₹% ]*"
    value = f"TRY_CAST(replace({_sign_and_digits(cell, mark)}, ',', '.') AS DOUBLE)"
    return f"CASE WHEN regexp_full_match({cell}, '{form}') THEN {value} END"


def _sign_and_digits(cell: str, mark: Mark) -> str:
    sign = rf"CASE WHEN regexp_matches({cell}, '^\D*[-(]|-\D*$') THEN '-' ELSE '' END"
    return rf"{sign} || trim(regexp_replace({cell}, '[^\deE+\-{mark}]', '', 'g'), '+-')"
