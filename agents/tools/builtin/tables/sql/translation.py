"""Translate SQL that DuckDB has refused, with sqlglot. Each step mends what one error names.

Models mix SQLite, MySQL and DuckDB in one query, so to translate all of it from one dialect would
change the parts that were right: in MySQL, `||` means OR.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import SqlglotError

from pentabus.agents.tools.builtin.numbers import parse_number
from pentabus.agents.tools.builtin.quoting import SQL_QUOTED, sql_text
from pentabus.agents.tools.builtin.tables.reading.safe_names import listed_by_duckdb, safe_name
from pentabus.agents.tools.builtin.tables.reading.table import Column
from pentabus.agents.tools.builtin.tables.sql.hints import Used, owners

# Names that need quotes: a path, SQL Server's [Order ID], and two keywords that are common titles.
_UNQUOTED = (
    (r"\b(FROM|JOIN)\s+((?=[\w.]*[-/]|\d\w*[._a-z])[\w./-]*\w)(?=[\s;,)]|\Z)", r'\2 "\3"'),
    (r"(?<![\w\])])\[([^\W\d][^\]\[,'\"]*)\]", r'"\2"'),
    (r"(?<!WITHIN )\b(order|group)\b(?!\s+BY\b)", r'"\2"'),
)
_AGGREGATES = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "TRIM")
_ON_TEXT = {"substr", "left", "right", "lower", "upper", "replace", "instr", "length", "strptime"}
_ON_DATES = re.compile(r"strftime|date_?diff|date_trunc|date_part|year|month(name)?|day(name)?")
_ON_NUMBERS = {"sum", "avg", "mean", "median", "abs", "round", "stddev", "variance"}
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg)


class _Lenient(DuckDB):
    """DuckDB's syntax, with functions left as they are written."""

    class Tokenizer(DuckDB.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]

    class Parser(DuckDB.Parser):  # type: ignore[misc,valid-type]
        FUNCTIONS: ClassVar[dict[str, object]] = {}
        FUNCTION_PARSERS: ClassVar = {n: DuckDB.Parser.FUNCTION_PARSERS[n] for n in _OWN_SYNTAX}


def translate(sql: str, error: str, used: list[Used]) -> tuple[str, str] | None:
    """Return SQL that may not have this error, and what was translated."""
    error = error.partition("\n")[0]
    with suppress(SqlglotError, RecursionError):
        if error.startswith("Parser"):
            translated = _mend_syntax(sql)
            return (translated, "the syntax") if translated != sql else None
        tree = _parse(sql)
        before = tree.sql(_Lenient)
        for pattern, mend, what in _MENDS:
            if found := re.search(pattern, error):
                mend(tree, (name := found[found.lastindex or 0]).lower(), used)
                if (after := tree.sql(_Lenient)) != before:
                    return after, what.format(name)
    return None


def _parse(sql: str) -> exp.Expr:
    """Return the last statement. Each must be a query."""
    trees = [t for t in sqlglot.parse(sql, read=_Lenient) if t and not isinstance(t, exp.Semicolon)]
    if not trees or not all(isinstance(tree, exp.Query | exp.Pivot) for tree in trees):
        raise SqlglotError
    return trees[-1]


def _fill(template: str, *parts: exp.Expr) -> exp.Expr:
    """Parse an expression in which _0, _1 and so on stand for `parts`."""

    def fill(node: exp.Expr) -> exp.Expr:
        if not (isinstance(node, exp.Column) and re.fullmatch(r"_\d+", node.name)):
            return node
        part = parts[int(node.name[1:])].copy()
        return exp.paren(part) if isinstance(part, exp.Binary) else part

    return sqlglot.parse_one(template, read=_Lenient).transform(fill)


def _calls(tree: exp.Expr, name: str) -> list[exp.Anonymous]:
    """Return a function's calls, the inner ones first."""
    return [call for call in tree.find_all(exp.Anonymous) if call.name.lower() == name][::-1]


def _column(node: exp.Column, used: list[Used]) -> Column | None:
    found = owners(used, [part.name for part in node.parts])
    return found[0][1] if found else None


def _mend_syntax(sql: str) -> str:
    for pattern, fixed in _UNQUOTED:
        sql = re.sub(
            f"({SQL_QUOTED})|{pattern}",
            lambda found, fixed=fixed: found[1] or found.expand(fixed),  # type: ignore[misc]
            sql,
            flags=re.IGNORECASE,
        )
    for dialect in ("mysql", "tsql"):
        try:
            tree = _parse(sql)
        except SqlglotError:
            with suppress(SqlglotError):
                sql = ";".join(sqlglot.transpile(sql, read=dialect, write="duckdb"))
        else:
            _function(tree, "date", [])
            return tree.sql(_Lenient)
    return _parse(sql).sql(_Lenient)


def _function(tree: exp.Expr, name: str, used: list[Used]) -> None:
    """Translate a function of SQLite or MySQL. sqlglot lacks SQLite's functions on dates."""
    for call in _calls(tree, name):
        given = call.expressions
        if given and name in ("date", "datetime", "julianday"):
            moment = given[0]
            for step in given[1:]:
                unit = step.name.lower().partition("start of ")[2]
                start = f"date_trunc({sql_text(unit)}, _0::TIMESTAMP)"
                later = "(_0::TIMESTAMP + ltrim(_1, '+')::INTERVAL)"
                moment = _fill(start if unit else later, moment, step)
            days = "(epoch(_0::TIMESTAMP) / 86400 + 2440587.5)"
            call.replace(
                _fill({"date": "_0::DATE", "datetime": "_0::TIMESTAMP"}.get(name, days), moment)
            )
            continue
        is_plain = [isinstance(g, exp.Literal | exp.Interval | exp.Column) for g in given]
        shown = (g.sql("mysql") if is_plain[at] else f"_{at}" for at, g in enumerate(given))
        text = f"{name}({', '.join(shown)})"
        dialects = ["mysql", "sqlite", "tsql"]
        if (name, len(given)) == ("datediff", 3):  # DuckDB's own has its unit in quotes
            dialects = [] if given[0].is_string else ["tsql"]
        for dialect in dialects:
            with suppress(SqlglotError):
                known = sqlglot.parse_one(text, read=dialect)
                if not isinstance(known, exp.Anonymous):
                    translated = _fill(known.sql("duckdb"), *given)
                    call.replace(
                        exp.paren(translated) if isinstance(translated, exp.Binary) else translated
                    )
                    break


def _now(tree: exp.Expr, _: str, used: list[Used]) -> None:
    for text in list(tree.find_all(exp.Literal)):
        if text.is_string and text.name.lower() == "now" and isinstance(text.parent, exp.Func):
            text.replace(_fill("now()::TIMESTAMP"))


def _quoted_text(tree: exp.Expr, name: str, used: list[Used]) -> None:
    """As in SQLite and MySQL, "word" is text where a value belongs, unless it is a column."""
    for column in list(tree.find_all(exp.Column)):
        if column.name.lower() == name and column.this.args.get("quoted") and not column.table:
            is_compared = isinstance(column.parent, exp.Predicate) and column.arg_key != "this"
            is_value = is_compared or column.arg_key in ("true", "default") or "%" in name
            if is_value and not _column(column, used):
                column.replace(exp.Literal.string(column.name))


def _quoted_column(tree: exp.Expr, _: str, used: list[Used]) -> None:
    """A column's name in single quotes is that column, where text would make no sense."""
    for node in list(tree.walk()):
        name = _called(node)
        if name in _ON_NUMBERS or _ON_DATES.fullmatch(name) or isinstance(node, _ARITHMETIC):
            values = node.expressions if name else list(node.iter_expressions())
            has_unit = name in ("date_trunc", "date_part") or len(values) == 3
            for value in values[has_unit:]:
                if value.is_string and owners(used, [value.name]):
                    value.replace(exp.column(value.name, quoted=True))


def _table_name(tree: exp.Expr, name: str, used: list[Used]) -> None:
    """Mend a column's table, if only one is meant: its file's name, or the start of that."""
    for column in tree.find_all(exp.Column):
        if column.table.lower() == name:
            stems = {safe_name(PurePath(u.source.path).stem): u for u in used}
            meant = [u for stem, u in stems.items() if stem == safe_name(name)]
            meant = meant or [u for stem, u in stems.items() if stem.startswith(name)]
            if len(meant) == 1 and len([u for u in used if u.source == meant[0].source]) == 1:
                column.set("table", exp.to_identifier(meant[0].alias))


def _long_name(tree: exp.Expr, _: str, used: list[Used]) -> None:
    """A name with several dots, as in sales.v2.csv, is one name."""
    for table in tree.find_all(exp.Table):
        if table.catalog:
            name = ".".join(part.name for part in table.parts)
            table.set("this", exp.to_identifier(name, quoted=True))
            table.set("db", None)
            table.set("catalog", None)


def _wrong_table(tree: exp.Expr, name: str, used: list[Used]) -> None:
    """Take a column from the only table that has it, if the query has nothing but files."""
    found = owners(used, [name])
    if len(found) == 1 and not tree.find(exp.Subquery, exp.CTE):
        for column in tree.find_all(exp.Column):
            if column.table and column.name.lower() == name:
                column.set("table", exp.to_identifier(found[0][0].alias))


def _join_key(tree: exp.Expr, name: str, used: list[Used]) -> None:
    """As with USING, a column that two tables are joined on needs no table name."""
    for select in tree.find_all(exp.Select):
        joins = select.args.get("joins") or []
        on = joins[0].args.get("on") if len(joins) == 1 and joins[0].side in ("", "LEFT") else None
        tests = list(on.flatten()) if isinstance(on, exp.And) else [on]
        sides = ((t.this, t.expression) for t in tests if isinstance(t, exp.EQ))
        if any(all(s.name.lower() == name and s.args.get("table") for s in pair) for pair in sides):
            first = select.args["from_"].this.alias_or_name
            for column in _own_columns(select, name):
                if not column.table and not _is_alias(column, select):
                    column.set("table", exp.to_identifier(first))


def _ungrouped(tree: exp.Expr, name: str, used: list[Used]) -> None:
    """As in SQLite, a plain column beside one min or max comes from the row that has it.

    Beside other totals SQLite would take any row's value, so there it must be the same in all.
    """
    for select in list(tree.find_all(exp.Select)):
        totals = [call for item in select.expressions for call in item.walk() if _is_total(call)]
        totals = [total for total in totals if not _called(total).endswith("_null")]
        grouped = select.args.get("group")
        keys = {key.sql().lower() for key in grouped.expressions} if grouped else set()
        if not (totals or grouped):
            continue
        problem = sql_text(f'column "{name}" must appear in the GROUP BY clause or be aggregated')
        template = f"CASE WHEN min(_0) != max(_0) THEN error({problem}) ELSE min(_0) END"
        by = None
        if len(totals) == 1 and (end := _called(totals[0])) in ("min", "max"):
            template, by = f"arg_{end}_null(_0, _1)", totals[0].expressions[0]
        for column in _own_columns(select, name):
            above = list(_ancestors(column, select))
            clause = (above[-1] if above else column).arg_key
            is_free = not any(map(_is_total, above)) and column.sql().lower() not in keys
            if (
                is_free
                and clause in ("expressions", "having", "order")
                and not _is_alias(column, select)
            ):
                value = _fill(template, column, by or column)
                column.replace(value if above else exp.alias_(value, column.this))


def _types(tree: exp.Expr, _: str, used: list[Used]) -> None:
    """Cast a date that is used as text, or a number that the file stores as text."""
    for call in _calls(tree, "strftime"):  # SQLite subtracts one year's text from another's
        if isinstance(call.parent, _ARITHMETIC):
            call.replace(_fill("_0::BIGINT", call))
    for node in list(tree.find_all(exp.Column)):
        parent, column = node.parent, _column(node, used)
        if not parent or not column:
            continue
        name = _called(parent)
        others = [other for other in parent.iter_expressions() if other is not node]
        is_compared = isinstance(parent, exp.Predicate)
        is_text = name in _ON_TEXT and node.index == 0
        is_text |= isinstance(parent, exp.Like | exp.ILike | exp.Substring | exp.Trim) and (
            node.arg_key == "this"
        )
        has_word = any(o.is_string and parse_number(o.name, ".") is None for o in others)
        if column.written and (is_text or (is_compared and has_word)):
            node.set("this", exp.to_identifier(column.written.name))
        elif name == "strptime" and column.type in ("DATE", "TIMESTAMP"):
            parent.replace(node.copy())
        elif is_text and column.type != "VARCHAR":
            node.replace(_fill("_0::VARCHAR", node))
        elif column.as_number and (
            name in _ON_NUMBERS
            or isinstance(parent, _ARITHMETIC)
            or (is_compared and any(other.is_number for other in others))
        ):
            node.replace(_fill(column.as_number, node))


def _is_total(node: exp.Expr) -> bool:
    is_total = isinstance(node, exp.Filter) or _called(node) in listed_by_duckdb(_AGGREGATES)
    return is_total and not isinstance(node.parent, exp.Window)


def _called(node: exp.Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def _own_columns(select: exp.Select, name: str) -> list[exp.Column]:
    columns = select.find_all(exp.Column)
    return [c for c in columns if c.name.lower() == name and c.parent_select is select]


def _is_alias(column: exp.Column, select: exp.Select) -> bool:
    aliases = {item.alias.lower() for item in select.expressions}
    is_sorted = any(isinstance(node, exp.Order) for node in _ancestors(column, select))
    return is_sorted and not column.table and column.name.lower() in aliases


def _ancestors(node: exp.Expr, top: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent and node.parent is not top:
        yield (node := node.parent)


_MISMATCH = "No function matches|Could not choose|Cannot compare|Cannot mix|^Conversion"
# A pattern of DuckDB's error, whose group is the name that it complains of; the mend; its note.
_MENDS: list[tuple[str, Callable[[exp.Expr, str, list[Used]], None], str]] = [
    (r"Function with name (\w+) does not exist", _function, "the function {}"),
    (r'Referenced column "(.*)" (?:was )?not found', _quoted_text, '"{}" as text'),
    (r'Referenced table "(.*)" not found', _table_name, "the table's name {}"),
    (r"Catalog .* does not exist|Cannot access file", _long_name, "a file's name"),
    (r'does not have a column named "(.*)"', _wrong_table, "{} from the only table that has it"),
    (r'Ambiguous reference to column name "(.*?)"', _join_key, "{} as the key of the join"),
    (r'column "?(.*?)"? must appear in the GROUP BY', _ungrouped, "{} outside GROUP BY"),
    (_MISMATCH, _now, "'now'"),
    (_MISMATCH, _quoted_column, "a column's name in single quotes"),
    (_MISMATCH, _types, "a column's type"),
    (r"(?:argument types '|function call \")(\w+)\(", _function, "the function {}"),
]
