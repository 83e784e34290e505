"""The one reader: load a file of any format as a typed table, and keep it while it is unchanged."""

import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import BinaryIO

import duckdb

from pentabus.agents.tools.builtin.numbers import Mark
from pentabus.agents.tools.builtin.tables.reading.columns import make_table
from pentabus.agents.tools.builtin.tables.reading.layout import EmptyError
from pentabus.agents.tools.builtin.tables.reading.table import Database, Raw, Table
from pentabus.agents.tools.builtin.tables.reading.table_names import Source, Stamp, stamp_of
from pentabus.agents.tools.builtin.tables.reading.text import read_text
from pentabus.agents.tools.builtin.tables.reading.typed_files import read_json, read_parquet
from pentabus.agents.tools.builtin.tables.reading.workbook import read_workbook
from pentabus.agents.tools.builtin.tables.table_files import JSON
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

MAX_KEPT = 64  # tables


@dataclass(frozen=True, slots=True)
class Options:
    encoding: str | None = None
    decimal: Mark | None = None
    limit: int | None = None  # read only this many rows, unless it is a workbook
    totals: frozenset[str] = frozenset()  # the labels of the rows of totals that stay


@dataclass(slots=True)
class Loader:
    """It checks no access: each call's worker lists the files that the call may read."""

    db: Database
    _kept: dict[tuple[Source, Stamp, Options], Table] = field(default_factory=dict)  # oldest first
    _passing: list[Table] = field(default_factory=list)  # for this call alone

    def load(self, source: Source, options: Options, scratch: Path) -> Table:
        """A workbook gives its first visible sheet that has data, unless `source` has a part."""
        with _errors(source, scratch):
            parts = source.parts()
            if source.part or not parts:
                return self._load(source, options, scratch)
            found: list[tuple[Source, Table]] = []
            for sheet in (p for p in parts if p.part and p.part.kind == "sheet"):
                try:
                    found.append((sheet, self._load(sheet, options, scratch)))
                except EmptyError:
                    continue
                if not found[-1][1].is_cover:
                    break
            if not found:
                raise EmptyError("the workbook is empty")
        sheet, table = max(found, key=lambda one: (not one[1].is_cover, one[1].count))
        others = [p.label for p in parts if p != sheet and p.part and p.part.kind != "table"]
        which = f"this is the sheet {sheet.label}; the others are {shorten(', '.join(others), 200)}"
        return replace(table, notes=[*table.notes, which]) if others else table

    def trim(self, most_bytes: int) -> None:
        """Drop the tables whose files have changed, then the least used until the rest fit."""
        stale = [key for key in self._kept if stamp_of(key[0].real) != key[1]]
        for table in [*self._passing, *map(self._kept.pop, stale)]:
            self._drop(table)
        self._passing.clear()
        self.db.execute("DROP TABLE IF EXISTS raw").fetchall()
        while self._kept and (len(self._kept) > MAX_KEPT or self._bytes() > most_bytes):
            self._drop(self._kept.pop(next(iter(self._kept))))

    @property
    def is_empty(self) -> bool:
        return not self._kept

    def _load(self, source: Source, options: Options, scratch: Path) -> Table:
        with source.real.open("rb") as file:
            stamp, now = stamp_of(file.fileno()), time.time_ns()
            key = replace(source, path=PurePath(source.path).suffix), stamp, options
            if not (table := self._kept.pop(key, None)):
                # A name that cannot be guessed, so no SQL reaches a table by way of it.
                name = f"t{uuid.uuid4().hex}"
                raw = self._read(source, file, scratch / name, options)
                (scratch / name).unlink(missing_ok=True)
                table = make_table(self.db, raw, name, options.decimal, options.totals)
        if stamp.is_settled(now):
            self._kept[key] = table
        else:
            self._passing.append(table)
        return table

    def _read(self, source: Source, file: BinaryIO, copy: Path, options: Options) -> Raw:
        """Go by the content first, since many systems export text under the name .xls."""
        if source.part:
            return read_workbook(self.db, file, copy, source.part)
        if os.pread(file.fileno(), 5, 0) == b"PAR1\x15" or source.path.lower().endswith(".parquet"):
            return read_parquet(self.db, file, copy, options.limit)
        read = read_json if source.path.lower().endswith(JSON) else read_text
        return read(self.db, file, copy, options.encoding, options.limit)

    def _drop(self, table: Table) -> None:
        self.db.execute(f"DROP TABLE {table.name}").fetchall()

    def _bytes(self) -> int:
        [(used,)] = self.db.execute(
            "SELECT sum(memory_usage_bytes) FROM duckdb_memory()"
        ).fetchall()
        return int(used)


@contextmanager
def _errors(source: Source, scratch: Path) -> Iterator[None]:
    """Name the file in each error, and not the copy of it."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        why = re.split(r"\n\s*(?:Possible|LINE|Try )", str(error).partition("Error: ")[2])[0]
        why = re.sub(rf"{re.escape(str(scratch))}/\w+", lambda _: source.path, why)
        raise ToolError(f"{source.path}: {shorten(' '.join(why.split()), 300)}") from None
    except OSError as error:
        raise ToolError(f"{source.path}: {error.strerror}") from None
    except ToolError as error:
        raise type(error)(f"{source.path}: {error}") from None
