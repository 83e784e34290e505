"""Describe a file's tables for the look: their columns, their types and their first rows."""

from pentabus.agents.tools.builtin.tables.reading.layout import EmptyError
from pentabus.agents.tools.builtin.tables.reading.table import Column, Table
from pentabus.agents.tools.builtin.tables.sql.mentioned import mentioned
from pentabus.agents.tools.builtin.tables.sql.session import (
    Session,
    in_session,
    kind_of,
    to_json,
    truncate_notes,
)
from pentabus.shared.errors import ToolError
from pentabus.shared.limits import MIB
from pentabus.shared.values import Json

LARGEST_WHOLE = 32 * MIB
PART_ROWS = 50_000  # of a larger file
MAX_NOTES = 10

_MOST_SEARCHED_COLUMNS = 30


@in_session
def preview(session: Session, path: str, request: Json) -> list[Json]:
    file = session.catalog.by_path[path]
    sheets = [s for s in file.sheets() if s.part and s.part.kind == "sheet"]
    limit = PART_ROWS if not sheets and file.real.stat().st_size > LARGEST_WHOLE else None
    previews: list[Json] = []
    errors: list[str] = []
    for source in sheets or [file]:
        try:
            table = session.load(source, limit)
        except ToolError as error:
            if not sheets:
                raise
            errors += [] if isinstance(error, EmptyError) else [f"sheet {source.sheet} of {error}"]
            continue
        cells = ", ".join(column.cell for column in table.all_columns)
        is_first = table.count and not errors and not any(p["count"] for p in previews)
        notes = table.notes + [note for column in table.columns for note in column.notes]
        previews.append(
            {
                "path": path,
                "table": session.catalog.name(file if is_first else source),
                "count": table.count,
                "columns": _describe_columns(session, path, table, request["goal"]),
                "rows": to_json(
                    session.fetch(f"SELECT {cells} FROM {table.name} LIMIT {request['rows']}")
                ),
                "notes": truncate_notes(notes, MAX_NOTES),
            }
        )
    if not previews:
        raise ToolError(errors[0] if errors else f"{path}: the workbook is empty")
    previews[0]["notes"] += errors[:MAX_NOTES]
    return previews


def _describe_columns(session: Session, path: str, table: Table, goal: str) -> list[Json]:
    columns = table.all_columns
    counts = ", ".join(f"count(*) - count({column.cell})" for column in columns)
    [missing] = session.fetch(f"SELECT {counts} FROM {table.name}")
    pairs = [(c, _describe_column(session, table, c, missing[at])) for at, c in enumerate(columns)]
    varied = [(c, shown) for c, shown in pairs if c.type == "VARCHAR" and "values" not in shown]
    for column, shown in varied[:_MOST_SEARCHED_COLUMNS]:
        if found := mentioned(session.db, path, table, column, goal):
            shown["mentioned"] = found
    return [shown for _, shown in pairs]


def _describe_column(
    session: Session, table: Table, column: Column, missing: int
) -> dict[str, Json]:
    kind, cell = kind_of(column), column.cell
    shown = {"name": column.name, "title": column.title, "type": kind, "missing": missing}
    if column.type == "VARCHAR":
        distinct = f"SELECT DISTINCT {cell} FROM {table.name} WHERE {cell} IS NOT NULL LIMIT 13"
        values = sorted(value for (value,) in session.fetch(distinct))
        if 0 < len(values) <= 12 and max(map(len, values)) <= 40:
            shown["values"] = values
    elif kind in ("date", "timestamp") and table.is_whole and missing < table.count:
        [ends] = session.fetch(f"SELECT min({cell}), max({cell}) FROM {table.name}")
        shown["range"] = to_json(ends)
    return shown
