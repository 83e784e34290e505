"""Send back a query that does not fit the goal, or a reply that does not fit the tables.

Like the other objections, these use no model, and each is raised only once.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from pentabus.agents.models.text import as_text
from pentabus.agents.planner.objections import first_new
from pentabus.agents.planner.query_faults import faults_of
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import Observation
from pentabus.agents.text import intent
from pentabus.agents.text.words import mentions, words
from pentabus.shared.messages import Expand
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, dump

_EMPTY = "That query found nothing, so check its conditions."
_UNSUMMED = "The question asks for one figure, so the query needs SUM, COUNT or AVG."
_SEVERAL = "That query gave several figures. Write one that works out the figure asked for."
_NONE_MISSING = "That query found nothing. Check which table has the rows, and which lacks them."
_FINDS_MISSING = re.compile(r"(?is)\b(NOT IN ?\( ?SELECT|NOT EXISTS|EXCEPT|LEFT JOIN.* IS NULL)\b")
_SAID_IN_WORDS = range(21)  # "none", "three"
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
    return _insist(state, (f"Your query was not run, because {fault}" for fault in faults))


def to_giving_up(state: PlannerState, reason: str) -> Expand | None:
    """Ask for a query, unless the reason names something of the goal that no table has."""
    known = state.findings.table_words()
    said = set(words(reason)) & set(words(state.goal)) - _ABOUT_TABLES
    is_derived = len(said & known) >= 2  # such as the gap between two columns
    if state.calls or not known or state.findings.missing or (said - known and not is_derived):
        return None
    return _insist(state, iter(["Write the query with the columns above."]))


def to_answer(state: PlannerState, reply: Json) -> Expand | None:
    """Send back a reply that gives another label than its query found, or leaves its figure out."""
    if len(_figures_left_out(state, reply)) > 1 and (objection := _insist(state, iter([_SEVERAL]))):
        return objection
    return first_new(state, _contradictions(state, reply), reply)


def in_place_of(state: PlannerState, reply: Json) -> Json:
    """If the model insists on a text that contradicts the one row found, answer with that row."""
    if isinstance(reply, str) and any(_out_of_nothing(state, reply)):
        return "The query found no rows."
    result = _only_row(state)
    if not (result and isinstance(reply, str) and any(_contradictions(state, reply))):
        return reply
    if len(result) == 1 and isinstance(name := result[0][1], str):
        return name
    return ", ".join(f"{column}: {as_text(cell)}" for column, cell in result)


def _only_row(state: PlannerState) -> list[tuple[str, Json]]:
    last = state.calls[-1].output if state.calls and state.calls[-1].tool == "query" else None
    if not isinstance(last, dict) or len(rows := last.get("rows", ())) != 1:
        return []
    return list(zip(last.get("columns", ()), rows[0], strict=False))


def _contradictions(state: PlannerState, reply: Json) -> Iterator[str]:
    results = [call.output for call in state.calls if call.tool == "query" and not call.error]
    found = dump([result.get("rows") for result in results if isinstance(result, dict)])
    columns = (column for table in state.findings.tables for column in table["columns"])
    faults = []
    for labels in (column.get("values", ()) for column in columns):
        right = [label for label in labels if dump(label) in found]
        said = [label for label in labels if mentions(as_text(reply), label)]
        if right and said and not {*said} & {*right} and not mentions(state.goal, said[0]):
            faults.append(f"Not accepted: the query found {', '.join(right)}, and not {said[0]}.")
    if figures := _figures_left_out(state, reply):
        faults.append(f"Not accepted: give the figure. The query found {dump(figures)[1:-1]}.")
    return chain(faults, _other_name(state, as_text(reply)), _out_of_nothing(state, as_text(reply)))


def _figures_left_out(state: PlannerState, reply: Json) -> list[Json]:
    """Return the numbers in the one row found, if one is asked for and the reply has none."""
    asks = intent.asks_how_much(state.goal) and not state.is_large_model
    if not (asks and isinstance(reply, str)) or re.search(r"\d", reply):
        return []
    figures = [cell for _, cell in _only_row(state) if type(cell) in (int, float)]
    return [] if len(figures) == 1 and figures[0] in _SAID_IN_WORDS else figures


def _other_name(state: PlannerState, reply: str) -> Iterator[str]:
    """Find a reply that names nothing of the one row found, but a sample row or half a name."""
    found = [cell for _, cell in _only_row(state) if isinstance(cell, str)]
    if not found or any(mentions(reply, cell) for cell in found):
        return
    if copied := _sample_in(state, reply):
        yield f"Not accepted: the query found {', '.join(found)}, and not {copied}."
    elif any(cell.startswith(f"{reply} ") for cell in found):
        yield f"Not accepted: the query found {', '.join(found)}. Give it in full."
    elif _is_unrelated(state, reply, found):
        yield f"Not accepted: the query found {', '.join(found)}. Give that."


def _is_unrelated(state: PlannerState, reply: str, found: list[str]) -> bool:
    """Say whether a small model, asked for a name, gives none of the words of the names found."""
    is_name = not re.search(r"\d", "".join(found)) and len(found) == len(_only_row(state))
    asks = intent.asks_which(state.goal) and not state.is_large_model and len(state.calls) == 1
    return is_name and asks and set(words(reply)).isdisjoint(words(" ".join(found)))


def _out_of_nothing(state: PlannerState, reply: str) -> Iterator[str]:
    results = [call.output for call in state.calls if not call.error]
    is_empty = results and all(isinstance(r, dict) and r.get("rows") == [] for r in results)
    if is_empty and not intent.denies(reply) and (copied := _sample_in(state, reply)):
        yield f"Not accepted: the query found nothing, and not {copied}."


def _sample_in(state: PlannerState, reply: str) -> str | None:
    """Return a cell of the sample rows that the reply names, and the goal does not."""
    tables = state.findings.tables
    cells = (c for table in tables for row in table["rows"] for c in row if isinstance(c, str))
    named = (cell for cell in cells if len(cell) > 1 and mentions(reply, cell))
    return next((cell for cell in named if not mentions(state.goal, cell)), None)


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


def _insist(state: PlannerState, objections: Iterator[str]) -> Expand | None:
    """Raise an objection to which the only answer is a call."""
    objection = first_new(state, objections)
    state.memo.must_call = bool(objection)
    return objection
