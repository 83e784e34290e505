"""Find the file, and the sheet, that a table's name stands for."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from pentabus.agents.builtin.tables.sql.safe_names import plain, safe
from pentabus.agents.builtin.tables.table_files import WORKBOOKS, Offer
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
    def __init__(self, offer: Offer) -> None:
        def source(path: str) -> Source:
            return Source(path, Path(os.fsdecode(bytes.fromhex(offer["places"][path]))))

        self._offer = offer
        self._paths = {path: source(path) for path in offer["places"]}
        self._given = {safe(name, "t"): source(path) for name, path in offer["given"].items()}
        self._forms: dict[str, list[Source]] = defaultdict(list)
        for path in offer["found"]:
            for form in _forms(path):
                self._forms[form].append(self._paths[path])
        # A stem or a whole path outranks the file name of a deeper file.
        for form, sources in self._forms.items():
            own = [s for s in sources if form in (safe(s.path, "t"), _forms(s.path)[0])]
            sources[:] = own or sources

    def name(self, source: Source) -> str:
        """Return the shortest name that leads to this source and no other."""
        file = replace(source, sheet=None)
        own = (form for form in _forms(file.path) if self._forms.get(form) == [file])
        name = next(own, None) or '"' + file.path.replace('"', '""') + '"'
        if source.sheet is None:
            return name
        with suppress(ToolError):
            if self.find([joined := safe(f"{name}_{source.sheet}", "t")]) == source:
                return joined
        return name + '."' + source.sheet.replace('"', '""') + '"'

    def at(self, path: str) -> Source:
        return self._paths[path]

    def find(self, parts: list[str]) -> Source:
        """Take a name, a path, or a workbook and its sheet, as SQL cuts them at the dots."""
        name = ".".join(parts)
        found = self._files(name) or self._sheets(parts)
        if not found and len(parts) > 1 and parts[0].lower() == "main":
            return self.find(parts[1:])
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(f"{self.name(s)} for {s.path}" for s in found[:10])
            raise ToolError(f'"{name}" could be {len(found)} tables; write {choices}')
        names = [*self._given]
        for path in self._offer["found"][:31]:
            names += map(self.name, [self._paths[path], *self._paths[path].sheets()[1:]])
        listed = ", ".join(names[:30]) + ", ..." * (len(names) > 30)
        known = f"the tables are {listed}" if names else "the workspace has no tables"
        missing = f'there is no table "{shorten(name, 80)}"'
        raise ToolError(f"{self._offer['refused'].get(name, missing)}; {known}")

    def _files(self, name: str) -> list[Source]:
        if given := self._given.get(safe(name, "t")):
            return [given]
        if name in self._paths:
            return [self._paths[name]]
        if "/" in name and name in self._offer["refused"]:
            return []
        found = self._forms.get(safe(name, "t"), [])
        # Of a-b.csv and a_b.csv, the name "a-b" means the first.
        return [s for s in found if name != plain(name) and PurePath(s.path).stem == name] or found

    def _sheets(self, parts: list[str]) -> list[Source]:
        if len(parts) > 1:
            sheets = [s for file in self._files(".".join(parts[:-1])) for s in file.sheets()]
            exact = [s for s in sheets if s.sheet == parts[-1]]
            return exact or [s for s in sheets if safe(s.sheet or "", "t") == safe(parts[-1], "t")]
        books = [*self._given.items(), *((form, s) for form, ss in self._forms.items() for s in ss)]
        sheets_of = {file: file.sheets() for file in {file for _, file in books}}
        matches = (
            sheet
            for form, file in books
            for sheet in sheets_of[file]
            if safe(parts[0], "t")
            in (safe(f"{form}_{sheet.sheet}", "t"), safe(sheet.sheet or "", "t"))
        )
        return list(dict.fromkeys(matches))


def _forms(path: str) -> list[str]:
    file = PurePath(path)
    forms = (file.stem, str(file.with_suffix("")), file.name, path)
    return list(dict.fromkeys(safe(form, "t") for form in forms))
