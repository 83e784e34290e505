"""Find the columns that a query's joins match, and notice a join that multiplies rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import duckdb

from pentabus.agents.builtin.tables.sql.loading import Loaded
from pentabus.agents.builtin.tables.sql.safe_names import identifier
from pentabus.agents.builtin.tables.sql.syntax import Node, nodes, operands

_TOTALS = {"sum", "avg", "mean", "count", "count_star"}


@dataclass(slots=True)
class Join:
    """An inner or left join of two tables on equal columns, and on nothing else."""

    aliases: tuple[str, str]
    tables: tuple[str, str]  # their names in the database
    keys: list[tuple[str, str]]  # the left table's column, and the right one's


def join_of(select: Node) -> Join | None:
    join = select["from_table"]
    if join.get("join_type") not in ("INNER", "LEFT"):
        return None
    left, right = join["left"], join["right"]
    if not left["type"] == right["type"] == "BASE_TABLE":
        return None
    keys = [(name, name) for name in join.get("using_columns") or ()]
    for test in _conditions(join.get("condition")):
        names = (side.get("column_names", ()) for side in operands(test))
        columns = {parts[0].lower(): parts[1] for parts in names if len(parts) == 2}
        pair = columns.get(left["alias"].lower()), columns.get(right["alias"].lower())
        if test["type"] != "COMPARE_EQUAL" or not (pair[0] and pair[1]):
            return None
        keys.append((pair[0], pair[1]))
    tables = left["table_name"], right["table_name"]
    return Join((left["alias"], right["alias"]), tables, keys) if keys else None


def qualify_keys(select: Node, join: Join) -> None:
    """As with USING, a column that both tables share and are joined on needs no table name."""
    shared = {left for left, right in join.keys if left == right}
    shared -= {item["alias"] for item in select["select_list"]}
    for column in _own_nodes([part for key, part in select.items() if key != "from_table"]):
        if len(names := column.get("column_names", ())) == 1 and names[0] in shared:
            names.insert(0, join.aliases[0])


def adds_up(select: Node) -> bool:
    functions = (n for n in nodes(select["select_list"]) if not n.get("distinct"))
    return any(n.get("function_name", "").lower() in _TOTALS for n in functions)


def repeats_note(db: duckdb.DuckDBPyConnection, join: Join, tables: list[Loaded]) -> str | None:
    """Warn if the keys repeat on both sides, since a total then counts a row several times."""
    by_name = {table.name: table for table in tables}
    if join.tables[0] == join.tables[1]:  # a table joined to itself is meant to give pairs
        return None
    for name, keys in zip(join.tables, zip(*join.keys, strict=True), strict=True):
        if name not in by_name or not set(keys) <= by_name[name].titles.keys():
            return None
        cells = ", ".join(map(identifier, keys))
        filled = " AND ".join(f"{identifier(key)} IS NOT NULL" for key in keys)
        repeats = f"SELECT 1 FROM {name} WHERE {filled} GROUP BY {cells} HAVING count(*) > 1"
        if not db.execute(f"{repeats} LIMIT 1").fetchall():
            return None
    return (
        f"both tables repeat {' and '.join(left for left, _ in join.keys)}, so the join counts "
        "rows several times; total each table in a subquery, and join the totals"
    )


def _conditions(condition: Node | None) -> list[Node]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [test for child in condition["children"] for test in _conditions(child)]
    return [condition] if condition else []


def _own_nodes(tree: object) -> Iterator[Node]:
    """Yield the nodes of a SELECT's clauses, but not those of its subqueries."""
    if isinstance(tree, dict) and tree.get("type") != "SELECT_NODE":
        yield tree
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from _own_nodes(child)
