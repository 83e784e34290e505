"""Parse one SELECT into DuckDB's syntax tree, repairing mistakes whose meaning is certain."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import duckdb

from pentabus.agents.builtin.quoting import SQL_QUOTED
from pentabus.agents.builtin.tables.sql.safe_names import identifier, name_key, reserved
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

Node: TypeAlias = dict[str, Any]  # a part of the tree that json_serialize_sql gives

_FENCE = re.compile(r"\A\s*```(?:\w*\n|sql )?|```[\s;]*\Z", re.IGNORECASE)
# Substitutions to try after a syntax error. They apply outside quotes and comments.
_REPAIRS = (
    (r"\b(FROM|JOIN)\s+((?=[\w.]*[-/]|\d\w*[._a-z])[\w./-]*\w)(?=[\s;,)]|\Z)", r"\2 '\3'"),
    (r"(?<![\w\])])\[([^\W\d][^\]\[,'\"]*)\]", r'"\2"'),
    (r"\bLIMIT\s+(\d+)\s*,\s*(\d+)", r"LIMIT \3 OFFSET \2"),
    (r"(?<![\w.])date\s*\(", "_date("),  # DuckDB's date() takes one argument
    (r"(?<!WITHIN )\b(order|group)\b(?!\s+BY\b)", r'"\2"'),
)


class Statement:
    def __init__(self, db: duckdb.DuckDBPyConnection, sql: str) -> None:
        self._db = db
        self.text = _FENCE.sub("", sql).strip()
        self.quoted_keywords: list[str] = []  # keywords that were taken as names
        self.syntax_error = ""  # in the original text, before any repair
        self.tree = self._parse(self.text)
        if self.tree.get("error_type") == "parser":
            near = self.text[int(self.tree.get("position", 0)) :]
            message = self.tree["error_message"].partition("\n")[0]
            self.syntax_error = shorten(message, 200) + f": {shorten(near, 60)}" * bool(near)
            self._repair()
        if self.tree["error"]:
            raise ToolError(self.syntax_error or "query only reads: give one SELECT statement")
        if not self.tree["statements"]:
            raise ToolError("give one SELECT statement")
        del self.tree["statements"][:-1]  # as in any SQL client, the last one gives the result
        self.root: Node = self.tree["statements"][0]["node"]
        found = list(nodes(self.root))
        lists = (n.get("column_names") or n.get("using_columns") or () for n in found)
        self._column_keys = {name_key(name) for names in lists for name in names}
        self._uses_all = any(
            n.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or n.get("ref_type") == "NATURAL"
            or n.get("column_name_alias")
            for n in found
        )

    def may_use(self, name: str, title: str) -> bool:
        return self._uses_all or not self._column_keys.isdisjoint((name_key(name), name_key(title)))

    def expression(self, sql: str, *parts: Node) -> Node:
        """Parse an expression in which _0, _1 and so on stand for `parts`."""
        tree = self._parse(f"SELECT {sql}")
        holes = [node for node in nodes(tree) if node.get("class") == "COLUMN_REF"]
        for hole in holes:
            if found := re.fullmatch(r"_(\d+)", hole["column_names"][0]):
                set_node(hole, parts[int(found[1])])
        node: Node = tree["statements"][0]["node"]["select_list"][0]
        return node

    def to_sql(self, expression: Node | None = None) -> str:
        """Return the SQL of the whole statement, or of one expression."""
        tree = self.tree
        if expression:
            tree = self._parse("SELECT 1")
            tree["statements"][0]["node"]["select_list"] = [expression]
        [(sql,)] = self._db.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()
        return str(sql).removeprefix("SELECT " if expression else "")

    def _parse(self, sql: str) -> Node:
        [(text,)] = self._db.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
        tree: Node = json.loads(text)
        return tree

    def _repair(self) -> None:
        for pattern, fixed in _REPAIRS:
            self.text = re.sub(
                f"({SQL_QUOTED})|{pattern}",
                lambda found, fixed=fixed: found[1] or found.expand(fixed),  # type: ignore[misc]
                self.text,
                flags=re.IGNORECASE,
            )
        self.tree = self._parse(self.text)
        for _ in range(20):
            if not ("position" in self.tree and self._quote_keyword(int(self.tree["position"]))):
                break

    def _quote_keyword(self, position: int) -> bool:
        """Quote the keyword at or before a syntax error, if the parser then gets further."""
        words = re.finditer(rf"{SQL_QUOTED}|\w+", self.text)
        for word in [word for word in words if word.start() <= position][:-3:-1]:
            if word[0].lower() in reserved():
                text = self.text[: word.start()] + identifier(word[0]) + self.text[word.end() :]
                tree = self._parse(text)
                if not tree["error"] or int(tree.get("position", 0)) > position + 2:
                    self.text, self.tree = text, tree
                    self.quoted_keywords.append(word[0])
                    return True
        return False


def nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in list(tree.values()) if isinstance(tree, dict) else tree:
            yield from nodes(child)


def text_of(node: Node) -> str | None:
    """Return the value of a text literal."""
    literal = node.get("literal") or {}
    return literal.get("text", "") if literal.get("kind") == "STRING" else None


def operands(node: Node) -> list[Node]:
    """Return what a function, an operator or a comparison works on."""
    if node.get("arguments"):
        return [argument["expression"] for argument in node["arguments"]]
    sides = ("left", "right", "input", "lower", "upper", "child")
    return list(node.get("children") or ()) or [node[side] for side in sides if node.get(side)]


def set_node(node: Node, other: Node) -> None:
    """Put another expression in a node's place, under the same alias."""
    other = {**other, "alias": node.get("alias", "")}
    node.clear()
    node.update(other)
