"""What a reader gives, and the typed table that is made of it."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

import duckdb

from pentabus.agents.tools.builtin.quoting import sql_text
from pentabus.agents.tools.builtin.tables.reading.safe_names import name_key

Database: TypeAlias = duckdb.DuckDBPyConnection
# What the file says of a column's cells: nothing, as in CSV; that they are text; that some are
# text and some numbers; or that they all have one other type.
Stated: TypeAlias = Literal["nothing", "text", "mixed", "type"]

LONGEST_ROW = 2**21  # bytes


@dataclass(slots=True)
class Raw:
    """Describes the database's table `raw`, whose columns are c0, c1 and so on.

    Beside a mixed column c1, n1 is true for the cells that are numbers.
    """

    titles: list[str]
    stated: list[Stated]
    notes: list[str]
    separator: str = ""
    has_lines: bool = False  # the column `line` has each row's line in the file
    total: int = 0  # the file's rows, if only the first were read
    column_notes: dict[int, str] = field(default_factory=dict)


@dataclass(slots=True)
class Column:
    title: str  # as in the file
    name: str  # needs no quotes
    cell: str  # in the database
    type: str = ""
    notes: list[str] = field(default_factory=list)
    written: "Column | None" = None  # has the cells as text, if words among numbers became NULL
    as_number: str = ""  # SQL that reads `_0` as a number, if the file stores numbers as text
    is_ambiguous: bool = False  # it is text because its decimal mark is not known


@dataclass
class Table:
    name: str  # in the database
    columns: list[Column]
    count: int
    notes: list[str]
    is_whole: bool  # false in the preview of a large file
    totals: set[str]  # the labels of the rows that were left out as totals

    @cached_property
    def all_columns(self) -> list[Column]:
        return self.columns + [column.written for column in self.columns if column.written]

    @property
    def is_cover(self) -> bool:
        """As a sheet that has only a title, or a few lines of text."""
        return not self.count or ([c.type for c in self.columns] == ["VARCHAR"] and self.count < 5)

    def column(self, name: str) -> Column | None:
        """Find a column by its title, by its safe name or, failing those, by the same words."""
        if found := self._by_name.get(name.lower()):
            return found
        is_words = name.replace("_", "").replace(" ", "").isalnum()  # "Price (£)" is no other price
        alike = self._by_key.get(name_key(name), []) if is_words else []
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        columns = self.all_columns
        return {c.name: c for c in columns} | {c.title.lower(): c for c in columns}

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(name_key(column.title), []).append(column)
        return found


def read_csv(path: Path, types: dict[str, str], separator: str = ",", options: str = "") -> str:
    """Return the SQL that reads rows with no header, and guesses nothing."""
    return f"""read_csv({sql_text(str(path))}, auto_detect = false, header = false, quote = '"',
        escape = '"', delim = {sql_text(separator)}, columns = {types},
        max_line_size = {LONGEST_ROW}, buffer_size = {4 * LONGEST_ROW} {options})"""


def store(db: Database, rows: Iterable[Sequence[object]], types: dict[str, str], at: Path) -> None:
    """Make `raw` of rows that start with their line. A file is the fastest way into DuckDB."""
    with at.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows(rows)
    rows_in_file = read_csv(at, {"line": "INTEGER"} | types, options=", new_line = '\\r\\n'")
    db.execute(f"CREATE OR REPLACE TABLE raw AS FROM {rows_in_file}").fetchall()
