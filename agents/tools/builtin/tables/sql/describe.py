"""Describe a file's tables for the look: their columns, their types and their first rows."""

import re
from itertools import pairwise

from pentabus.agents.memory.text.words import spaced, words
from pentabus.agents.tools.builtin.tables.reading.layout import EmptyError
from pentabus.agents.tools.builtin.tables.reading.table import Column, Database, Table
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
_MOST_SHOWN = 3  # of a column's cells that the goal mentions
_MOST_CANDIDATES = 50
_MOST_TERMS = 100
_LONGEST = 80  # characters


@in_session
def preview(session: Session, path: str, request: Json) -> list[Json]:
    file = session.catalog.by_path[path]
    sheets = [s for s in file.sheets() if s.part and s.part.kind == "sheet"]
    limit = PART_ROWS if not sheets and file.real.stat().st_size > LARGEST_WHOLE else None
    previews: list[Json] = []
    errors: list[str] = []
    has_data = False
    for source in sheets or [file]:
        try:
            table = session.load(source, limit)
        except ToolError as error:
            if not sheets:
                raise
            errors += [] if isinstance(error, EmptyError) else [f"sheet {source.sheet} of {error}"]
            continue
        cells = ", ".join(column.cell for column in table.all_columns)
        is_first = len(sheets) < 2 or not (errors or has_data or table.is_cover)
        has_data |= not table.is_cover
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
        if found := _mentioned(session.db, path, table, column, goal):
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


def _mentioned(db: Database, path: str, table: Table, column: Column, goal: str) -> list[str]:
    """Return a text column's values that the goal has whole, or else by two words in a row."""
    titles = set(words(" ".join([path, *(other.title for other in table.columns)])))
    said = words(goal)
    unspaced = (word for word in said if len(word) == 2 and not word.isascii())
    terms = [*re.findall(r"\w{3,}", spaced(goal)), *unspaced]
    terms = [term for term in terms if not titles.issuperset(words(term))]
    if not terms:
        return []
    candidates = db.execute(
        f"""SELECT v FROM (SELECT DISTINCT {column.cell} AS v FROM {table.name})
        WHERE length(v) <= {_LONGEST} AND regexp_matches(v, $1)
        ORDER BY len(regexp_extract_all(v, $1)) DESC, length(v), v LIMIT {_MOST_CANDIDATES}""",
        ["(?i)" + "|".join(list(dict.fromkeys(terms))[:_MOST_TERMS])],
    ).fetchall()
    pairs = {pair for pair in pairwise(said) if not titles.issuperset(pair)}
    cells = {value: words(value) for (value,) in candidates}
    whole = [v for v, parts in cells.items() if set(parts) - titles and _has_run(said, parts)]
    partly = [v for v, parts in cells.items() if not pairs.isdisjoint(pairwise(parts))]
    return (whole or partly)[:_MOST_SHOWN]


def _has_run(said: list[str], parts: list[str]) -> bool:
    return any(said[at : at + len(parts)] == parts for at in range(len(said)))
