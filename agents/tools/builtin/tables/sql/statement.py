"""Find what a SELECT names, in DuckDB's own syntax tree. Nothing here changes the SQL."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import duckdb

from pentabus.agents.tools.builtin.quoting import SQL_QUOTED, sql_text
from pentabus.agents.tools.builtin.tables.reading.table import Database
from pentabus.shared.errors import ToolError

Node: TypeAlias = dict[str, Any]  # a part of the tree that json_serialize_sql gives

_READERS = re.compile(r"read_(csv|json|ndjson|parquet|xlsx)(_auto)?|parquet_scan")
_PIVOT_WORDS = re.compile(
    rf"{SQL_QUOTED}|[()]|\b(?:ON|USING|GROUP\s+BY)\b"
    r"|\bPIVOT(?:_WIDER)?\b(?!\s*\((?!\s*(?:SELECT|FROM|WITH|VALUES)\b))",
    re.IGNORECASE,
)
_WANTING = ("COMPARE_EQUAL", "COMPARE_IN", "~~", "~~*", "contains")  # tests that ask for a text
_GENERATORS = {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree"}


@dataclass(frozen=True, slots=True)
class Reference:
    parts: tuple[str, ...]  # a table's name, split at its dots, or a path
    alias: str
    reader: str = ""  # the function that it is given to, such as read_csv
    has_options: bool = False


class Statement:
    """Raises DuckDB's error if the SQL does not parse."""

    def __init__(self, db: Database, sql: str) -> None:
        statements = db.extract_statements(sql)
        if not statements:
            raise ToolError("give one SELECT statement")
        trees = [_tree(db, statement) for statement in statements]
        self.sql: str = statements[-1].query  # as in any SQL client, the last gives the result
        self.nodes = list(nodes(trees[-1]))
        self.tables = list(_references(trees[-1], set()))
        lists = (n.get("column_names") or n.get("using_columns") or () for n in self.nodes)
        excluded = (name for n in self.nodes for name in n.get("exclude_list", ()))
        names = [*(name for names in lists for name in names), *excluded]
        self.names = list(dict.fromkeys(name for name in names if isinstance(name, str)))
        self.aliases = {node["alias"].lower() for node in self.nodes if node.get("alias")}
        tests = (n for n in self.nodes if (n.get("function_name") or n.get("type")) in _WANTING)
        self.wanted = [text for test in tests for o in operands(test) if (text := text_of(o))]
        self.uses_all = any(node.get("class") == "STAR" for node in self.nodes)


def nodes(tree: Any) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
            node = list(node.values())
        if isinstance(node, list):
            waiting += reversed(node)


def text_of(node: Node) -> str | None:
    """Return the value of a text literal."""
    literal = node.get("literal") or {}
    return literal.get("text", "") if literal.get("kind") == "STRING" else None


def operands(node: Node) -> list[Node]:
    """Return what a function, an operator or a comparison works on."""
    if node.get("arguments"):
        return [argument["expression"] for argument in node["arguments"]]
    return list(node.get("children") or ()) or [node[s] for s in ("left", "right") if node.get(s)]


def _tree(db: Database, statement: duckdb.Statement) -> Node:
    sql = _as_unpivot(statement.query) if statement.type.name == "MULTI" else statement.query
    [(text,)] = db.execute(f"SELECT json_serialize_sql({sql_text(sql)})").fetchall()
    tree: Node = json.loads(text)
    if tree["error"] or statement.type.name not in ("SELECT", "MULTI"):
        raise ToolError("query only reads: give one SELECT statement")
    return tree


def _as_unpivot(sql: str) -> str:
    """DuckDB gives no tree for a PIVOT. This stand-in names the same things, and is never run."""
    inside = [""]  # at each depth of brackets, the part of a PIVOT that is being read

    def swap(found: re.Match[str]) -> str:
        word = found[0].upper()
        if word == "(":
            inside.append("")
        elif word == ")" and inside[1:]:
            inside.pop()
        elif word.startswith("PIVOT"):
            inside[-1] = "source"
            return "UNPIVOT"
        elif word == "ON" and inside[-1]:
            inside[-1] = "columns"
        elif word.startswith(("USING", "GROUP")) and inside[-1] == "columns":
            return ","
        return found[0]

    return _PIVOT_WORDS.sub(swap, sql)


def _references(node: Any, defined: set[str]) -> Iterator[Reference]:
    """`defined` holds the names that WITH has given by this point."""
    if isinstance(node, list):
        for child in node:
            yield from _references(child, defined)
    if not isinstance(node, dict):
        return
    kind = node.get("type")
    if kind == "RECURSIVE_CTE_NODE":
        defined = defined | {node["cte_name"].lower()}
    for entry in node.get("cte_map", {}).get("map", ()):
        yield from _references(entry["value"], defined)
        defined = defined | {entry["key"].lower()}
    if kind == "BASE_TABLE":
        parts = tuple(node["qualified_name"]["path"])
        is_recurring = len(parts) == 2 and parts[0].lower() == "recurring"
        if len(parts) - is_recurring > 1 or parts[-1].lower() not in defined:
            yield Reference(parts, node["alias"] or parts[-1])
    elif kind == "SHOW_REF" and not node.get("query"):
        yield Reference((node["table_name"].strip('"'),), "", "show")
    elif kind == "TABLE_FUNCTION":
        name, given = node["function"].get("function_name", "").lower(), operands(node["function"])
        listed = given and given[0].get("function_name") == "list_value"
        paths = [text_of(path) for path in (operands(given[0]) if listed else given[:1])]
        if _READERS.fullmatch(name) and paths and all(paths):
            for path in paths:
                yield Reference((path or "",), node["alias"], name, bool(listed or given[1:]))
        elif name not in _GENERATORS:
            raise ToolError(f"{name}() is not allowed; name a table or a file after FROM")
    elif str(kind).endswith("_QUERY_NODE"):  # such as an INSERT in a WITH
        raise ToolError("query only reads: give one SELECT statement")
    yield from _references([child for key, child in node.items() if key != "cte_map"], defined)
