"""Let `query` read the records that an earlier call returned, as a table named by the call's id.

Models write SQL far better than they do arithmetic on a list.
"""

import re
from collections.abc import Mapping

from pentabus.agents.planner.state import PlannerState
from pentabus.agents.prompts.records import records_in
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, load

_MOST_LABELS = 6


def result_tables(state: PlannerState) -> dict[str, list[str]]:
    """Return the columns of each result that is several records with a number in them."""
    query = state.catalog.get("query")
    if not (query and query.built_in and state.plans):
        return {}
    tables = {}
    for id, node in state.snapshot.planned(state.owner).items():
        rows = records_in(load(node.output)) if node.output and node.output[:2] == "[{" else []
        if len(rows) > 1 and any(type(value) in (int, float) for value in rows[0].values()):
            tables[id] = [_column(name, rows) for name in rows[0]]
    return tables


def _column(name: str, rows: list[dict[str, Json]]) -> str:
    """Name a column, with its values if it has only a few labels."""
    values = dict.fromkeys(repr(row.get(name)) for row in rows if isinstance(row.get(name), str))
    few = 0 < len(values) <= min(_MOST_LABELS, len(rows) // 2) and max(map(len, values)) < 40
    return f"{name} ({' or '.join(values)})" if few else name


def with_results(
    arguments: dict[str, Json], tables: dict[str, list[str]], calls: Mapping[str, Node]
) -> dict[str, Json]:
    """Add to the arguments of `query` the earlier results that its SQL names."""
    named = set(re.findall(r"\w+", str(arguments.get("sql"))))
    used = {id: f"${{{{ {id} }}}}" for id in tables if id in named}
    if len(used) == 1 and (id := next(iter(used))) in calls:
        columns = {column.partition(" (")[0] for column in tables[id]}
        given = {name: v for name, v in calls[id].input.items() if name not in columns}
        arguments = arguments | {"sql": _without_repeats(str(arguments["sql"]), given)}
    return {"tables": used, **arguments} if used else arguments


def _without_repeats(sql: str, given: dict[str, Json]) -> str:
    """Drop a condition that only repeats the call's own argument, which is not a column."""
    for name, value in given.items():
        if isinstance(value, str | int):
            same = rf"(?i)(?<![\w.]){re.escape(name)} = (['\"]?){re.escape(str(value))}\1(?![\w.])"
            sql = re.sub(same, "TRUE", sql)
    return sql
