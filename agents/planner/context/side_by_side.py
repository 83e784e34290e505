"""Offer a view that compares two tables with the same columns, such as this year's and last's.

Joining such tables on a label multiplies their rows. Each has to be totalled first, which a small
model does not manage to write.
"""

import re
from dataclasses import dataclass

from pentabus.agents.findings import Findings
from pentabus.agents.text.words import words
from pentabus.shared.values import Json

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NOT_A_TOTAL = re.compile(r"(?i)\b(average|mean|median|rate|ratio|price|score|percent\w*)\b")
_WITH = re.compile(r"(?i)\s*WITH\s+(?!RECURSIVE\b)")


@dataclass(slots=True)
class SideBySide:
    label: str  # the column to total by
    amount: str  # the column to total
    tables: tuple[str, str]  # the earlier one first

    @property
    def name(self) -> str:
        return f"{self.amount}_by_{self.label}"

    def describe(self) -> str:
        before, after = self._totals()
        return (
            f"CREATE VIEW {self.name} ( -- compares the two tables; one row for each {self.label}\n"
            f"  {self.label} TEXT,\n  {before} NUMBER,\n  {after} NUMBER,\n"
            f"  increase NUMBER, -- {after} - {before}\n"
            f"  decrease NUMBER, -- {before} - {after}\n);"
        )

    def defined_in(self, sql: str) -> str:
        """Put the view's definition before a query that reads it."""
        reads = re.search(rf"(?i)\b(FROM|JOIN)\s+[\"`]?{self.name}\b", sql)
        if not reads or re.search(rf"(?i)\b{self.name}\s+AS\s*\(", sql):
            return sql
        label, amount, (before, after) = self.label, self.amount, self._totals()
        first, second = self.tables
        view = (
            f"WITH {self.name} AS (SELECT {label}, SUM(a) AS {before}, SUM(b) AS {after}, "
            "SUM(b) - SUM(a) AS increase, SUM(a) - SUM(b) AS decrease "
            f"FROM (SELECT {label}, {amount} AS a, 0 AS b FROM {first} "
            f"UNION ALL SELECT {label}, 0, {amount} FROM {second}) GROUP BY {label})"
        )
        own = _WITH.match(sql)
        return f"{view}, {sql[own.end() :]}" if own else f"{view} {sql}"

    def _totals(self) -> list[str]:
        return [f"total_{table}" for table in self.tables]


def side_by_side(findings: Findings, goal: str) -> SideBySide | None:
    """Return the view if the goal names one label and one amount that two tables share."""
    tables = findings.tables
    if len(tables) != 2 or _NOT_A_TOTAL.search(goal) or _names(tables[0]) != _names(tables[1]):
        return None
    label = _meant(tables, ("text",), goal)
    amount = _meant(tables, ("integer", "number"), goal)
    first, second = (table["table"] for table in sorted(tables, key=_place_in_time))
    names = (label, amount, first, second)
    if not (label and amount and all(re.fullmatch(r"\w+", name or "") for name in names)):
        return None
    return SideBySide(label, amount, (first, second))


def _names(table: dict[str, Json]) -> set[str]:
    return {column["name"] for column in table["columns"]}


def _meant(tables: list[dict[str, Json]], types: tuple[str, ...], goal: str) -> str | None:
    """Return the one column of these types that the goal names, or the only one there is."""
    first, second = ({c["name"] for c in t["columns"] if c["type"] in types} for t in tables)
    asked, columns = set(words(goal)), sorted(first & second)
    named = [name for name in columns if asked.intersection(words(name))] or columns
    return named[0] if len(named) == 1 else None


def _place_in_time(table: dict[str, Json]) -> tuple[str, list[int]]:
    """Order tables by their dates, or else by the years, months or numbers in their names."""
    start = next((column["range"][0] for column in table["columns"] if "range" in column), "")
    parts = re.findall(r"\d+|[a-z]+", table["table"].lower())
    numbers = [int(part) for part in parts if part.isdigit()]
    numbers += [_MONTHS.index(part[:3]) for part in parts if part[:3] in _MONTHS]
    return start, sorted(numbers, key=lambda number: number < 1000)  # the year counts first
