"""Resolve a table's name in SQL to a file and, in a workbook, a sheet."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from pentabus.agents.builtin.tables.sql.safe_names import identifier, safe_name, slug
from pentabus.agents.builtin.tables.table_files import WORKBOOKS, TableFiles
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten


@dataclass(frozen=True, slots=True)
class Source:
    path: str
    real: Path
    sheet: str | None = None  # with none, a workbook gives its first sheet that has data

    def sheets(self) -> list["Source"]:
        if PurePath(self.path).suffix.lower() not in WORKBOOKS:
            return []
        with suppress(CalamineError, OSError), self.real.open("rb") as file:
            sheets = CalamineWorkbook.from_filelike(file).sheets_metadata
            return [replace(self, sheet=s.name) for s in sheets if s.typ == SheetTypeEnum.WorkSheet]
        return []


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
        file = replace(source, sheet=None)
        own = (form for form in _names_for(file.path) if self._by_name.get(form) == [file])
        name = next(own, None) or identifier(file.path)
        if source.sheet is None:
            return name
        with suppress(ToolError):
            if self.find([joined := safe_name(f"{name}_{source.sheet}")]) == source:
                return joined
        return f"{name}.{identifier(source.sheet)}"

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
        names = [*self._given]
        for path in self._files["found"][:31]:
            names += map(self.name, [self.by_path[path], *self.by_path[path].sheets()[1:]])
        listed = ", ".join(names[:30]) + ", ..." * (len(names) > 30)
        known = f"the tables are {listed}" if names else "the workspace has no tables"
        missing = f'there is no table "{shorten(name, 80)}"'
        raise ToolError(f"{self._files['refused'].get(name, missing)}; {known}")

    def _find_files(self, name: str) -> list[Source]:
        if given := self._given.get(safe_name(name)):
            return [given]
        if name in self.by_path:
            return [self.by_path[name]]
        if "/" in name and name in self._files["refused"]:
            return []
        found = self._by_name.get(safe_name(name), [])
        # Of a-b.csv and a_b.csv, the name "a-b" means the first.
        return [s for s in found if name != slug(name) and PurePath(s.path).stem == name] or found

    def _find_sheets(self, parts: list[str]) -> list[Source]:
        if len(parts) > 1:
            sheets = [s for file in self._find_files(".".join(parts[:-1])) for s in file.sheets()]
            exact = [s for s in sheets if s.sheet == parts[-1]]
            return exact or [s for s in sheets if safe_name(s.sheet or "") == safe_name(parts[-1])]
        books = [*self._given.items(), *((n, s) for n, ss in self._by_name.items() for s in ss)]
        sheets_of = {file: file.sheets() for file in {file for _, file in books}}
        matches = (
            sheet
            for form, file in books
            for sheet in sheets_of[file]
            if safe_name(parts[0])
            in (safe_name(f"{form}_{sheet.sheet}"), safe_name(sheet.sheet or ""))
        )
        return list(dict.fromkeys(matches))


def _names_for(path: str) -> list[str]:
    file = PurePath(path)
    forms = (file.stem, str(file.with_suffix("")), file.name, path)
    return list(dict.fromkeys(safe_name(form) for form in forms))
