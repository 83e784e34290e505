"""Work out the figures of `csv_stats`."""

import math
import operator
import re
import statistics
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from pentabus.agents.tools.builtin.numbers import int_if_whole, parse_number
from pentabus.agents.tools.builtin.tables.reading.safe_names import fold
from pentabus.agents.tools.builtin.tables.reading.table import Column, Table
from pentabus.agents.tools.builtin.tables.sql.session import (
    Session,
    in_session,
    kind_of,
    truncate_notes,
)
from pentabus.shared.errors import ToolError, suggest
from pentabus.shared.values import Json, dump

MAX_CELLS = 10_000_000
MAX_GROUPS = 1000
MAX_NOTES = 20

_COMPARISON = re.compile(r"\s*(>=|<=|!=|>|<|==?)?\s*(.*)", re.DOTALL)
_OPERATORS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class _Cells(NamedTuple):
    values: list[Any]  # numbers or text, and None where a cell is missing
    numeric: bool


@in_session
def summarise(session: Session, path: str, request: Json) -> dict[str, Json]:
    wanted = (one if isinstance(one, list) else [one] for one in request["where"].values())
    table = session.load(session.catalog.by_path[path], filters=map(str, chain(*wanted)))
    try:
        return _summarise(session, table, request)
    except ToolError as error:
        raise ToolError(f"{path}: {error}") from None


def _summarise(session: Session, table: Table, request: Json) -> dict[str, Json]:
    chosen = [_find_column(name, table) for name in request["columns"]]
    filters = [(_find_column(name, table), wanted) for name, wanted in request["where"].items()]
    keys = [_find_column(name, table) for name in filter(None, [request["group_by"]])]
    used = {c.title: c for c in (*(chosen or table.columns), *keys, *(c for c, _ in filters))}
    if doubtful := next((column for column in used.values() if column.is_ambiguous), None):
        raise ToolError(doubtful.notes[-1].partition(", or the column")[0])
    if len(used) * table.count > MAX_CELLS:
        raise ToolError(f"the limit is {MAX_CELLS:,} cells; name fewer columns, or use query")
    typed = {title: _fetch(session, table, column) for title, column in used.items()}
    rows: Sequence[int] = range(table.count)
    for column, wanted in filters:
        cells = typed[column.title]
        matches = _filter(column.title, cells, wanted if isinstance(wanted, list) else [wanted])
        rows = [row for row in rows if matches(cells.values[row])]

    key = keys[0].title if keys else None
    shown = {column.title: typed[column.title] for column in chosen or table.columns}
    result = _summary(shown, rows, sums=bool(chosen))
    # Each column's `missing` tells of the cells that were read as NULL.
    doubts = [n for c in used.values() for n in c.notes if not n.endswith("was read as NULL")]
    notes = truncate_notes(table.notes + doubts, MAX_NOTES)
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


def _find_column(name: str, table: Table) -> Column:
    if not (column := table.column(name.strip())):
        known = [column.title for column in table.columns]
        sheets = "".join(f"; {note}" for note in table.notes if note.startswith("this is the"))
        raise ToolError(f'there is no column "{name}"{suggest(name, known)}{sheets}')
    return column


def _fetch(session: Session, table: Table, column: Column) -> _Cells:
    numeric = kind_of(column) in ("integer", "number")
    value = f"{column.cell}::VARCHAR"
    if numeric:
        value = column.cell + "::DOUBLE" * (kind_of(column) == "number")
        value = f"CASE WHEN isfinite({column.cell}) THEN {value} END"
    [(values,)] = session.fetch(f"SELECT list({value} ORDER BY rowid) FROM {table.name}")
    if kind_of(column) == "number":
        values = [cell and int_if_whole(cell) for cell in values or ()]
    return _Cells(values or [], numeric)


def _filter(name: str, column: _Cells, conditions: list[Json]) -> Callable[[Any], bool]:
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


def _summary(columns: dict[str, _Cells], rows: Sequence[int], *, sums: bool) -> dict[str, Json]:
    figures = {name: _figures(column, rows, sums) for name, column in columns.items()}
    return {"rows": len(rows), "columns": figures}


def _figures(column: _Cells, rows: Sequence[int], sums: bool) -> dict[str, Json]:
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
