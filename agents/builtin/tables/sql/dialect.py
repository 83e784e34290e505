"""Rewrite a parsed query: load its tables, resolve its names, and accept other SQL dialects.

Tables and columns get the names that they have in the database, and comparisons with a string
literal ignore letter case.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, TypeAlias

from pentabus.agents.builtin.quoting import sql_text
from pentabus.agents.builtin.tables.sql.conversions import number_in
from pentabus.agents.builtin.tables.sql.idioms import rewrite_bare_columns, translate
from pentabus.agents.builtin.tables.sql.joins import Join, adds_up, join_of, qualify_keys
from pentabus.agents.builtin.tables.sql.loading import Loaded
from pentabus.agents.builtin.tables.sql.safe_names import identifier, name_key, safe_name
from pentabus.agents.builtin.tables.sql.syntax import (
    Node,
    Statement,
    nodes,
    operands,
    set_node,
    text_of,
)
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

Scope: TypeAlias = list[tuple[str, Loaded]]  # tables by their aliases, the nearest first

_LIKE = {"~~": "ILIKE", "~~*": "ILIKE", "!~~": "NOT ILIKE", "!~~*": "NOT ILIKE"}
_EQUALITIES = {
    "COMPARE_EQUAL": "IN",
    "COMPARE_IN": "IN",
    "COMPARE_NOTEQUAL": "NOT IN",
    "COMPARE_NOT_IN": "NOT IN",
}
_ARITHMETIC = re.compile(r"[-+*/]|sum|avg|mean|median|min|max|abs|round|stddev\w*|var\w+")
_ON_DATES = re.compile("date_?diff|julianday|dayname|monthname|year|month|day")
_NUMERIC = re.compile("INT$|INTEGER|DOUBLE|FLOAT|REAL|DECIMAL|NUMERIC", re.IGNORECASE)
_READERS = re.compile(r"read_(csv|json|ndjson|parquet|xlsx)(_auto)?")
_GENERATORS = {"range", "generate_series", "unnest", "json_each", "json_tree"}


class Translation:
    def __init__(self, statement: Statement, load: Callable[[list[str]], Loaded]) -> None:
        self._statement, self._load = statement, load
        self._tables: Scope = []
        self._used: set[tuple[str, str]] = set()  # a table's name, and a column's
        self._coerced: set[tuple[str, str]] = set()  # text columns used as numbers
        self.filters: list[tuple[Loaded, str, str, bool]] = []  # table, column, literal, is LIKE
        self.totals: list[Join] = []  # the joins whose rows are added up or counted
        everything = list(nodes(statement.root))
        lists = (n.get("column_name_alias") or n.get("aliases") or () for n in everything)
        self._aliases = {name.lower() for names in lists for name in names}
        self._aliases |= {n["alias"].lower() for n in everything if n.get("alias")}
        headings = _headings(statement)
        self._find_tables(statement.root, set())
        self._aliases |= {alias.lower() for alias, _ in self._tables}
        self._headings = {self._resolve([k], self._tables).lower(): v for k, v in headings.items()}
        for word in statement.quoted_keywords:
            stems = (PurePath(table.source.path).stem.lower() for _, table in self._tables)
            if not (
                word in headings or word.lower() in stems or self._find_column([word], self._tables)
            ):
                raise ToolError(statement.syntax_error)
        self._visit(statement.root, self._tables)
        self.sql = statement.to_sql()

    def titles(self, columns: list[str]) -> list[str]:
        """Name a result's columns as the query or the file does."""
        titles = {n: title for _, table in self._tables[::-1] for n, title in table.titles.items()}
        return [self._headings.get(name.lower()) or titles.get(name, name) for name in columns]

    def notes(self, table: Loaded) -> Iterator[str]:
        """Yield a table's notes, except those on columns that the query does not use."""
        unused = [
            title for name, title in table.titles.items() if (table.name, name) not in self._used
        ]
        starts = tuple(f"column {t}: " for t in unused) + tuple(f"{t} mixes units" for t in unused)
        for note in table.notes:
            if ("*", "*") in self._used or not re.sub(r"^line \d+, ", "", note).startswith(starts):
                yield note
        for name, title in table.titles.items():
            if (table.name, name) in self._coerced:
                yield f"column {title}: where a number was needed, other cells counted as NULL"

    def explain(self, error: Exception) -> str:
        """Cut DuckDB's message to its cause, and say which columns there are."""
        kind, _, message = str(error).partition(" Error: ")
        cause = shorten((message or kind).partition("\n")[0], 250).rstrip(".!")
        if "GROUP BY" in cause or kind not in ("Binder", "Conversion"):
            return cause
        if "(STRUCT(" in cause:
            cause = "a table's name or a nested value stands where a column is needed"
        typed = not re.search("is needed|not found|does not have a column|does not exist", cause)
        for alias, table in {table.name: (alias, table) for alias, table in self._tables}.values():
            used = [n for n in table.titles if (table.name, n) in self._used]
            names = [f"{n} {table.types[n]}" for n in used] if typed else list(table.titles)
            if names:
                cause += f"; {alias} has {', '.join(names[:60])}{', ...' * (len(names) > 60)}"
        return cause

    def _find_tables(self, node: Any, defined: set[str]) -> None:
        """Load the tables. `defined` holds the names that WITH has given by this point."""
        if isinstance(node, list):
            for child in node:
                self._find_tables(child, defined)
        if not isinstance(node, dict):
            return
        if node.get("type") == "RECURSIVE_CTE_NODE":
            defined = defined | {node["cte_name"].lower()}
        for entry in node.get("cte_map", {}).get("map", ()):
            self._find_tables(entry["value"], defined)
            defined = defined | {entry["key"].lower()}
        parts = None
        if node.get("type") == "BASE_TABLE":
            parts = node["qualified_name"]["path"]
        elif node.get("type") == "SHOW_REF" and not node.get("query"):
            parts = [node["table_name"].strip('"')]  # the error will list the tables
        elif node.get("type") == "TABLE_FUNCTION":
            name, given = node["function"].get("function_name", ""), operands(node["function"])
            if _READERS.fullmatch(name) and given and (path := text_of(given[0])):
                parts = [path]
            elif name not in _GENERATORS:
                raise ToolError(f"{name}() is not allowed; name a table or a file after FROM")
        if parts and ".".join(parts).lower() not in defined:
            table = self._load(parts)
            stem = re.sub(
                r".*/|\.(csv|tsv|xls\w?|ods|parquet|\w*jsonl?)$", "", ".".join(parts), flags=re.I
            )
            alias = node["alias"] or stem.rpartition(".")[2]
            renamed = node.get("column_name_alias", [])
            subquery = self._statement.expression(f"(FROM {table.name})")["subquery"]
            node.update(subquery["node"]["from_table"], alias=alias, column_name_alias=renamed)
            self._tables.append((alias, table))
        else:
            self._find_tables([child for key, child in node.items() if key != "cte_map"], defined)

    def _find_column(self, parts: list[str], scope: Scope) -> tuple[Loaded, str] | None:
        """Find a column by its title or its safe name; failing that, by the same words."""
        *owner, given = parts
        tables = [t for alias, t in scope if owner and alias.lower() == owner[-1].lower()]
        tests: tuple[Callable[[str, str], bool], ...] = (
            lambda name, title: title == given,
            lambda name, title: given.lower() in (name, title.lower()),
            lambda name, title: (
                given.lower() not in self._aliases and name_key(given) == name_key(title) != ""
            ),
        )
        for test in tests:
            for table in tables or [table for _, table in scope]:
                if len(found := [n for n, title in table.titles.items() if test(n, title)]) == 1:
                    return table, found[0]
        return None

    def _resolve(self, parts: list[str], scope: Scope) -> str:
        if found := self._find_column(parts, scope):
            self._used.add((found[0].name, found[1]))
        return found[1] if found else parts[-1]

    def _visit(self, node: Any, scope: Scope) -> None:
        if isinstance(node, list):
            for child in node:
                self._visit(child, scope)
        if not isinstance(node, dict):
            return
        if node.get("type") == "SELECT_NODE":
            near = {(n.get("alias"), n.get("table_name")) for n in nodes(node["from_table"])}
            scope = sorted(scope, key=lambda entry: (entry[0], entry[1].name) not in near)
            rewrite_bare_columns(self._statement, node)
        self._quoted_as_text(node, scope)
        self._text_as_column(node, scope)
        self._visit(list(node.values()), scope)
        for key in ("using_columns", "exclude_list", "column_name_alias", "aliases"):
            if names := node.get(key):
                node[key] = [self._resolve([n], scope) if isinstance(n, str) else n for n in names]
        if node.get("type") == "SELECT_NODE" and (join := join_of(node)):
            qualify_keys(node, join)
            self.totals += [join] * adds_up(node)
        if node.get("class") == "STAR":
            self._used.add(("*", "*"))
        elif node.get("class") == "COLUMN_REF":
            self._name_column(node["column_names"], scope)
        self._text_as_number(node, scope)
        if "class" in node:
            node["alias"] = node["alias"] and self._resolve([node["alias"]], scope)
            first = self._plain_column(next(iter(operands(node)), {}), scope)
            kind = first[0].types[first[1]] if first else ""
            if better := self._ignore_case(node, scope) or translate(self._statement, node, kind):
                set_node(node, better)

    def _name_column(self, parts: list[str], scope: Scope) -> None:
        if len(parts) > 1 and parts[0].lower() not in self._aliases:
            owners = [alias for alias, _ in scope if safe_name(alias) == safe_name(parts[0])]
            if not (
                owners := owners or self._meant_by(parts[0], scope)
            ):  # a field of a nested value
                parts[0] = self._resolve(parts[:1], scope)
                return
            parts[:-1] = owners[:1]
        if len(parts) == 2 and (owner := self._true_owner(parts[0], parts[1], scope)):
            parts[0] = owner
        parts[-1] = self._resolve(parts, scope)

    def _meant_by(self, alias: str, scope: Scope) -> list[str]:
        """Find the one table whose name starts with an alias that the query never declared."""
        stems = ((name, PurePath(table.source.path).stem.lower()) for name, table in scope)
        names = [name for name, stem in stems if stem.startswith(alias.lower())]
        return names if len(names) == 1 and not self._find_column([alias], scope) else []

    def _true_owner(self, alias: str, column: str, scope: Scope) -> str | None:
        """Name the only table that has a column, if the query took it from one that lacks it."""
        if alias.lower() not in {name.lower() for name, _ in scope}:
            return None
        owners = [name for name, table in scope if self._find_column([column], [(name, table)])]
        return owners[0] if len(owners) == 1 else None

    def _plain_column(self, node: Node, scope: Scope) -> tuple[Loaded, str] | None:
        return self._find_column(node["column_names"], scope) if "column_names" in node else None

    def _quoted_as_text(self, node: Node, scope: Scope) -> None:
        """As in SQLite and MySQL, "word" is text where a value belongs, unless it is a column."""
        values = [node.get("then_expr"), node.get("else_expr")]
        if _compares(node) or node.get("function_name") in _LIKE:
            values += operands(node)[1:]
        elif node.get("function_name") in ("strftime", "strptime", "date_format"):
            values += [a for a in operands(node) if "%" in a.get("column_names", [""])[0]]
        for value in values:
            if value and len(names := value.get("column_names", ())) == 1:
                known = names[0].lower() in self._aliases or self._find_column(names, scope)
                if not known and identifier(names[0]) in self._statement.text:
                    set_node(value, self._statement.expression(sql_text(names[0])))

    def _text_as_column(self, node: Node, scope: Scope) -> None:
        """A column's name in single quotes is that column, where text would make no sense."""
        name = node.get("function_name", "")
        values = operands(node) if _ARITHMETIC.fullmatch(name) or _ON_DATES.fullmatch(name) else []
        for value in values[-2:]:  # the first of three is a unit, such as 'day'
            if (text := text_of(value)) and self._find_column([text], scope):
                set_node(value, self._statement.expression(identifier(text)))

    def _text_as_number(self, node: Node, scope: Scope) -> None:
        """Let a column of numbers with a few words among them be summed, compared and sorted."""
        values = operands(node) if "class" in node else []
        if node.get("type") == "ORDER_MODIFIER":
            values = [order["expression"] for order in node.get("orders", ())]
            aliases = set(map(name_key, self._aliases))  # there, an alias hides a column
            values = [
                v
                for v in values
                if name_key(v.get("column_names", [""])[0]) not in aliases
                or len(v.get("column_names", ())) > 1
            ]
        elif _compares(node):
            kinds = {(value.get("literal") or {}).get("kind") for value in values}
            ranks = not node["type"].endswith(("_EQUAL", "NOTEQUAL", "_IN"))
            values = values if "STRING" not in kinds and (ranks or kinds != {None}) else []
        elif node.get("class") == "CAST":
            target = (node.get("type_expr") or {}).get("type_name", "")
            values = values if _NUMERIC.search(target) else []
        elif node.get("function_name") in ("arg_min_null", "arg_max_null"):
            values = values[1:]
        elif not _ARITHMETIC.fullmatch(node.get("function_name", "")):
            return
        for value in values:
            found = self._plain_column(value, scope)
            if found and (mark := found[0].mostly_numbers.get(found[1])):
                self._coerced.add((found[0].name, found[1]))
                # An alias of the same name may be a number already.
                set_node(value, self._statement.expression(number_in("_0::VARCHAR", mark), value))

    def _ignore_case(self, node: Node, scope: Scope) -> Node | None:
        """Rewrite a comparison with string literals to ignore letter case."""
        like, test = _LIKE.get(node.get("function_name", "")), _EQUALITIES.get(node["type"])
        if not (like or test):
            return None
        subject, *others = operands(node)
        if test and text_of(subject) is not None and len(others) == 1:
            subject, others = others[0], [subject]
        texts = [text for other in others if (text := text_of(other)) is not None]
        if not texts or len(texts) < len(others):
            return None
        wrapped = subject.get("function_name") in ("lower", "upper", "trim")
        inner = next((n for n in nodes(subject) if "column_names" in n), {}) if wrapped else subject
        found = self._plain_column(inner, scope)
        if found and found[0].types[found[1]] == "VARCHAR":
            self.filters += [(*found, text, bool(like)) for text in texts]
        if like:
            return self._statement.expression(f"_0::VARCHAR {like} _1", subject, others[0])
        if all(t.lower() == t.upper() or re.match(r"\d{4}-\d\d-\d\d[T ]\d", t) for t in texts):
            return None  # a number or a date, which DuckDB compares as one
        lowered = ", ".join(f"lower(nfc_normalize({sql_text(text)}))" for text in texts)
        return self._statement.expression(
            f"lower(nfc_normalize(_0::VARCHAR)) {test} ({lowered})", subject
        )


def _compares(node: Node) -> bool:
    return str(node.get("type")).startswith("COMPARE_")


def _headings(statement: Statement) -> dict[str, str]:
    """Give each computed column an alias, and return what the result calls each alias."""
    first, headings = statement.root, {}
    while first["type"] == "SET_OPERATION_NODE":
        first = first.get("left") or first["children"][0]
    for at, item in enumerate(first.get("select_list", ())):
        many = item["class"] != "SUBQUERY" and any(n.get("class") == "STAR" for n in nodes(item))
        if item["alias"]:
            headings[item["alias"]] = item["alias"]
        elif item["class"] != "COLUMN_REF" and not many:
            written = statement.to_sql(item).replace("count_star()", "count(*)")
            item["alias"] = f"_computed{at}"
            headings[item["alias"]] = written
    return headings
