"""Write the SQL that turns each column of text in the table `raw` into numbers, dates or booleans.

What is a number is decided by the code of `csv_stats`, from the first rows and one cell of every
other shape. DuckDB then converts all the rows.
"""

import re
from dataclasses import dataclass

import duckdb

from pentabus.agents.builtin.csv_reader import Table
from pentabus.agents.builtin.numbers import Mark, is_number, parse_number, units_of
from pentabus.agents.builtin.quoting import sql_text
from pentabus.agents.builtin.tables.columns import MARKS, NO_VALUE, Column, read_columns
from pentabus.agents.builtin.tables.sql.dates import as_dates

_FIRST_ROWS = 2000
_SHAPES = 1000
_WIDE, _NARROW = "０１２３４５６７８９．，（）－−＋", "0123456789.,()--+"


@dataclass(slots=True)
class Conversion:
    values: list[str]  # an expression for each column
    mostly_numbers: dict[str, Mark]  # by title, the columns that a few words keep as text


def convert(
    db: duckdb.DuckDBPyConnection,
    table: Table,
    typed: frozenset[int],
    unused: set[str],
) -> Conversion:
    """Leave the `typed` and `unused` columns as they are, and add to the table's notes."""
    values = {title: f"c{at}" for at, title in enumerate(table.columns)}
    untyped = {title: cell for at, (title, cell) in enumerate(values.items()) if at not in typed}
    if not untyped:
        return Conversion(list(values.values()), {})
    sample = _sample(db, table, untyped, unused)
    texts, mostly = {}, {}
    for title, column in read_columns(sample, None, ask=False).items():
        if title in unused:
            continue
        cell, cells = untyped[title], set(sample.columns[title]) - {""}
        present = {text for text in cells if not NO_VALUE.fullmatch(text)}
        if column.numeric:
            values[title] = _number(cell, column, present, cells - present)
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
    return Conversion(list((values | dates).values()), mostly)


def _mostly_numbers(cells: list[str], separator: str) -> Mark | None:
    """Return the decimal mark, if it is certain and the other cells are not codes."""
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
            f"(SELECT min(rowid) FROM raw GROUP BY {_shape(cell)} ORDER BY 1 LIMIT {_SHAPES})"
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


def _number(cell: str, column: Column, present: set[str], missing: set[str]) -> str:
    """Every cell is known to be a number or missing, so its digits and its sign are enough."""
    mark, joined = column.mark, "\n".join(present)
    if missing:
        cell = f"CASE WHEN {cell} NOT IN ({', '.join(map(sql_text, missing))}) THEN {cell} END"
    if not joined.isascii():
        cell = f"translate({cell}, '{_WIDE}', '{_NARROW}')"
    if re.search(rf"[^0-9{mark}\n-]|-$", joined, re.MULTILINE):
        cell = _bare(cell, mark)
    cell = f"replace({cell}, ',', '.')" if mark == "," else cell
    largest = max(abs(value) for value in column.values if value is not None)
    if re.search(f"[{mark}eE．，]", joined) or largest >= 10**38:
        return f"CAST({cell} AS DOUBLE)"
    return f"CAST({cell} AS {'BIGINT' if largest < 10**18 else 'HUGEINT'})"


def number_in(cell: str, mark: Mark) -> str:
    """Return the SQL for a text cell's number, or NULL if the cell holds anything else."""
    form = r"[-+($€£¥₹ ]*\d[\d.,’ ]*[-)$€£¥₹% ]*"
    value = f"TRY_CAST(replace({_bare(cell, mark)}, ',', '.') AS DOUBLE)"
    return f"CASE WHEN regexp_full_match({cell}, '{form}') THEN {value} END"


def _bare(cell: str, mark: Mark) -> str:
    sign = rf"CASE WHEN regexp_matches({cell}, '^\D*[-(]|-\D*$') THEN '-' ELSE '' END"
    return rf"{sign} || trim(regexp_replace({cell}, '[^\deE+\-{mark}]', '', 'g'), '+-')"
