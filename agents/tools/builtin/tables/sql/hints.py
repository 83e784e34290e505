"""Help the author of a query to see a mistake: in an error, an empty result or a repeating join."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import duckdb

from pentabus.agents.tools.builtin.quoting import sql_text
from pentabus.agents.tools.builtin.tables.reading.table import Column, Table
from pentabus.agents.tools.builtin.tables.reading.table_names import Source
from pentabus.agents.tools.builtin.tables.sql.session import Session
from pentabus.agents.tools.builtin.tables.sql.statement import (
    Node,
    Statement,
    nodes,
    operands,
    text_of,
)
from pentabus.shared.values import shorten

_MOST_FILTERS = 20
_MOST_SEARCHED_COLUMNS = 30
_EQUALITIES = {"COMPARE_EQUAL", "COMPARE_IN", "COMPARE_NOTEQUAL", "COMPARE_NOT_IN"}
_LIKES = {"~~": "LIKE", "!~~": "LIKE", "~~*": "ILIKE", "!~~*": "ILIKE"}
_TOTALS = {"sum", "avg", "mean", "count", "count_star"}


@dataclass(slots=True)
class Used:
    """A table as one query uses it."""

    alias: str
    source: Source
    table: Table
    named: list[Column]
    uses_all: bool

    @property
    def doubts(self) -> list[str]:
        columns = self.table.columns if self.uses_all else self.named
        return [f"{self.source.path}: {note}" for column in columns for note in column.notes]


def owners(used: list[Used], parts: list[str]) -> list[tuple[Used, Column]]:
    """Return the tables that a column such as `total` or `o.total` may be taken from."""
    near = (u for u in used if len(parts) == 1 or u.alias.lower() == parts[-2].lower())
    return [(u, column) for u in near if (column := u.table.column(parts[-1]))]


def hints(session: Session, statement: Statement, used: list[Used], is_empty: bool) -> list[str]:
    found = []
    for parts, test, text in list(_filters(statement))[:_MOST_FILTERS]:
        columns = [(u.table, column) for u, column in owners(used, parts)]
        if columns and all(column.type == "VARCHAR" for _, column in columns):
            found.append(_no_match(session, columns, test, text, is_empty))
    selects = (node for node in statement.nodes if node.get("type") == "SELECT_NODE")
    found += [_repeats(session, select, used) for select in selects]
    casts = ((node.get("type_expr") or {}).get("type_name", "") for node in statement.nodes)
    if any(name.upper() in ("REAL", "FLOAT") for name in casts):
        found.append("REAL and FLOAT keep only seven digits; DOUBLE keeps fifteen")
    return [note for note in found if note]


def explain(session: Session, error: duckdb.Error, used: list[Used]) -> str:
    """Cut DuckDB's message to its cause, and say which columns and other sheets there are."""
    kind, _, message = str(error).partition(" Error: ")
    cause = (message or kind).partition("\n")[0].replace(str(session.scratch), "")
    cause = shorten(cause, 250).rstrip(".!")
    if kind == "Parser" and (line := re.search(r"\n(LINE .*)\n( *)\^", message)):
        return f"{cause}: {shorten(line[1][len(line[2]) :], 60)}".removesuffix(": ")
    if "GROUP BY" in cause or kind not in ("Binder", "Conversion"):
        return cause
    if "(STRUCT(" in cause:
        cause = "a table's name or a nested value stands where a column is needed"
    is_missing = re.search("is needed|not found|does not have a column|does not exist", cause)
    for one in {u.table.name: u for u in used}.values():
        names = [f"{c.name} {c.type}" for c in one.named]
        if names := [c.name for c in one.table.all_columns] if is_missing else names:
            cause += f"; {one.alias} has {', '.join(names[:60])}{', ...' * (len(names) > 60)}"
        if is_missing and len(sheets := one.source.sheets()) > 1:
            listed = ", ".join(f"{s.label} as {session.catalog.name(s)}" for s in sheets[:20])
            cause += f"; {one.source.path} has the sheets {listed}"
    return cause


def _filters(statement: Statement) -> Iterator[tuple[list[str], str, str]]:
    """Yield each comparison of a column with a text: the column, the kind of test, the text."""
    for node in statement.nodes:
        like = _LIKES.get(node.get("function_name", ""))
        if not like and str(node.get("type")) not in _EQUALITIES:
            continue
        subject, *others = sorted(operands(node), key=lambda side: text_of(side) is not None)
        test = like or "="
        while subject.get("function_name") in ("lower", "upper", "trim") and operands(subject):
            subject, test = operands(subject)[0], "ILIKE"
        parts = subject.get("column_names")
        if parts and parts[-1].lower() not in statement.aliases:
            yield from ((parts, test, text) for o in others if (text := text_of(o)) is not None)


def _no_match(
    session: Session, columns: list[tuple[Table, Column]], test: str, text: str, is_empty: bool
) -> str | None:
    """If no cell matches `text`, give its other spelling, its column, or the nearest values."""
    literal = sql_text(text)

    def find(table: Table, column: Column, how: str) -> str | None:
        cell = column.cell
        alike = f"lower({cell}) = lower(nfc_normalize({literal}))"
        condition = alike if (how, test) == ("ILIKE", "=") else f"{cell} {how} {literal}"
        rows = session.fetch(f"SELECT {cell} FROM {table.name} WHERE {condition} LIMIT 1")
        return rows[0][0] if rows else None

    if any(find(table, column, test) is not None for table, column in columns):
        return None
    table, column = columns[0]
    start = f"no {column.name} {'is' if test == '=' else 'is like'} '{shorten(text, 60)}'"
    if spelt := find(table, column, "ILIKE"):
        return f"{start}; letter case counts, and the file has '{shorten(spelt, 60)}'"
    if not is_empty:
        return None
    texts = [other for other in table.columns if other.type == "VARCHAR"][:_MOST_SEARCHED_COLUMNS]
    if other := next((other for other in texts if find(table, other, "ILIKE")), None):
        return f"{start}; it is in the column {other.name}"
    wanted = sql_text(text.lower().strip("%")[:100])
    nearest = session.fetch(
        f"""SELECT v FROM (SELECT DISTINCT {column.cell} AS v FROM {table.name} WHERE v IS NOT NULL)
        ORDER BY contains(lower(v), {wanted}) DESC,
            jaro_winkler_similarity(lower(v[:100]), {wanted}) DESC, v LIMIT 5"""
    )
    values = ", ".join(f"'{shorten(value, 60)}'" for (value,) in nearest)
    return f"{start}; {f'the nearest values are {values}' if values else 'the column is empty'}"


def _repeats(session: Session, select: Node, used: list[Used]) -> str | None:
    """Warn of a total over a join whose keys repeat on both sides, as it counts rows again."""
    join, functions = select["from_table"], nodes(select["select_list"])
    totals = (n for n in functions if n.get("function_name") in _TOTALS and not n.get("distinct"))
    if join.get("join_type") not in ("INNER", "LEFT") or not any(totals):
        return None
    aliases = [
        join[side]["alias"] or join[side].get("table_name", "") for side in ("left", "right")
    ]
    keys = [[alias, name] for name in join.get("using_columns") or () for alias in aliases]
    condition = join.get("condition") or {"type": "CONJUNCTION_AND"}
    for test in operands(condition) if condition["type"] == "CONJUNCTION_AND" else [condition]:
        if test["type"] != "COMPARE_EQUAL":
            return None
        keys += [side.get("column_names", [""]) for side in operands(test)]
    by_table: dict[str, list[Column]] = {}
    for parts in keys:
        if len(found := owners(used, parts)) != 1:
            return None
        by_table.setdefault(found[0][0].table.name, []).append(found[0][1])
    if len(by_table) != 2:  # a table joined to itself is meant to give pairs
        return None
    for name, columns in by_table.items():
        cells = [column.cell for column in columns]
        filled = " AND ".join(f"{cell} IS NOT NULL" for cell in cells)
        groups = f"FROM {name} WHERE {filled} GROUP BY {', '.join(cells)} HAVING count(*) > 1"
        if not session.fetch(f"SELECT 1 {groups} LIMIT 1"):
            return None
    return (
        f"both tables repeat {' and '.join(column.name for column in columns)}, so the join counts "
        "rows several times; total each table in a subquery, and join the totals"
    )
