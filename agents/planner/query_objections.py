"""Send back a query that does not fit the goal, or a reply that does not fit the tables.

Like the other objections, these use no model, and each is raised only once.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from pentabus.agents.models.text import as_text
from pentabus.agents.planner.context.sql_hints import quantity_asked_for
from pentabus.agents.planner.objections import first_new
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.agents.text.words import words
from pentabus.shared.messages import Expand
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, dump

# Dates and numbers are left out, since a goal may give them in other words.
_FILTER = re.compile(
    r"(?i)\b(?:WHERE|AND) (?:\w+\.)?([a-z_]\w*) ((?:!?= |<> |NOT IN \()'(?!\d{4}-)([^']*)'\)?)"
)
_ONE_DAY = re.compile(r"(?i)\b(?:WHERE|AND) ([\w.]+) = '((\d{4})-\d\d)-\d\d'")
_MONTH = re.compile(r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|month)|\d[-/.]\d")
_DATE_FILTER = re.compile(r"(?i)\b(?:WHERE|AND) ([\w.]+ (?:[<>]?=|[<>]|BETWEEN) '\d{4}-\d\d-\d\d')")
_NAMES_A_TIME = re.compile(
    r"(?i)\d|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|day|today|yesterday|week|month|"
    r"quarter|year|spring|summer|autumn|fall|winter|first|last|late|early|earli|recent|new|old)"
    r"(?!s\b)|[^\x00-\x7f]"
)
_NAMES_A_DAY = re.compile(
    r"(?i)\b(\d\d?(st|nd|rd|th)?|first|last day|today|yesterday|tomorrow|new year|christmas)\b"
)
_ASKS_WHICH_ONE = re.compile(r"(?i)(?:^|[.,:;-] )(?:(?:in|on|at|for) )?(who|which)\b(?=.*\?)")
_ASKS_WHEN = re.compile(r"(?i)\bwhich (is|was)\b.*\b(day|date|year)\b")
_ONLY_A_FIGURE = re.compile(r"(?i)\s*SELECT (MAX|MIN|SUM|AVG|COUNT)\([^()]*\)( AS \w+)? FROM\b")
_COUNTS = re.compile(r"(?i)\s*SELECT COUNT\(")
_COUNTED_TEST = re.compile(r"(?i)\bCOUNT\((?:DISTINCT )?([\w.`\"]+ ?(?:=|<>|[<>!]=?) ?[^()]+)\)")
_AGGREGATES = {
    "total": ("SUM or COUNT", re.compile(r"(?i)\b(sum|count\w*|total)\s*\(|[*+]")),
    "average": ("AVG", re.compile(r"(?i)\b(avg|mean)\s*\(|[*/]")),
}
_EMPTY = "That query found nothing, so check its conditions."
_UNSUMMED = "The question asks for one figure, so the query needs SUM, COUNT or AVG."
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
    faults = (fault for sql in queries for fault in _faults(state, sql))
    return _insist(state, (f"Your query was not run, because {fault}" for fault in faults))


def to_giving_up(state: PlannerState, reason: str) -> Expand | None:
    """Ask for a query, unless the reason names something of the goal that no table has."""
    known = _table_words(state)
    said = set(words(reason)) & set(words(state.goal)) - _ABOUT_TABLES
    is_derived = len(said & known) >= 2  # such as the gap between two columns
    if state.calls or not known or state.findings.missing or (said - known and not is_derived):
        return None
    return _insist(state, iter(["Write the query with the columns above."]))


def to_answer(state: PlannerState, reply: Json) -> Expand | None:
    """Send back a reply that gives another label than the one that its query found."""
    return first_new(state, _contradictions(state, reply), reply)


def in_place_of(state: PlannerState, reply: Json) -> Json:
    """If the model insists on a text that contradicts the one row found, answer with that row."""
    result = _only_row(state)
    if not (result and isinstance(reply, str) and any(_contradictions(state, reply))):
        return reply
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
        said = [label for label in labels if _mentions(as_text(reply), label)]
        if right and said and not {*said} & {*right} and not _mentions(state.goal, said[0]):
            faults.append(f"Not accepted: the query found {', '.join(right)}, and not {said[0]}.")
    return chain(faults, _copied_sample(state, as_text(reply)))


def _copied_sample(state: PlannerState, reply: str) -> Iterator[str]:
    """Find a reply that names a cell of the sample rows, and none of the one row that was found."""
    found = [cell for _, cell in _only_row(state) if isinstance(cell, str)]
    tables = state.findings.tables
    cells = (c for table in tables for row in table["rows"] for c in row if isinstance(c, str))
    copied = (
        c for c in cells if len(c) > 1 and _mentions(reply, c) and not _mentions(state.goal, c)
    )
    if found and not any(_mentions(reply, cell) for cell in found) and (cell := next(copied, None)):
        yield f"Not accepted: the query found {', '.join(found)}, and not {cell}."


def doubt(state: PlannerState) -> str:
    """Say why the query that has just run should be written again. Each reason is given once."""
    queries = [call for call in state.calls if call.tool == "query"]
    if not (queries and state.has_just_called):
        return ""
    *earlier, latest = [_flaw(call.output, state.goal) for call in queries]
    if not latest or latest in earlier:
        return ""
    if latest == _MULTIPLIED and (view := state.comparison):
        return f"{latest} Write it again, on {view.name}."
    where = "".join(f" {hint}" for hint in _elsewhere(state, dump(queries[-1].arguments)))
    return f"{latest}{where} Write it again."


def _flaw(result: Json, goal: str) -> str:
    if not isinstance(result, dict):
        return ""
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
        for column in table["columns"] if not _mentions(sql, table["table"]) else ():
            for value in (v for v in column.get("values", ()) if v.casefold() in quoted):
                name = table["table"]
                yield f"'{value}' is a value of {name}.{column['name']}, so JOIN {name}."


def _mentions(text: str, label: str) -> bool:
    return bool(re.search(rf"(?i)(?<!\w){re.escape(label)}(?!\w)", text))


def _insist(state: PlannerState, objections: Iterator[str]) -> Expand | None:
    """Raise an objection to which the only answer is a call."""
    objection = first_new(state, objections)
    state.memo.must_call = bool(objection)
    return objection


def _table_words(state: PlannerState) -> set[str]:
    return {word for file in state.findings.files if file.tables for word in file.table_words()}


def _faults(state: PlannerState, sql: str) -> Iterator[str]:
    request = "\n".join([*state.instructions(), state.request_text])
    for test in _COUNTED_TEST.findall(sql):
        yield f"COUNT counts a false value too. Write COUNT(*) FILTER (WHERE {test})."
    if state.calls:  # its conditions may come from a result
        return
    for column, month, year in _ONE_DAY.findall(sql) if not _NAMES_A_DAY.search(request) else ():
        whole = f"month, write strftime('%Y-%m', {column}) = '{month}'"
        if year in request and not _MONTH.search(request):
            whole = f"year, write YEAR({column}) = {year}"
        yield f"the goal is not about one day. For the whole {whole}."
    asks = _ASKS_WHICH_ONE.search(state.goal)
    if asks and _ONLY_A_FIGURE.match(sql) and not _ASKS_WHEN.search(state.goal):
        yield (
            f"the goal asks {asks[1].lower()}, and it gives only a figure. "
            "Select the name too, with ORDER BY and LIMIT."
        )
    if not _NAMES_A_TIME.search(request) and (test := _DATE_FILTER.search(sql)):
        yield f"the goal names no date. Leave out {test[1]}, and any other condition like it."
    asked = set(words(request))
    unstored = asked - _table_words(state)  # a column named Total needs no SUM
    for word, (function, found) in _AGGREGATES.items():
        if unstored.issuperset(words(word)) and not found.search(sql):
            yield f"the goal asks for the {word} of several rows. Use {function}."
    if (quantity := quantity_asked_for(state.goal, state.findings.tables)) and _COUNTS.match(sql):
        yield f"COUNT counts rows, and a row can have several. Use SUM({quantity})."
    for column, test, value in _FILTER.findall(sql) if not state.turns else ():
        similar = any(w[:4] == other[:4] for w in words(f"{column} {value}") for other in asked)
        if not (similar or _mentions(request, value)):
            yield (
                f"the goal does not ask for {column} {test}. "
                "Use only the conditions that the goal needs."
            )
