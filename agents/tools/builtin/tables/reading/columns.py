"""Settle the type of each column that its file leaves open, and make the typed table.

Python judges a census of each column: its different cells or, in a long table, one cell for each
pattern of digits and signs. DuckDB then converts all the rows.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pentabus.agents.tools.builtin.numbers import MARKS, NO_VALUE, Mark, parse_number, units_of
from pentabus.agents.tools.builtin.quoting import sql_text
from pentabus.agents.tools.builtin.tables.reading.dates import as_dates, looks_like_date
from pentabus.agents.tools.builtin.tables.reading.layout import is_total
from pentabus.agents.tools.builtin.tables.reading.safe_names import column_names, fold
from pentabus.agents.tools.builtin.tables.reading.table import Column, Database, Raw, Stated, Table
from pentabus.agents.tools.builtin.tables.reading.totals import Total, find_totals
from pentabus.shared.values import shorten

_FIRST_ROWS = 1000
_MAX_SHAPES = 5000
_FULL_WIDTH, _ASCII = "０１２３４５６７８９．，（）－−＋", "0123456789.,()--+"
_CODE = re.compile(r"0\d+|\+\d{7,}")  # as a postcode or a telephone number
_NUMBER = re.compile(r"\w*INT(EGER)?$|(DOUBLE|FLOAT)$|DECIMAL.*\)$")
_LETTER_CODE = re.compile(r"[A-Z][A-Z\d]{1,4}")


class _Cell(NamedTuple):
    text: str
    rows: int  # how many have it, or its pattern
    first: int  # the first of those


@dataclass
class _Census:
    column: Column
    stated: Stated
    cells: list[_Cell]  # those that are text
    is_whole: bool  # if not, they are from the first rows, where most are words
    stored: int = 0  # how many cells the file stores as numbers

    @cached_property
    def present(self) -> list[_Cell]:
        return [cell for cell in self.cells if cell.text and not NO_VALUE.fullmatch(cell.text)]

    @cached_property
    def numbers(self) -> dict[Mark, dict[str, float]]:
        """The cells' values under each decimal mark, but for a mark that reads fewer of them."""
        texts = [cell.text for cell in self.present] if self.is_whole else []
        read = {m: {t: n for t in texts if (n := parse_number(t, m)) is not None} for m in MARKS}
        if read["."].keys() == read[","].keys():
            return read
        mark = max(MARKS, key=lambda m: sum(c.rows for c in self.present if c.text in read[m]))
        return {mark: read[mark]}

    @cached_property
    def odd(self) -> list[_Cell]:
        numbers = next(iter(self.numbers.values()))
        return [cell for cell in self.present if cell.text not in numbers]

    @property
    def is_mostly_numbers(self) -> bool:
        odd, all_ = (sum(cell.rows for cell in cells) for cells in (self.odd, self.present))
        return odd * 2 < all_ + self.stored

    @property
    def is_mostly_dates(self) -> bool:
        """A cell that is stated to be text, as the version 10.11.12, is no date without a year."""
        dates = [cell for cell in self.present if self.is_whole and looks_like_date(cell.text)]
        if self.stated != "nothing":
            dates = [cell for cell in dates if re.search(r"\d{4}", cell.text)]
        return sum(c.rows for c in dates) * 2 > sum(c.rows for c in self.present) + self.stored


def make_table(
    db: Database, raw: Raw, name: str, decimal: Mark | None, asked: frozenset[str]
) -> Table:
    """Turn the table `raw` into the table `name`. Of its totals, only the `asked` labels stay."""
    typing = _Typing(db, raw, decimal)
    if totals := [total for total in typing.totals() if total.label not in asked]:
        raw.notes.append(typing.left_out(totals))
        places = f"SELECT unnest('{[total.row for total in totals]}'::BIGINT[])"
        db.execute(
            f"CREATE OR REPLACE TABLE raw AS FROM raw WHERE rowid NOT IN ({places}) ORDER BY rowid"
        )
        raw.total -= len(totals)
        typing = _Typing(db, raw, decimal)  # a label may have stood among dates or numbers
    columns, count = typing.columns, typing.count
    raw.notes += [] if asked else typing.notes
    if values := typing.values:
        kept = {column.cell: column.cell for column in columns} | values
        select = ", ".join(f"{value} AS {cell}" for cell, value in kept.items())
        db.execute(f"CREATE TABLE {name} AS SELECT {select} FROM raw; DROP TABLE raw").fetchall()
    else:
        db.execute(f"ALTER TABLE raw RENAME TO {name}").fetchall()
    labels = {total.label for total in totals}
    table = Table(name, columns, max(count, raw.total), raw.notes, raw.total <= count, labels)
    types = {cell: kind for cell, kind, *_ in db.execute(f"DESCRIBE {name}").fetchall()}
    for column in table.all_columns:
        column.type = types[column.cell]
    if not table.is_whole:
        table.notes.append(f"types, values and missing are those of the first {count:,} rows")
    return table


class _Typing:
    """`values` has the SQL for each cell that must be converted, and `columns` have their notes."""

    def __init__(self, db: Database, raw: Raw, decimal: Mark | None) -> None:
        names = column_names(raw.titles)
        columns = [Column(t, names[at], f"c{at}") for at, t in enumerate(raw.titles)]
        for at, column in enumerate(columns):
            if note := raw.column_notes.get(at):
                column.notes.append(f"column {column.title}: {note}")
        self._db, self._raw, self.columns, self._decimal = db, raw, columns, decimal
        [(self.count,)] = db.execute("SELECT count(*) FROM raw").fetchall()
        self._is_short = self.count <= _FIRST_ROWS
        open_ = [(c, s) for c, s in zip(columns, raw.stated, strict=True) if s != "type"]
        first = ", ".join(["rowid", *(_text_in(column, stated) for column, stated in open_)])
        rows = db.execute(f"SELECT {first} FROM raw LIMIT {_FIRST_ROWS}").fetchall()
        self._censuses = [
            self._census(column, stated, [row[at] for row in rows])
            for at, (column, stated) in enumerate(open_, 1)
        ]
        self.values: dict[str, str] = {}
        self.notes: list[str] = []
        texts = [census for census in self._censuses if not self._as_numbers(census)]
        dated = [census for census in texts if census.is_mostly_dates]
        dates = as_dates(self._db, [(c.column, {cell.text for cell in c.cells}) for c in dated])
        texts = [census for census in texts if census.column.cell not in dates]
        for census in texts:
            self._note_spellings(census)
            if label := next((cell for cell in census.cells if is_total(cell.text)), None):
                where = self._cite(census.column, label)
                self.notes.append(f"{where} may total other rows; if so, leave it out of sums")
        self._as_text([census for census in texts if census.stated == "nothing"])
        self.values |= dates

    def totals(self) -> list[Total]:
        cells = {c.cell: c.as_number.replace("_0", c.cell) or c.cell for c in self.columns}
        values = list((cells | self.values).values())
        types = self._db.execute(f"DESCRIBE SELECT {', '.join(values)} FROM raw").fetchall()
        numbers = [v for v, (_, kind, *_) in zip(values, types, strict=True) if _NUMBER.match(kind)]
        texts = {c.column.cell: len(c.cells) < _FIRST_ROWS / 2 for c in self._censuses if c.odd}
        return find_totals(self._db, texts, numbers)

    def left_out(self, totals: list[Total]) -> str:
        labels = shorten(", ".join(dict.fromkeys(f'"{total.label}"' for total in totals)), 200)
        more = f" and {len(totals) - 1:,} more" * (len(totals) > 1)
        return (
            f"left out as totalling other rows: {self._place(totals[0].row)}{more}, "
            f"labelled {labels}; a filter that names a label has its rows back"
        )

    def _census(self, column: Column, stated: Stated, first: list[str | None]) -> _Census:
        c, db = column.cell, self._db
        places = {text: at for at, text in reversed(list(enumerate(first)))}
        cells = [_Cell(t, n, places[t]) for t, n in Counter(first).items() if t is not None]
        census = _Census(column, stated, cells, is_whole=True)
        if stated == "mixed":
            [(census.stored,)] = db.execute(f"SELECT count(*) FROM raw WHERE n{c[1:]}").fetchall()
        if self._is_short:
            return census
        words = [c for c in census.odd if not looks_like_date(c.text)]
        if len(words) > 2 and sum(cell.rows for cell in words) * 2 > _FIRST_ROWS:
            return _Census(column, stated, census.cells, False, census.stored)
        distinct = f"""SELECT {_text_in(column, stated)} AS v, count(*) AS n, min(rowid) AS first
            FROM raw WHERE v IS NOT NULL GROUP BY v"""
        shapes = db.execute(
            f"""SELECT arg_min(v, first), sum(n), min(first) FROM ({distinct})
            GROUP BY {_shape("v")} ORDER BY 3 LIMIT {_MAX_SHAPES}"""
        ).fetchall()
        cells = list(map(_Cell._make, shapes))
        return _Census(column, stated, cells, len(cells) < _MAX_SHAPES, census.stored)

    def _as_numbers(self, census: _Census) -> bool:
        """Convert a column of numbers, which may have a few words. If it is none, return False."""
        column, title = census.column, census.column.title
        if not (census.cells or census.stored):
            column.as_number = "CAST(_0 AS DOUBLE)"  # an empty column has no type of its own
        if not (census.is_whole and census.is_mostly_numbers):
            return False
        if any(_CODE.fullmatch(cell.text) for cell in census.present):
            return False
        if why := self._why_text(census):
            column.notes.append(f"{why}, so the column was read as text")
            return False
        if not (mark := self._mark(census)):
            return False
        if census.stated == "text":
            column.as_number = self._cast(census, "_0", mark)
            column.notes.append(
                f"column {title}: the file stores its numbers as text, and they sort as text; "
                "cast them to compare"
            )
            return False
        self.values[column.cell] = self._cast(census, column.cell, mark)
        for cell in census.cells:
            if (found := NO_VALUE.fullmatch(cell.text)) and found["fault"]:
                column.notes.append(f"{self._cite(column, cell)} was counted as missing")
        if census.odd:
            taken = {name for c in self.columns for name in (c.name, c.title.lower())}
            name = f"{column.name}_text"
            while name in taken:
                name += "_"
            column.written = Column(name, name, f"w{column.cell}")
            self.values[column.written.cell] = column.cell
            count = sum(cell.rows for cell in census.odd)
            which = f"the {count:,} such cells count" if count > 1 else "it counts"
            column.notes.append(
                f"{self._cite(column, census.odd[0])} is not a number, so {which} as missing; "
                f"in SQL, {name} has the cells as written"
            )
        return True

    def _why_text(self, census: _Census) -> str | None:
        """Say why a column that is mostly numbers must stay text, if it must."""
        column, numbers = census.column, list(next(iter(census.numbers.values())))
        if len(units_of(numbers)) > 1:
            return f"{column.title} mixes units"
        are_whole = all(map(str.isdigit, numbers)) and not self._stores_fractions(census)
        for cell in census.odd:
            if any(parse_number(cell.text, mark) is not None for mark in MARKS):
                return f"{self._cite(column, cell)} has another decimal mark than the other cells"
            if are_whole and re.fullmatch(r"\w[\w./-]*", cell.text) and re.search(r"\d", cell.text):
                return f"{self._cite(column, cell)} is not a number"  # a code such as 12b
        if census.stored:  # 1.10 was stored as text to tell it from 1.1
            c, n = column.cell, f"n{column.cell[1:]}"
            padded = rf"NOT {n} AND regexp_full_match({c}, '\d+\.\d+0')"
            if self._has(f"{padded} AND rtrim({c}, '0') IN (SELECT {c} FROM raw WHERE {n})"):
                return f"column {column.title}: a number is also there as text, with a last 0"
        return None

    def _stores_fractions(self, census: _Census) -> bool:
        c = census.column.cell
        is_fraction = rf"n{c[1:]} AND regexp_matches({c}, '[.eE]|\d{{19}}')"
        return bool(census.stored) and self._has(is_fraction)

    def _has(self, condition: str) -> bool:
        return bool(self._db.execute(f"SELECT 1 FROM raw WHERE {condition} LIMIT 1").fetchall())

    def _mark(self, census: _Census) -> Mark | None:
        """Choose the decimal mark. Other columns may hold lists or codes, so they prove little."""
        column, readings, separator = census.column, census.numbers, self._raw.separator
        if len(readings) == 1 or readings["."] == readings[","]:
            return next(iter(readings))
        if self._decimal:
            return self._decimal
        cell = next(
            c for c in census.present if len({r.get(c.text) for r in readings.values()}) > 1
        )
        sure, likely = self._marks_shown
        if len(sure) == 1:
            return next(iter(sure))
        if len(likely) == 1 and separator == ";":
            mark = next(iter(likely))
            value = readings[mark][cell.text]
            column.notes.append(
                f"{self._cite(column, cell)} was read as {value}, by the other columns' "
                "decimal mark; if that is wrong, set decimal"
            )
            return mark
        is_usual = separator in (",", "") or (separator != ";" and "," not in cell.text)
        if "," not in likely and (likely or is_usual):
            return "."
        column.is_ambiguous = True
        column.notes.append(
            f"{self._cite(column, cell)} could be {readings['.'][cell.text]} or "
            f'{readings[","][cell.text]}; set decimal to "." or ",", or the column is text'
        )
        return None

    @cached_property
    def _marks_shown(self) -> tuple[set[Mark], set[Mark]]:
        """The marks that a cell such as 1.234,5 proves, and those that 8,10 only suggests."""
        sure: set[Mark] = set()
        likely: set[Mark] = set()
        for census in self._censuses:
            if len(census.numbers) == 1 and census.is_mostly_numbers:
                [(mark, numbers)] = census.numbers.items()
                likely |= {mark for text in numbers if mark in text}
                sure |= {mark for text in numbers if "." in text and "," in text}
        types = self._db.execute("DESCRIBE raw").fetchall()
        if self._raw.separator and any(kind == "DOUBLE" for _, kind, *_ in types):
            likely.add(".")
        return sure, likely

    def _cast(self, census: _Census, c: str, mark: Mark) -> str:
        joined = "\n".join(numbers := census.numbers[mark])
        value = c if joined.isascii() else f"translate({c}, '{_FULL_WIDTH}', '{_ASCII}')"
        if re.search(rf"[^0-9{mark}\n-]|-$", joined, re.MULTILINE):
            value = _sign_and_digits(value, mark)
        value = f"replace({value}, ',', '.')" if mark == "," else value
        if others := [sql_text(cell.text) for cell in census.cells if cell.text not in numbers]:
            by_shape = not self._is_short and re.search(r"\d", "".join(others))
            listed = ", ".join(map(_shape, others) if by_shape else others)
            value = f"CASE WHEN {_shape(c) if by_shape else c} NOT IN ({listed}) THEN {value} END"
        if census.stored:
            value = f"CASE WHEN n{c[1:]} THEN {c} ELSE {value} END"
        largest = max(map(abs, numbers.values()), default=0)
        if (
            re.search(f"[{mark}eE．，]", joined)
            or largest >= 10**37
            or self._stores_fractions(census)
        ):
            return f"CAST({value} AS DOUBLE)"
        return f"CAST({value} AS {'BIGINT' if largest < 10**18 else 'HUGEINT'})"

    def _as_text(self, censuses: list[_Census]) -> None:
        """Find true and false, and tell NA as a missing value from NA as a code, such as EU."""
        with_na = []
        for census in censuses:
            c, texts = census.column.cell, {cell.text.lower() for cell in census.cells}
            if census.present and texts <= {"true", "false", "na"}:
                self.values[c] = f"TRY_CAST({c} AS BOOLEAN)"
            elif ("na" in texts or not self._is_short) and self._has(f"{c} = 'NA'"):
                with_na.append(census)
        words = [census.column.cell for census in with_na if not _are_codes(census)]
        for census in with_na:
            c = census.column.cell
            # Among codes it is missing only if each of its rows lacks a word as well.
            alone = " AND ".join([f"{c} = 'NA'", *(f"{w} IS DISTINCT FROM 'NA'" for w in words)])
            if not self._has(alone):
                self.values[c] = f"nullif({c}, 'NA')"
                census.column.notes.append(f'column {census.column.title}: "NA" was read as NULL')

    def _note_spellings(self, census: _Census) -> None:
        if len(census.cells) <= min(100, sum(cell.rows for cell in census.cells) // 2):  # labels
            spellings: dict[str, _Cell] = {}
            for cell in census.cells:
                if (other := spellings.setdefault(fold(cell.text), cell)) != cell:
                    both = f'{self._cite(census.column, other)} and "{shorten(cell.text, 40)}"'
                    census.column.notes.append(f"{both} were counted as two values")
                    return

    def _cite(self, column: Column, cell: _Cell) -> str:
        return f'{self._place(cell.first)}, column {column.title}: "{shorten(cell.text, 40)}"'

    def _place(self, row: int) -> str:
        if not self._raw.has_lines:
            return f"row {row + 1}"
        [(line,)] = self._db.execute(f"SELECT line FROM raw WHERE rowid = {row}").fetchall()
        return f"line {line}"


def _text_in(column: Column, stated: Stated) -> str:
    cell = column.cell
    return f"CASE WHEN NOT n{cell[1:]} THEN {cell} END" if stated == "mixed" else cell


def _are_codes(census: _Census) -> bool:
    codes = [cell for cell in census.present if _LETTER_CODE.fullmatch(cell.text)]
    return len(codes) * 2 > len(census.present)


def _shape(cell: str) -> str:
    """Cells of one shape are all numbers or all not. It marks a leading zero."""
    digits = rf"regexp_replace({cell}, '^(\D*)0', '\1o')"
    return rf"regexp_replace({digits}, '\d', '1', 'g')"


def _sign_and_digits(cell: str, mark: Mark) -> str:
    sign = rf"CASE WHEN regexp_matches({cell}, '^\D*[-(]|-\D*$') THEN '-' ELSE '' END"
    return rf"{sign} || trim(regexp_replace({cell}, '[^\deE+\-{mark}]', '', 'g'), '+-')"
