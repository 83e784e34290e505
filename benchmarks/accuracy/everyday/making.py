"""What the cases are made with: files as people save them, and checks of written files."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random
from typing import Any

from benchmarks.accuracy.case import Case, Row
from benchmarks.accuracy.words import Number, names
from pentabus import ToolError

Files = Mapping[str, bytes]


def day(random: Random, first: str, days: int) -> date:
    return date.fromisoformat(first) + timedelta(random.randrange(days))


def as_csv(rows: list[Row], *, title: str = "", european: bool = False) -> bytes:
    """A European file has semicolons and decimal commas."""

    def cell(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return f"{value:.2f}".replace(".", "," if european else ".")

    text = io.StringIO()
    writer = csv.writer(text, delimiter=";" if european else ",", lineterminator="\n")
    writer.writerows([[title], []] if title else [])
    writer.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])
    return text.getvalue().encode()


def as_workbook(rows: list[Row]) -> bytes:
    from openpyxl import Workbook

    book, data = Workbook(), io.BytesIO()
    for row in (list(rows[0]), *(list(row.values()) for row in rows)):
        book.worksheets[0].append(row)
    book.save(data)
    return data.getvalue()


def totals(
    rows: Iterable[Row], key: Callable[[Row], str], value: Callable[[Row], float] = lambda row: 1
) -> dict[str, float]:
    sums = defaultdict[str, float](float)
    for row in rows:
        sums[key(row)] += value(row)
    return sums


def how_much(kind: str, goal: str, files: Files, value: float, places: int = 2) -> Case:
    return Case(kind, goal, files, answer=Number(value, goal, places))


def which(kind: str, goal: str, files: Files, scores: Mapping[str, float], top: int = 1) -> Case:
    """The answer is the names with the highest scores."""
    ranked = sorted(scores, key=lambda name: -scores[name])
    if scores[ranked[top - 1]] == scores[ranked[top]]:
        raise ValueError(f"a tie makes this goal ambiguous: {goal}")
    return Case(kind, goal, files, answer=names(ranked[:top], ranked))


def one_of(rows: list[Row], column: str, value: str) -> Row:
    """Find the row that a tool is asked about."""
    for row in rows:
        if str(row[column]).lower() == value.lower():
            return row
    raise ToolError(f'there is no {column} "{value}"')


@dataclass(frozen=True)
class Lines:
    """A file has exactly these lines, whatever their endings."""

    text: str
    ordered: bool = True

    def __call__(self, text: str) -> bool:
        given, wanted = ([*map(str.rstrip, t.rstrip().splitlines())] for t in (text, self.text))
        return given == wanted if self.ordered else sorted(given) == sorted(wanted)


@dataclass(frozen=True)
class Table:
    """A CSV file has exactly this header, and these rows in any order. Numbers match to a cent."""

    header: list[str]
    rows: list[list[Any]]

    def __call__(self, text: str) -> bool:
        rows = [row for row in csv.reader(text.splitlines(), skipinitialspace=True) if row]
        return rows[:1] == [self.header] and _cells(rows[1:]) == _cells(self.rows)


@dataclass(frozen=True)
class Document:
    """A JSON file holds exactly this value."""

    value: Any

    def __call__(self, text: str) -> bool:
        with suppress(ValueError):
            return bool(json.loads(text) == self.value)
        return False


def _cells(rows: list[list[Any]]) -> list[list[str]]:
    def cell(value: Any) -> str:
        with suppress(ValueError):
            return f"{float(value):.2f}"
        return str(value)

    return sorted([cell(value) for value in row] for row in rows)
