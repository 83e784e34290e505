"""Rewrite a parsed query so that DuckDB runs what its author meant.

Tables and columns get the names that they have in the database, text is compared with a literal in
any letter case, and the usual idioms of SQLite and MySQL work.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from pentabus.agents.builtin.loading import Loaded
from pentabus.agents.builtin.quoting import sql_text
from pentabus.agents.builtin.sql_names import identifier, plain, safe
from pentabus.agents.builtin.syntax import Node, Statement, nodes, text_of
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

Scope: TypeAlias = list[tuple[str, Loaded]]  # tables by their aliases, the nearest first

MACROS = """
CREATE MACRO _moment(d) AS
    CASE WHEN lower(d::VARCHAR) = 'now' THEN now()::TIMESTAMP ELSE d::VARCHAR::TIMESTAMP END;
CREATE MACRO _mysql(f) AS
    replace(replace(replace(replace(replace(replace(f, '%M', '%B'), '%i', '%M'), '%s', '%S'),
    '%W', '%A'), '%e', '%-d'), '%c', '%-m');
CREATE MACRO _shift(d, step) AS CASE WHEN step ILIKE 'start of %' THEN date_trunc(step[10:], d)
    ELSE d + ltrim(step, '+')::INTERVAL END
"""
# By a function's name and its number of arguments.
_IDIOMS = {
    ("julianday", 1): "epoch(_moment(_0)) / 86400 + 2440587.5",
    ("datetime", 1): "_moment(_0)",
    ("date", 2): "_shift(_moment(_0), _1)::DATE",
    ("date", 3): "_shift(_shift(_moment(_0), _1), _2)::DATE",
    ("datediff", 2): "_0::DATE - _1::DATE",
    ("date_sub", 2): "_0::DATE - _1",
    ("date_format", 2): "strftime(_moment(_0), _mysql(_1))",
    ("str_to_date", 2): "strptime(_0, _mysql(_1))",
    ("curdate", 0): "current_date",
    ("iif", 3): "if(_0, _1, _2)",
}
_ON_TEXT = {"substr", "substring", "left", "right", "lower", "upper", "trim", "replace", "instr"}
_LIKE = {"~~": "ILIKE", "~~*": "ILIKE", "!~~": "NOT ILIKE", "!~~*": "NOT ILIKE"}
_READERS = re.compile(r"read_(csv|json|ndjson|parquet|xlsx)(_auto)?")
_GENERATORS = {"range", "generate_series", "unnest", "json_each", "json_tree"}


class Translation:
    def __init__(self, statement: Statement, load: Callable[[list[str]], Loaded]) -> None:
        self._statement, self._load = statement, load
        self._tables: Scope = []
        self._used: set[tuple[str, str]] = set()  # a table's name, and a column's
        self.sought: list[tuple[Loaded, str, str, bool]] = []  # a column, a text, and if by LIKE
        self._find_tables(statement.root, set())
        everything = list(nodes(statement.root))
        self._aliases = {n["alias"].lower() for n in everything if n.get("alias")}
        for node in everything:
            self._aliases.update(
                map(str.lower, node.get("column_name_alias") or node.get("aliases") or ())
            )
        for word in statement.guessed:
            if word.lower() not in self._aliases and not self._column([word], self._tables):
                raise ToolError(statement.fault)
        first = statement.root
        while first["type"] == "SET_OPERATION_NODE":
            first = first.get("left") or first["children"][0]
        self._headings: dict[str, str] = {}
        for item in first.get("select_list", ()):
            if item["alias"]:
                self._headings[self._renamed([item["alias"]], self._tables).lower()] = item["alias"]
            elif (
                not any(
                    n.get("class") == "STAR" for n in nodes(item) if item["class"] != "SUBQUERY"
                )
                and item["class"] != "COLUMN_REF"
            ):
                item["alias"] = f"_column{len(self._headings)}"
                written = statement.written({**item, "alias": ""})
                self._headings[item["alias"]] = written.replace("count_star()", "count(*)")
        self._visit(statement.root, self._tables)
        self.sql = statement.written()

    def titles(self, columns: list[str]) -> list[str]:
        """Name a result's columns as the query or the file does."""
        titles = {n: title for _, table in self._tables[::-1] for n, title in table.titles.items()}
        return [self._headings.get(name.lower()) or titles.get(name, name) for name in columns]

    def notes(self, table: Loaded) -> Iterator[str]:
        """Leave out the notes on columns that the query does not use."""
        unused = [
            title for name, title in table.titles.items() if (table.name, name) not in self._used
        ]
        starts = tuple(f"column {t}: " for t in unused) + tuple(f"{t} mixes units" for t in unused)
        for note in table.notes:
            if ("*", "*") in self._used or not re.sub(r"^line \d+, ", "", note).startswith(starts):
                yield note

    def explain(self, error: Exception) -> str:
        """Cut DuckDB's message to its cause, and say which columns there are."""
        kind, _, message = str(error).partition(" Error: ")
        cause = shorten((message or kind).partition("\n")[0], 250).rstrip(".!")
        if "GROUP BY" in cause or kind not in ("Binder", "Conversion"):
            return cause
        typed = not re.search("not found|does not have a column|does not exist", cause)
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
            parts = [node["table_name"].strip('"')]  # the refusal lists the tables
        elif node.get("type") == "TABLE_FUNCTION":
            name, given = node["function"].get("function_name", ""), _arguments(node["function"])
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

    def _column(self, parts: list[str], scope: Scope) -> tuple[Loaded, str] | None:
        """Find a column by its title or its safe name; failing that, by the same words."""
        *owner, given = parts
        tables = [t for alias, t in scope if owner and alias.lower() == owner[-1].lower()]
        tests: tuple[Callable[[str, str], bool], ...] = (
            lambda name, title: title == given,
            lambda name, title: given.lower() in (name, title.lower()),
            lambda name, title: (
                given.lower() not in self._aliases and _letters(given) == _letters(title) != ""
            ),
        )
        for test in tests:
            for table in tables or [table for _, table in scope]:
                if len(found := [n for n, title in table.titles.items() if test(n, title)]) == 1:
                    return table, found[0]
        return None

    def _renamed(self, parts: list[str], scope: Scope) -> str:
        if found := self._column(parts, scope):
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
            self._pick_row(node)
        self._quoted_as_text(node, scope)
        self._visit(list(node.values()), scope)
        for key in ("using_columns", "exclude_list", "column_name_alias", "aliases"):
            if node.get(key):
                node[key] = [
                    self._renamed([n], scope) if isinstance(n, str) else n for n in node[key]
                ]
        if "class" not in node:
            return
        alias = node.get("alias") and self._renamed([node["alias"]], scope)
        if node["class"] == "STAR":
            self._used.add(("*", "*"))
        elif node["class"] == "COLUMN_REF":
            self._name_column(node["column_names"], scope)
        elif better := self._comparison(node, scope) or self._idiom(node, scope):
            node.clear()
            node.update(better)
        node["alias"] = alias

    def _name_column(self, parts: list[str], scope: Scope) -> None:
        if len(parts) > 1 and parts[0].lower() not in self._aliases:
            owners = [alias for alias, _ in scope if safe(alias, "t") == safe(parts[0], "t")]
            if not owners:  # a field of a nested value
                parts[0] = self._renamed(parts[:1], scope)
                return
            parts[:-1] = owners[:1]
        parts[-1] = self._renamed(parts, scope)

    def _quoted_as_text(self, node: Node, scope: Scope) -> None:
        """As in SQLite and MySQL, "word" is text where a value belongs and no column has the name."""
        values = [node.get(key) for key in ("then_expr", "else_expr", "lower", "upper")]
        if node.get("class") == "COMPARISON" or node.get("type") in (
            "COMPARE_IN",
            "COMPARE_NOT_IN",
        ):
            values += _operands(node)[1:]
        elif node.get("function_name") in _LIKE:
            values += _arguments(node)[1:]
        elif node.get("function_name") in ("strftime", "strptime", "date_format"):
            values += [a for a in _arguments(node) if "%" in a.get("column_names", [""])[0]]
        for value in values:
            if value and len(names := value.get("column_names", ())) == 1:
                known = names[0].lower() in self._aliases or self._column(names, scope)
                if not known and identifier(names[0]) in self._statement.text:
                    text = self._statement.expression(sql_text(names[0]))
                    value.clear()
                    value.update(text)

    def _comparison(self, node: Node, scope: Scope) -> Node | None:
        like = _LIKE.get(node.get("function_name", ""))
        forms = {
            "COMPARE_EQUAL": "IN",
            "COMPARE_NOTEQUAL": "NOT IN",
            "COMPARE_IN": "IN",
            "COMPARE_NOT_IN": "NOT IN",
        }
        if not like and node["type"] not in forms:
            return None
        subject, *others = _arguments(node) if like else _operands(node)
        if not like and text_of(subject) is not None and len(others) == 1:
            subject, others = others[0], [subject]
        texts = [text for other in others if (text := text_of(other)) is not None]
        if not texts or len(texts) < len(others):
            return None
        inner = next((n for n in nodes(subject) if n.get("class") == "COLUMN_REF"), None)
        cased = subject is inner or subject.get("function_name") in ("lower", "upper", "trim")
        if inner and cased and (found := self._column(inner["column_names"], scope)):
            if found[0].types[found[1]] == "VARCHAR":
                self.sought += [(*found, text, bool(like)) for text in texts]
        if like:
            return self._statement.expression(f"_0::VARCHAR {like} _1", subject, others[0])
        if all(t.lower() == t.upper() or re.match(r"\d{4}-\d\d-\d\d[T ]\d", t) for t in texts):
            return None  # a number or a date, which DuckDB compares as one
        lowered = ", ".join(f"lower({sql_text(text)})" for text in texts)
        return self._statement.expression(
            f"lower(_0::VARCHAR) {forms[node['type']]} ({lowered})", subject
        )

    def _idiom(self, node: Node, scope: Scope) -> Node | None:
        expression = self._statement.expression
        if node["class"] == "CAST":
            kind = (node.get("type_expr") or {}).get("type_name", "").upper()
            if kind in ("FLOAT", "REAL"):  # DuckDB's has only seven digits
                return expression(f"{'TRY_' * node['try_cast']}CAST(_0 AS DOUBLE)", node["child"])
            if kind == "DATE" and text_of(node["child"]) == "now":
                return expression("current_date")
        if node["class"] != "FUNCTION":
            return None
        name, given = node["function_name"].lower(), _arguments(node)
        first = (
            self._column(given[0]["column_names"], scope)
            if given and "column_names" in given[0]
            else None
        )
        kind = first[0].types[first[1]] if first else ""
        if name in ("strptime", "str_to_date", "to_date") and kind in ("DATE", "TIMESTAMP"):
            return dict(given[0])
        if name == "strftime" and len(given) == 2:
            form, moment = given if "%" in (text_of(given[0]) or "") else given[::-1]
            return expression("strftime(_moment(_0), _1)", moment, form)
        if given and (name in _ON_TEXT or (name == "length" and kind.isalpha())):
            node["arguments"][0]["expression"] = expression("_0::VARCHAR", given[0])
        idiom = _IDIOMS.get((name, len(given)))
        return expression(idiom, *given) if idiom else None

    def _pick_row(self, select: Node) -> None:
        """As in SQLite, plain columns beside one min or max come from the row that has it."""
        items = select["select_list"]
        others = [item for item in items if item["class"] != "COLUMN_REF"]
        if (
            len(others) != 1
            or select["group_expressions"]
            or select["aggregate_handling"] != "STANDARD_HANDLING"
        ):
            return
        name, given = others[0].get("function_name", ""), _arguments(others[0])
        if (
            others[0]["class"] == "FUNCTION"
            and name in ("min", "max")
            and len(given) == 1
            and not others[0].get("filter")
        ):
            for at, item in enumerate(items):
                if item is not others[0]:
                    picked = self._statement.expression(f"arg_{name}_null(_0, _1)", item, given[0])
                    items[at] = {**picked, "alias": item["alias"] or item["column_names"][-1]}


def _arguments(function: Node) -> list[Node]:
    return [argument["expression"] for argument in function.get("arguments", ())]


def _operands(node: Node) -> list[Node]:
    return node.get("children") or [node["left"], node["right"]]


def _letters(name: str) -> str:
    return plain(name).replace("_", "")
