"""Send back a query that does not fit the goal, or whose result is in doubt."""

import re
from collections.abc import Iterator, Sequence

from pentabus.agents.planner.checks.objections import demand_call
from pentabus.agents.planner.checks.query_faults import faults_of
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import Observation
from pentabus.agents.text import intent
from pentabus.agents.text.words import mentions, words
from pentabus.shared.messages import Expand
from pentabus.shared.plan import Node
from pentabus.shared.values import dump

_EMPTY = "That query found nothing, so check its conditions."
_UNSUMMED = "The question asks for one figure, so the query needs SUM, COUNT or AVG."
_NONE_MISSING = "That query found nothing. Check which table has the rows, and which lacks them."
_FINDS_MISSING = re.compile(r"(?is)\b(NOT IN ?\( ?SELECT|NOT EXISTS|EXCEPT|LEFT JOIN.* IS NULL)\b")
_MULTIPLIED = "That join counts rows several times, so its figures are wrong."
# The words with which a model speaks of tables, or of what is to be worked out from them.
_ABOUT_TABLES = frozenset(
    words(
        "table column row data file csv question no not total sum count number average mean "
        "percentage share difference most least highest lowest many much more"
    )
)


def to_queries(state: PlannerState, nodes: Sequence[Node]) -> Expand | None:
    queries = (str(node.input.get("sql")) for node in nodes if node.action == "query")
    faults = (fault for sql in queries for fault in faults_of(state, sql))
    return demand_call(state, (f"Your query was not run, because {fault}" for fault in faults))


def to_giving_up(state: PlannerState, reason: str) -> Expand | None:
    """Ask for a query, unless the reason names something of the goal that no table has."""
    known = state.findings.table_words()
    said = set(words(reason)) & set(words(state.goal)) - _ABOUT_TABLES
    is_derived = len(said & known) >= 2  # such as the gap between two columns
    if state.calls or not known or state.findings.missing or (said - known and not is_derived):
        return None
    return demand_call(state, ["Write the query with the columns above."])


def doubt(state: PlannerState) -> str:
    """Say why the query that has just run should be written again. Each reason is given once."""
    queries = [call for call in state.calls if call.tool == "query"]
    if not (queries and state.has_just_called):
        return ""
    *earlier, latest = [_flaw(call, state.goal) for call in queries]
    if not latest or latest in earlier:
        return ""
    if latest == _MULTIPLIED and (view := state.comparison):
        return f"{latest} Write it again, on {view.name}."
    where = "".join(f" {hint}" for hint in _elsewhere(state, dump(queries[-1].arguments)))
    return f"{latest}{where} Write it again."


def _flaw(query: Observation, goal: str) -> str:
    if not isinstance(result := query.output, dict):
        return ""
    if result.get("rows") in ([], [[0]]) and _FINDS_MISSING.search(dump(query.arguments)):
        return _NONE_MISSING
    if result.get("rows") in ([], [[None]]) or "; the nearest values" in str(result.get("notes")):
        return _EMPTY
    if "counts rows several times" in str(result.get("notes")):
        return _MULTIPLIED
    rows = result.get("rows", ())
    are_numbers = len(rows) > 2 and all(type(c) in (int, float) for row in rows for c in row)
    return (
        _UNSUMMED if are_numbers and len(rows[0]) == 1 and intent.asks_for_one_figure(goal) else ""
    )


def _elsewhere(state: PlannerState, sql: str) -> Iterator[str]:
    """Find a value in a query that belongs to a table which the query leaves out."""
    quoted = {text.strip("%").casefold() for text in re.findall(r"'([^']+)'", sql)}
    for table in state.findings.tables:
        for column in table["columns"] if not mentions(sql, table["table"]) else ():
            for value in (v for v in column.get("values", ()) if v.casefold() in quoted):
                name = table["table"]
                yield f"'{value}' is a value of {name}.{column['name']}, so JOIN {name}."
