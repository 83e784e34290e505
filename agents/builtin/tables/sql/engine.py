"""Run a query or a preview on DuckDB. It runs in a child process with time and memory limits."""

import math
import os
import re
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from pentabus.agents.builtin.numbers import int_if_whole
from pentabus.agents.builtin.tables.columns import truncate_notes
from pentabus.agents.builtin.tables.sql.dialect import Translation
from pentabus.agents.builtin.tables.sql.idioms import MACROS
from pentabus.agents.builtin.tables.sql.joins import repeats_note
from pentabus.agents.builtin.tables.sql.loading import EmptyError, Loaded, load
from pentabus.agents.builtin.tables.sql.mentioned import mentioned
from pentabus.agents.builtin.tables.sql.safe_names import identifier
from pentabus.agents.builtin.tables.sql.syntax import Statement
from pentabus.agents.builtin.tables.sql.table_names import Catalog, Source
from pentabus.shared.errors import ToolError
from pentabus.shared.values import Json, shorten

MAX_NOTES = 10

_MOST_SEARCHED_COLUMNS = 30
_TYPES = {
    "integer": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?",
    "number": r"DOUBLE|FLOAT|DECIMAL\(.*\)",
    "date": "DATE",
    "timestamp": r"TIMESTAMP[\w ]*",
    "boolean": "BOOLEAN",
}


def run(sql: str, request: Json) -> dict[str, Json]:
    catalog, max_rows = Catalog(request["files"]), request["rows"]
    scratch = Path(request["scratch"])
    with _connect(request) as db:
        statement = Statement(db, sql)
        tables: dict[Source, Loaded] = {}

        def table(parts: list[str]) -> Loaded:
            if (source := catalog.find(parts)) not in tables:
                tables[source] = load(db, source, f"_{len(tables)}", scratch, statement.may_use)
            return tables[source]

        translation = Translation(statement, table)
        # The model's SQL has only been parsed so far. It runs with no file or network access.
        db.execute(f"{MACROS}; SET enable_external_access = false").fetchall()
        db.execute("SET lock_configuration = true").fetchall()
        try:
            relation = db.sql(translation.sql).limit(max_rows + 1)
            columns, rows = relation.columns, relation.fetchall()
        except duckdb.OutOfMemoryException:
            raise MemoryError from None
        except duckdb.Error as error:
            raise ToolError(translation.explain(error)) from None
        result = {"columns": translation.titles(columns), "rows": _json(rows[:max_rows])}
        notes: list[str] = []
        if not rows or (len(rows) == 1 and not any(rows[0])):
            notes += filter(None, (_no_match_note(db, *f) for f in translation.filters[:20]))
        notes += filter(None, (repeats_note(db, j, [*tables.values()]) for j in translation.totals))
        notes += [
            f"{t.source.path}: {note}" for t in tables.values() for note in translation.notes(t)
        ]
    if notes:
        result["notes"] = truncate_notes(list(dict.fromkeys(notes)), MAX_NOTES)
    if len(rows) > max_rows:
        result["cut"] = f"the first {max_rows:,} rows (setting limits.query_rows)"
    return result


def preview(path: str, request: Json) -> list[Json]:
    catalog = Catalog(request["files"])
    file = catalog.by_path[path]
    previews: list[Json] = []
    errors: list[str] = []
    with _connect(request) as db:
        for at, source in enumerate(file.sheets() or [file]):
            try:
                table = load(db, source, f"_{at}", Path(request["scratch"]))
            except EmptyError:
                continue
            except ToolError as error:
                errors.append(f"sheet {source.sheet} of {error}" if source.sheet else str(error))
                continue
            rows = db.execute(f"FROM {table.name} LIMIT {request['rows']}").fetchall()
            first = table.count and not errors and not any(p["count"] for p in previews)
            previews.append(
                {
                    "path": path,
                    "table": catalog.name(file if first else source),
                    "count": table.count,
                    "columns": _describe_columns(db, table, request["goal"]),
                    "rows": _json(rows),
                    "notes": truncate_notes(table.notes, MAX_NOTES),
                }
            )
    if not previews:
        raise ToolError(errors[0] if errors else f"{path}: the workbook is empty")
    previews[0]["notes"] += errors[:MAX_NOTES]
    return previews


def _connect(request: Json) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": f"{request['bytes'] // 2}B",  # the rest is for Python and the libraries
        "temp_directory": "",
        "threads": min(2, os.cpu_count() or 1),
    }
    db = duckdb.connect(config=config)
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false").fetchall()
    return db


def _describe_columns(db: duckdb.DuckDBPyConnection, table: Loaded, goal: str) -> list[Json]:
    columns = [_describe_column(db, table, name) for name in table.titles]
    varied = [c for c in columns if table.types[c["name"]] == "VARCHAR" and "values" not in c]
    for column in varied[:_MOST_SEARCHED_COLUMNS]:
        if found := mentioned(db, table, column["name"], goal):
            column["mentioned"] = found
    return columns


def _describe_column(db: duckdb.DuckDBPyConnection, table: Loaded, name: str) -> dict[str, Json]:
    kind = next((k for k, form in _TYPES.items() if re.fullmatch(form, table.types[name])), "text")
    cell = identifier(name)
    [(missing,)] = db.execute(f"SELECT count(*) - count({cell}) FROM {table.name}").fetchall()
    column = {"name": name, "title": table.titles[name], "type": kind, "missing": missing}
    if table.types[name] == "VARCHAR":
        distinct = f"SELECT DISTINCT {cell} FROM {table.name} WHERE {cell} IS NOT NULL LIMIT 13"
        values = sorted(value for (value,) in db.execute(distinct).fetchall())
        if 0 < len(values) <= 12 and max(map(len, values)) <= 40:
            column["values"] = values
    elif kind in ("date", "timestamp") and table.is_whole and missing < table.count:
        [ends] = db.execute(f"SELECT min({cell}), max({cell}) FROM {table.name}").fetchall()
        column["range"] = _json(ends)
    return column


def _no_match_note(
    db: duckdb.DuckDBPyConnection, table: Loaded, name: str, text: str, is_like: bool
) -> str | None:
    """If no cell of a column matches `text`, say which column does, or the nearest values."""

    def has_it(column: str) -> bool:
        cell = identifier(column)
        test = f"{cell} ILIKE $1" if is_like else f"lower({cell}) = lower(nfc_normalize($1))"
        return bool(db.execute(f"FROM {table.name} WHERE {test} LIMIT 1", [text]).fetchall())

    if has_it(name):
        return None
    cell = identifier(name)
    nearest = db.execute(
        f"""SELECT v FROM (SELECT DISTINCT {cell} AS v FROM {table.name} WHERE v IS NOT NULL)
        ORDER BY contains(lower(v), $1) DESC, jaro_winkler_similarity(lower(v[:100]), $1) DESC, v
        LIMIT 5""",
        [text.lower().strip("%")[:100]],
    ).fetchall()
    values = ", ".join(f"'{shorten(value, 60)}'" for (value,) in nearest)
    hint = f"the nearest values are {values}" if values else "the column is empty"
    others = [other for other, kind in table.types.items() if kind == "VARCHAR"]
    if other := next(filter(has_it, others[:_MOST_SEARCHED_COLUMNS]), None):
        hint = f"it is in the column {other}"
    return f"no {name} {'is like' if is_like else 'is'} '{shorten(text, 60)}'; {hint}"


def _json(value: Any) -> Json:
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, list | tuple):
        return [_json(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _json(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        # Twelve digits drop the noise of binary fractions, but a large sum keeps its cents.
        return int_if_whole(round(value, 2) if abs(value) >= 1e10 else float(f"{value:.12g}"))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value).removesuffix(", 0:00:00")
    return value.hex() if isinstance(value, bytes) else str(value)
