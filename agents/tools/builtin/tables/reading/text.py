"""Read CSV and other separated text. Python finds the header, and DuckDB reads a large file."""

import csv
import io
import re
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO

import duckdb

from pentabus.agents.tools.builtin.files.decoding import Encoding, as_text, encoding_of
from pentabus.agents.tools.builtin.files.separators import find_separator
from pentabus.agents.tools.builtin.tables.reading import layout
from pentabus.agents.tools.builtin.tables.reading.layout import Row, clean_text
from pentabus.agents.tools.builtin.tables.reading.table import (
    LONGEST_ROW,
    Database,
    Raw,
    read_csv,
    store,
)
from pentabus.shared.errors import ToolError

LARGE = 2**19  # bytes
_CHUNK = 2**20
# Plain spellings, which DuckDB casts while it reads: each type's pattern for the first rows, and a
# quick test for all rows. A cast alone would take 007 as 7, or 1.5 and 15e-1 as the integer 2.
_PLAIN = {
    "BIGINT": (
        r"0|-?[1-9]\d{0,17}",
        """CASE WHEN @ BETWEEN '1' AND ':' THEN NOT (contains(@, '.') OR contains(@, '-'))
        ELSE @ = '0' OR regexp_full_match(@, '-[1-9][0-9]*') END""",
    ),
    "DOUBLE": (
        r"-?(0|[1-9]\d{0,17})(\.\d+)?",
        "@ BETWEEN '1' AND ':' OR @ BETWEEN '0' AND '0/' OR @ BETWEEN '-0' AND '-:'",
    ),
    "DATE": (r"\d{4}-\d\d-\d\d", "strlen(@) = 10"),
    "TIMESTAMP": (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", "strlen(@) = 19"),
}
_MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "-")
_MARKUP = re.compile(r"\s*(<(\?xml|!doctype|html|head|meta|style|table)\b|MIME-Version:)", re.I)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}|-?\d+")  # these do not show the decimal mark


def read_text(
    db: Database, file: BinaryIO, copy: Path, encoding: str | None, limit: int | None
) -> Raw:
    is_large = file.seek(0, io.SEEK_END) > LARGE
    if is_large and not encoding:
        with suppress(ToolError):  # DuckDB checks UTF-8 as it reads, which saves a pass
            if raw := _Reader(db, file, copy, Encoding("utf-8"), limit).quickly():
                return raw
    reader = _Reader(db, file, copy, found := encoding_of(file, encoding), limit)
    is_untried = is_large and bool(encoding or found.note)
    return (is_untried and reader.quickly()) or reader.row_by_row()


class _Reader:
    def __init__(
        self, db: Database, file: BinaryIO, copy: Path, encoding: Encoding, limit: int | None
    ) -> None:
        self._db, self._file, self._copy, self._limit = db, file, copy, limit
        self._encoding = encoding.name
        with as_text(file, encoding.name) as text:
            start = text.read(2**16)
            cleaned = clean_text(start)
            is_utf8 = encoding.name == "utf-8"
            self._is_clean = is_utf8 and cleaned == start and text.newlines in ("\n", "\r\n")
        if _MARKUP.match(cleaned):
            raise ToolError("it is HTML or XML; open it in a spreadsheet and save it as .xlsx")
        declared = re.match(r'"?sep=(.)"?\n', cleaned, re.IGNORECASE)
        fence = re.match(r"\s*```.*\n", cleaned)  # as copied from a chat
        self._skipped = (declared or fence or [""])[0].count("\n")
        self._is_fenced = bool(fence)
        self._separator = declared[1] if declared else find_separator(cleaned)
        with as_text(file, encoding.name) as text:
            rows = list(islice(self._rows(text), layout.FIRST_ROWS))
        notes = [encoding.note] if encoding.note else []
        header, self._start = layout.find_data(rows, notes)
        self._header, self._first = rows[header], rows[self._start :]
        self._above = rows[self._start - 1].line
        titles = layout.titles_of(self._header.cells)
        self._cells = [f"c{at}" for at in range(len(titles))]
        self._raw = Raw(titles, ["nothing"] * len(titles), notes, self._separator)
        if limit:
            file.seek(0)
            lines = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(_CHUNK), b""))
            self._raw.total = lines - self._above

    def row_by_row(self) -> Raw:
        """Slower than DuckDB, but it takes ragged rows, and names the line of each fault."""
        with as_text(self._file, self._encoding) as text:
            data = islice(islice(self._rows(text), self._start, None), self._limit)
            rows = map(self._padded, self._without_footers(data))
            store(self._db, rows, dict.fromkeys(self._cells, "VARCHAR"), self._copy)
        self._raw.has_lines = True
        return self._raw

    def quickly(self) -> Raw | None:
        """Have DuckDB read the rows. Return None if it cannot."""
        self._copy_data()
        footers = self._cut_footers()
        plain = {cell: kind for at, cell in enumerate(self._cells) if (kind := self._plain(at))}
        for types, options in ((plain, ""), ({}, ", null_padding = true")):
            try:
                self._db.execute(self._create(types, options)).fetchall()
            except duckdb.OutOfMemoryException:
                raise
            except duckdb.Error:
                continue
            self._raw.stated = ["type" if cell in types else "nothing" for cell in self._cells]
            self._delete_blank_rows()
            self._raw.notes += footers
            return self._raw
        return None

    def _rows(self, text: TextIO) -> Iterator[Row]:
        lines: Iterator[str] = map(clean_text, islice(text, self._skipped, None))
        if self._is_fenced:
            lines = ("" if line.strip() == "```" else line for line in lines)
        csv.field_size_limit(LONGEST_ROW)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = self._skipped
        try:
            for cells in reader:
                line = self._skipped + reader.line_num
                if (row := Row(line, [cell.strip() for cell in cells])).cells:
                    yield row
        except csv.Error as error:
            problem = f"line {line + 1} is not valid CSV ({error}); check its quotes"
            raise ToolError(problem) from None

    def _without_footers(self, rows: Iterator[Row]) -> Iterator[Row]:
        held = deque(islice(rows, layout.LAST_ROWS))
        for row in rows:
            held.append(row)
            yield held.popleft()
        footers = layout.count_footers(list(held), len(self._cells), self._raw.notes)
        yield from islice(held, len(held) - footers)

    def _padded(self, row: Row) -> list[object]:
        if (spare := len(self._cells) - len(row.cells)) < 0:
            raise ToolError(
                f"line {row.line} has {len(row.cells)} cells, but the header on line "
                f"{self._header.line} names {len(self._cells)}; name every column, and quote a "
                f"cell that holds {self._separator!r}"
            )
        return [row.line, *row.cells, *[""] * spare]

    def _copy_data(self) -> None:
        """Put the rows below the header, as UTF-8, in the one folder that DuckDB may read."""
        if self._is_clean and not self._limit:
            self._file.seek(0)
            deque(islice(self._file, self._above), 0)
            with self._copy.open("wb") as binary:
                shutil.copyfileobj(self._file, binary, _CHUNK)
            return
        with (
            as_text(self._file, self._encoding) as text,
            self._copy.open("w", encoding="utf-8") as out,
        ):
            deque(islice(text, self._above), 0)
            chunks = iter(lambda: text.read(_CHUNK) + text.readline(), "")
            if self._limit:
                chunks = islice(text, self._limit)
            out.writelines(map(clean_text, chunks))

    def _plain(self, at: int) -> str | None:
        cells = [cell for row in self._first for cell in row.cells[at : at + 1]]
        cells = [cell for cell in cells if cell and cell not in _MISSING]
        for kind, (pattern, _) in _PLAIN.items():
            if cells and all(map(re.compile(pattern, re.ASCII).fullmatch, cells)):
                return None if kind == "DOUBLE" and all(map(_THOUSANDS.fullmatch, cells)) else kind
        return None

    def _create(self, types: dict[str, str], options: str) -> str:
        values = []
        for c in self._cells:
            value = f"CASE WHEN {c} < '!' OR suffix({c}, ' ') THEN nullif(trim({c}, ' \t\r\n'), '')"
            value += f" ELSE {c} END"
            if kind := types.get(c):
                is_plain = _PLAIN[kind][1].replace("@", c)
                other = f"CASE WHEN {c} NOT IN {_MISSING} THEN error('not plain') END"
                value = f"CASE WHEN {is_plain} THEN {c}::{kind} ELSE {other} END"
            values.append(f"{value} AS {c}")
        rows = read_csv(self._copy, dict.fromkeys(self._cells, "VARCHAR"), self._separator, options)
        return f"CREATE OR REPLACE TABLE raw AS SELECT {', '.join(values)} FROM {rows}"

    def _cut_footers(self) -> list[str]:
        """Cut totals and remarks off the end of the copy, and return the notes on them."""
        notes: list[str] = []
        rows: list[tuple[int, Row]] = []  # each with the place where it starts
        with self._copy.open("r+b") as file:
            end = file.seek(0, io.SEEK_END)
            file.seek(max(0, end - 2**16))
            for line in file.readlines()[:0:-1]:
                end -= len(line)
                if line.count(b'"') % 2 or len(rows) == layout.LAST_ROWS:  # a cell of several lines
                    break
                text = " ".join(line.decode(errors="replace").splitlines())
                cells = next(csv.reader([text], delimiter=self._separator))
                if (row := Row(0, [cell.strip() for cell in cells])).cells:
                    rows.insert(0, (end, row))
            last = [Row(0, []), *(row for _, row in rows)]
            if footers := layout.count_footers(last, len(self._cells), notes):
                file.truncate(rows[-footers][0])
        return notes

    def _delete_blank_rows(self) -> None:
        blank = " AND ".join(f"{cell} IS NULL" for cell in self._cells)
        if self._db.execute(f"FROM raw WHERE {blank} LIMIT 1").fetchall():
            self._db.execute(f"CREATE OR REPLACE TABLE raw AS FROM raw WHERE NOT ({blank})")
