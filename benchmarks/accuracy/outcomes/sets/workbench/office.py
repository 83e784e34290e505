"""WorkBench's tables, and what its tools have in common. A fault is a message, not an error."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.accuracy.outcomes.case import Row, Toolkit
from pentabus import tool
from pentabus.agents.tools.toolbox.definition import Tool

MOST_FOUND = 5
_FILES = {
    "event": "calendar_events.csv",
    "email": "emails.csv",
    "task": "project_tasks.csv",
    "customer": "customer_relationship_manager_data.csv",
}
_EXACT = ("status", "list_name", "board")


class Office(Toolkit):
    """A table is named for one of its rows, and a row's id is in the column NAME_id."""

    def __init__(self, folder: Path) -> None:
        tables = {name: load(folder / file) for name, file in _FILES.items()}
        super().__init__([], tables | {"plot": []})
        self.folder = folder
        self._old = {(name, row[f"{name}_id"]) for name in tables for row in tables[name]}

    def compared(self, table: str, row: Row) -> Row:
        """New rows are compared without their ids, so the order of two creations is free."""
        is_new = (table, row.get(f"{table}_id")) not in self._old
        return {
            key: value if key in _EXACT else value.replace("\\n", "\n").lower()
            for key, value in row.items()
            if not (is_new and key == f"{table}_id")
        }

    def find(self, table: str, id: str) -> Row | None:
        return next((row for row in self.tables[table] if row[f"{table}_id"] == id), None)

    def get(self, table: str, id: str, field: str) -> Row | str:
        row = self.find(table, id)
        return _fault(table, row, field) or {field: (row or {})[field]}

    def add(self, table: str, **cells: str | None) -> str:
        rows, key = self.tables[table], f"{table}_id"
        # The id of a row that was deleted is not used again, or the new row would pass for it.
        used = [row[key] for row in rows] + [id for name, id in self._old if name == table]
        cells[key] = id = f"{max(map(int, used)) + 1:08}"
        rows.append({column: _cell(column, cells.get(column) or "") for column in rows[0]})
        return id

    def update(
        self, table: str, id: str, field: str, value: str, choices: Mapping[str, Sequence[str]]
    ) -> str:
        row = self.find(table, id)
        if fault := _fault(table, row, field) or unlisted({field: value}, choices):
            return fault
        (row or {})[field] = _cell(field, value)
        return f"The {table} was updated."

    def delete(self, table: str, id: str) -> str:
        if (row := self.find(table, id)) is None:
            return f"No {table} has that id."
        self.tables[table].remove(row)
        return f"The {table} was deleted."


def load(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def containing(rows: list[Row], **texts: str | None) -> list[Row]:
    """Copies of the rows in which each column holds its text, in any letter case."""
    return [
        dict(row)
        for row in rows
        if all((text or "").lower() in row[column].lower() for column, text in texts.items())
    ]


def within(value: str, low: str | None, high: str | None) -> bool:
    """Compare ISO dates or times. A missing bound holds for all, and a missing value for none."""
    return not (low or high) or bool(value and (low or value) <= value <= (high or value))


def unlisted(cells: Mapping[str, str], choices: Mapping[str, Sequence[str]]) -> str | None:
    for field, value in cells.items():
        if field in choices and _cell(field, value) not in choices[field]:
            return f"{field} must be one of: {', '.join(choices[field])}."
    return None


def directory(folder: Path) -> Tool:
    @tool(read_only=True)
    def find_email_address(name: str) -> list[str]:
        """Find colleagues' email addresses by a first name or a last name."""
        addresses = (folder / "email_addresses.csv").read_text("utf-8").split()
        return [address for address in addresses if name.lower() in address]

    return find_email_address


def _cell(column: str, value: str) -> str:
    return value.lower() if column.endswith(("_email", "recipient")) else value


def _fault(table: str, row: Row | None, field: str) -> str | None:
    if row is None:
        return f"No {table} has that id."
    return None if field in row else f"field must be one of: {', '.join(row)}."
