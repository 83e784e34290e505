"""Resolve a table's name in SQL to a file and, in a workbook, to a sheet or a named table."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePath
from typing import NamedTuple

from pentabus.agents.tools.builtin.quoting import identifier
from pentabus.agents.tools.builtin.tables.reading.safe_names import safe_name, slug
from pentabus.agents.tools.builtin.tables.reading.workbook import Part, parts_of
from pentabus.agents.tools.builtin.tables.table_files import WORKBOOKS, TableFiles
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Stamp(NamedTuple):
    """It differs after any change of a file, even one that keeps its size and its date."""

    inode: int = 0
    size: int = 0
    modified: int = 0
    changed: int = 0

    def is_settled(self, now: int) -> bool:
        """A second change in the same tick of the file system's clock would leave no trace."""
        tick = 2 * 10**9 if self.changed % 10**9 == 0 else 10**7
        return now - self.changed > tick


def stamp_of(file: Path | int) -> Stamp:
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return Stamp()
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True, slots=True)
class Source:
    path: str
    real: Path
    part: Part | None = None  # of a workbook

    @property
    def sheet(self) -> str:
        return self.part.name if self.part else ""

    @property
    def label(self) -> str:
        return self.sheet + " (hidden)" * bool(self.part and self.part.kind == "hidden sheet")

    def parts(self) -> list["Source"]:
        """Return none unless the file's content is a workbook, whatever its name."""
        stamp = stamp_of(self.real)
        read = _parts if stamp.is_settled(time.time_ns()) else _parts.__wrapped__
        return [replace(self, part=part) for part in read(self.real, stamp)]

    def sheets(self) -> list["Source"]:
        """As `parts`, but a file that cannot be read has none."""
        with suppress(ToolError, OSError):
            return self.parts() if self.path.lower().endswith(WORKBOOKS) else []
        return []


@lru_cache(256)
def _parts(real: Path, stamp: Stamp) -> list[Part]:
    with real.open("rb") as file:
        return parts_of(file) if file.read(4) in _WORKBOOK_STARTS else []


class Catalog:
    def __init__(self, files: TableFiles) -> None:
        self._files = files
        self.by_path = {
            path: Source(path, Path(os.fsdecode(bytes.fromhex(place))))
            for path, place in files["places"].items()
        }
        self._given = {safe_name(name): self.by_path[path] for name, path in files["given"].items()}
        self._by_name: dict[str, list[Source]] = defaultdict(list)
        for path in files["found"]:
            for form in _names_for(path):
                self._by_name[form].append(self.by_path[path])
        # A stem or a whole path outranks the file name of a deeper file.
        for form, sources in self._by_name.items():
            own = [s for s in sources if form in (safe_name(s.path), _names_for(s.path)[0])]
            sources[:] = own or sources

    def name(self, source: Source) -> str:
        """Return the shortest name that leads to this source and no other."""
        file = replace(source, part=None)
        own = (form for form in _names_for(file.path) if self._by_name.get(form) == [file])
        name = next(own, None) or identifier(file.path)
        if source.part is None:
            return name
        with suppress(ToolError):
            if self.find([joined := safe_name(f"{name}_{source.sheet}")]) == source:
                return joined
        return f"{name}.{identifier(source.sheet)}"

    def find_all(self, parts: list[str]) -> list[Source]:
        """As `find`, but a pattern such as sales-*.csv gives each file that it matches."""
        name = ".".join(parts).removeprefix("./")
        if "*" in name and name not in self.by_path:
            found = (p for p in self._files["found"] if fnmatchcase(p, name.replace("**/", "*")))
            if paths := [p for p in found if "**" in name or p.count("/") == name.count("/")]:
                return [self.by_path[path] for path in paths]
        return [self.find(parts)]

    def find(self, parts: list[str]) -> Source:
        """Resolve a name, a path, or a workbook and its sheet. SQL has split it at the dots."""
        name = ".".join(parts)
        found = self._find_files(name) or self._find_sheets(parts)
        if not found and len(parts) > 1 and parts[0].lower() == "main":
            return self.find(parts[1:])
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(f"{self.name(s)} for {s.path}" for s in found[:10])
            raise ToolError(f'"{name}" could be {len(found)} tables; write {choices}')
        missing = f'there is no table "{shorten(name, 80)}"'
        raise ToolError(f"{self._files['refused'].get(name, missing)}; {self.listing()}")

    def listing(self) -> str:
        names = [*self._given]
        for path in self._files["found"][:31]:
            sheets = self.by_path[path].sheets()
            names += map(self.name, [self.by_path[path], *(sheets if sheets[1:] else ())])
        listed = ", ".join(names[:30]) + ", ..." * (len(names) > 30)
        return f"the tables are {listed}" if names else "the workspace has no tables"

    def _find_files(self, name: str) -> list[Source]:
        if given := self._given.get(safe_name(name)):
            return [given]
        if name in self.by_path:
            return [self.by_path[name]]
        if ("/" in name or "*" in name) and name in self._files["refused"]:
            return []
        found = self._by_name.get(safe_name(name), [])
        # Of a-b.csv and a_b.csv, the name "a-b" means the first.
        return [s for s in found if name != slug(name) and PurePath(s.path).stem == name] or found

    def _find_sheets(self, parts: list[str]) -> list[Source]:
        if len(parts) > 1:
            sheets = [s for file in self._find_files(".".join(parts[:-1])) for s in file.sheets()]
            exact = [s for s in sheets if s.sheet == parts[-1]]
            return exact or [s for s in sheets if safe_name(s.sheet) == safe_name(parts[-1])]
        books = [*self._given.items(), *((n, s) for n, ss in self._by_name.items() for s in ss)]
        sheets_of = {file: file.sheets() for file in {file for _, file in books}}
        matches = (
            sheet
            for form, file in books
            for sheet in sheets_of[file]
            if safe_name(parts[0]) in (safe_name(f"{form}_{sheet.sheet}"), safe_name(sheet.sheet))
        )
        return list(dict.fromkeys(matches))


def _names_for(path: str) -> list[str]:
    file = PurePath(path)
    forms = (file.stem, str(file.with_suffix("")), file.name, path)
    return list(dict.fromkeys(safe_name(form) for form in forms))
