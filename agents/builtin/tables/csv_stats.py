"""The `csv_stats` tool: figures for each column of a CSV file, filtered and grouped."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pentabus.agents.builtin.csv_reader import read_table
from pentabus.agents.builtin.files.workspace import Workspace
from pentabus.agents.builtin.numbers import Mark, int_if_whole, parse_number
from pentabus.agents.builtin.tables.columns import Column, fold, read_columns, truncate_notes
from pentabus.agents.toolbox import Context, tool
from pentabus.shared.errors import ToolError, suggest
from pentabus.shared.values import Json, dump

MAX_GROUPS = 1000
MAX_NOTES = 20

_COMPARISON = re.compile(r"\s*(>=|<=|!=|>|<|==?)?\s*(.*)", re.DOTALL)
_OPERATORS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_FIGURES = ("count", "missing", "min", "max", "mean", "median", "stdev", "distinct", "sum")
_COLUMNS = {
    "type": "object",
    "additionalProperties": {
        "type": "object",
        "properties": {name: {"type": ["number", "null"]} for name in _FIGURES},
        "required": ["count", "missing"],
    },
}
_RETURNS = {
    "type": "object",
    "properties": {
        "rows": {"type": "integer"},
        "columns": _COLUMNS,
        "groups": {"type": "object"},
        "notes": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["rows", "columns"],
}


@tool(read_only=True, returns=_RETURNS)
def csv_stats(
    path: str,
    columns: list[str] | None = None,
    group_by: str | None = None,
    where: dict[str, Json] | None = None,
    decimal: Mark | None = None,
    *,
    ctx: Context,
) -> dict[str, Json]:
    """Summarise a CSV file: its number of rows, and each column's min, max, mean, median and stdev.

    Args:
        where: Keeps the rows that match, as in {"city": "Oslo", "age": "> 30"}
    """
    text = Workspace(ctx).read(path)
    try:
        table = read_table(text)
        typed = read_columns(table, decimal)
        rows: Sequence[int] = range(len(table.lines))
        for name, wanted in (where or {}).items():
            column = typed[_find_column(name, typed)]
            matches = _filter(name, column, wanted if isinstance(wanted, list) else [wanted])
            rows = [row for row in rows if matches(column.values[row])]
        chosen = [_find_column(name, typed) for name in columns or ()]
        key = _find_column(group_by, typed) if group_by else None
    except ToolError as error:
        raise ToolError(f"{path}: {error}") from None

    shown = {name: typed[name] for name in chosen or typed}
    result = _summary(shown, rows, sums=bool(chosen))
    notes = truncate_notes(table.notes, MAX_NOTES)
    if key is not None:
        groups: dict[Any, list[int]] = {}
        for row in rows:
            groups.setdefault(typed[key].values[row], []).append(row)
        largest = sorted(groups, key=lambda value: -len(groups[value]))[:MAX_GROUPS]
        others = {name: column for name, column in shown.items() if name != key}
        result["groups"] = {
            "" if value is None else str(value): _summary(others, groups[value], sums=True)
            for value in sorted(largest, key=lambda value: (value is None, value))
        }
        if len(groups) > MAX_GROUPS:
            notes.append(f"cut: these are the {MAX_GROUPS:,} largest of {len(groups):,} groups")
    return {**result, "notes": notes} if notes else result


def _find_column(name: str, known: Iterable[str]) -> str:
    """Find a column, whatever its letter case and whether it has spaces or underscores."""
    if name in known:
        return name
    alike = [k for k in known if fold(k).replace("_", " ") == fold(name).strip().replace("_", " ")]
    if len(alike) != 1:
        raise ToolError(f'there is no column "{name}"{suggest(name, known)}')
    return alike[0]


def _filter(name: str, column: Column, conditions: list[Json]) -> Callable[[Any], bool]:
    """A cell must equal one of the plain values, if any are given, and pass every comparison."""
    equal: set[Any] = set()
    unequal: set[Any] = set()
    bounds: list[tuple[Callable[[Any, Any], bool], Any]] = []
    for condition in conditions:
        if isinstance(condition, dict | list):
            raise ToolError(f'where.{name} must be a value, text such as "> 5", or a list of those')
        text = "" if condition is None else condition if type(condition) is str else dump(condition)
        found = _COMPARISON.fullmatch(text)
        assert found
        sign, operand = found[1], found[2].strip()
        value: Any = (
            (parse_number(operand, ".") if column.numeric else fold(operand)) if operand else None
        )
        if value is None and (operand or sign in _OPERATORS):
            raise ToolError(f'where.{name}: "{operand}" is not a number')
        if sign not in _OPERATORS:
            (unequal if sign == "!=" else equal).add(value)
        elif column.numeric or all(
            re.match(r"\d{4}(-\d\d|$)", v) for v in (value, *column.values) if v
        ):
            bounds.append((_OPERATORS[sign], value))
        else:
            raise ToolError(f"where.{name}: {sign} needs numbers, or dates such as 2024-01-31")

    def matches(cell: Any) -> bool:
        cell = fold(cell) if isinstance(cell, str) else cell
        if cell in unequal or (cell not in equal and (equal or not conditions)):
            return False
        # A date is cut to the length of the bound, so "<= 2010" includes all of that year.
        return all(
            cell is not None and holds(cell if column.numeric else cell[: len(bound)], bound)
            for holds, bound in bounds
        )

    return matches


def _summary(columns: dict[str, Column], rows: Sequence[int], *, sums: bool) -> dict[str, Json]:
    figures = {name: _figures(column, rows, sums) for name, column in columns.items()}
    return {"rows": len(rows), "columns": figures}


def _figures(column: Column, rows: Sequence[int], sums: bool) -> dict[str, Json]:
    import statistics

    values = [value for row in rows if (value := column.values[row]) is not None]
    figures: dict[str, Json] = {"count": len(values), "missing": len(rows) - len(values)}
    if not column.numeric:
        return figures | {"distinct": len(set(values))}
    measures = {"min": min, "max": max, "mean": statistics.fmean, "median": statistics.median}
    for name, measure in measures.items():
        figures[name] = int_if_whole(measure(values)) if values else None  # type: ignore[operator]
    figures["stdev"] = int_if_whole(statistics.stdev(values)) if len(values) > 1 else None
    if sums:
        exact = all(type(value) is int for value in values)
        figures["sum"] = sum(values) if exact else int_if_whole(math.fsum(values))
    return figures
