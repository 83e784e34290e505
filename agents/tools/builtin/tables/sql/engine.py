"""Run a query, in a child process with limits on time and memory.

Each table that the SQL names becomes a view with the file's own titles, and the SQL runs on those
as written. Only if DuckDB refuses it are other spellings of the titles tried, and then
`translation.py`. The result's notes say so.
"""

import re
import shutil
from collections.abc import Iterator
from typing import Any

import duckdb

from pentabus.agents.tools.builtin.quoting import identifier, sql_text
from pentabus.agents.tools.builtin.tables.reading.table import Column, Table
from pentabus.agents.tools.builtin.tables.reading.table_names import Source
from pentabus.agents.tools.builtin.tables.sql.hints import Used, explain, hints
from pentabus.agents.tools.builtin.tables.sql.session import (
    Session,
    in_session,
    to_json,
    truncate_notes,
)
from pentabus.agents.tools.builtin.tables.sql.statement import Reference, Statement
from pentabus.shared.errors import ToolError
from pentabus.shared.values import Json, shorten

MAX_NOTES = 10

_MOST_TRANSLATIONS = 20
_OPENING = "ATTACH ':memory:' AS workspace; USE workspace"
_FENCE = re.compile(r"\A\s*```(?:\w*\n|sql )?|```[\s;]*\Z", re.IGNORECASE)


@in_session
def run(session: Session, sql: str, request: Json) -> dict[str, Json]:
    query, most = _Query(session, _FENCE.sub("", sql).strip()), request["rows"]
    columns, rows = query.run(most + 1)
    result = {"columns": columns, "rows": to_json(rows[:most])}
    is_empty = not rows or (len(rows) == 1 and not any(rows[0]))
    notes = [*hints(session, query.statement, query.used, is_empty), *query.notes()]
    if notes:
        result["notes"] = truncate_notes(notes, MAX_NOTES)
    if len(rows) > most:
        result["cut"] = f"the first {most:,} rows (setting limits.query_rows)"
    return result


class _Query:
    statement: Statement

    def __init__(self, session: Session, sql: str) -> None:
        self._session, self._sql = session, sql
        self._changes: list[str] = []
        self._tables: dict[Source, Table] = {}
        self._respells = False
        self._titles: dict[str, str] = {}  # by the other spellings that the views have
        self.used: list[Used] = []

    def run(self, most_rows: int) -> tuple[list[str], list[Any]]:
        syntax_error = None
        for _ in range(_MOST_TRANSLATIONS):
            try:
                return self._attempt(most_rows)
            except duckdb.OutOfMemoryException:
                raise
            except duckdb.Error as error:
                refusal = error
            if isinstance(refusal, duckdb.ParserException):
                refusal = syntax_error = syntax_error or refusal
            elif not self._respells and self._has_other_spellings():
                self._respells = True
                continue
            from pentabus.agents.tools.builtin.tables.sql.translation import translate

            if not (translated := translate(self._sql, str(refusal), self.used)):
                break
            self._sql, change = translated
            self._changes.append(change)
        message = explain(self._session, refusal, self.used)
        doubts = truncate_notes([note for used in self.used for note in used.doubts], 3)
        raise ToolError("; ".join([message, *doubts]))

    def notes(self) -> Iterator[str]:
        names = [f"{name} as {identifier(title)}" for name, title in self._titles.items()]
        if changes := ", ".join(dict.fromkeys([*names, *self._changes])):
            yield f"translated for DuckDB: {shorten(changes, 300)}"
        for used in self.used:
            yield from (f"{used.source.path}: {note}" for note in used.table.notes)
            yield from used.doubts

    def _attempt(self, most_rows: int) -> tuple[list[str], list[Any]]:
        db = self._session.db
        statement = self.statement = Statement(db, self._sql)
        sql, setup = self._prepare(statement)
        try:  # the views, and all else that the SQL makes, end with the attempt
            with db.cursor() as cursor:
                cursor.execute(";".join([_OPENING, *dict.fromkeys(setup)])).fetchall()
                names = [name for name, *_ in cursor.execute(sql).description or ()]
                rows = cursor.fetchmany(most_rows)
        finally:
            db.execute("DETACH DATABASE IF EXISTS workspace")
        titles = {n: title for n, title in self._titles.items() if n not in statement.aliases}
        return [titles.get(n.lower(), n).replace("count_star()", "count(*)") for n in names], rows

    def _prepare(self, statement: Statement) -> tuple[str, list[str]]:
        """Load the tables. Return the SQL to run, and the statements that give it its names."""
        session, sql, setup = self._session, statement.sql, list[str]()
        self.used, self._titles = [], {}
        own_readers = {table.reader for table in statement.tables if table.has_options}
        for table in statement.tables:
            if table.reader == "show":
                raise ToolError(f"SHOW is not allowed; {session.catalog.listing()}")
            sources = session.catalog.find_all(list(table.parts))
            if table.reader in own_readers:  # with options, DuckDB's own reader gets a copy
                folder = session.scratch / str(statement.tables.index(table))
                folder.mkdir(exist_ok=True)
                for at, source in enumerate(sources):
                    shutil.copyfile(source.real, folder / f"{at:06}")
                sql = sql.replace(sql_text(table.parts[0]), sql_text(f"{folder}/*"))
                continue
            selects = [self._select(statement, table, source) for source in sources]
            setup += _view(statement, table, " UNION ALL BY NAME ".join(selects))
        return sql, setup

    def _select(self, statement: Statement, reference: Reference, source: Source) -> str:
        if source not in self._tables:
            self._tables[source] = self._session.load(source, filters=statement.wanted)
        table = self._tables[source]
        spelt: dict[str, dict[str, Column]] = {}
        for name in statement.names:
            if column := table.column(name):
                spelt.setdefault(column.cell, {})[name.lower()] = column
        named = [column for column in table.all_columns if column.cell in spelt]
        self.used.append(Used(reference.alias, source, table, named, statement.uses_all))
        values = []
        for column in table.columns + [c for c in named if c not in table.columns]:
            names = [column.title]
            if self._respells and column.cell in spelt:
                others = [name for name in spelt[column.cell] if name != column.title.lower()]
                names = names * (len(others) < len(spelt[column.cell])) + others
                self._titles |= dict.fromkeys(others, column.title)
            values += [f"{column.cell} AS {identifier(name)}" for name in names]
        return f"SELECT {', '.join(values)} FROM memory.main.{table.name}"

    def _has_other_spellings(self) -> bool:
        found = ((n, used.table.column(n)) for used in self.used for n in self.statement.names)
        return any(column and name.lower() != column.title.lower() for name, column in found)


def _view(statement: Statement, table: Reference, select: str) -> Iterator[str]:
    *schema, name = map(identifier, table.parts[-2:])
    kind = "TABLE" if "rowid" in map(str.lower, statement.names) else "VIEW"  # a view has no rowid
    if schema:
        yield f"CREATE SCHEMA IF NOT EXISTS {schema[0]}"
    yield f"CREATE OR REPLACE {kind} {'.'.join([*schema, name])} AS {select}"
    if table.reader:
        quoted = """'"' || replace(path, '"', '""') || '"'"""
        yield f"CREATE TEMP MACRO {table.reader}(path) AS TABLE FROM query_table({quoted})"
