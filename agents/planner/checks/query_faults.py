"""Find where a query does not say what its goal says. No check runs the query."""

import re
from collections.abc import Iterator

from pentabus.agents.planner.checks.comparison_faults import comparison_faults
from pentabus.agents.planner.context.links import links
from pentabus.agents.planner.context.sql_hints import (
    groups_asked_for,
    line_total,
    quantity_asked_for,
)
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text.words import mentions, words

# Dates and numbers are left out, since a goal may give them in other words.
_FILTER = re.compile(
    r"(?i)\b(?:WHERE|AND) (?:\w+\.)?([a-z_]\w*) "
    r"((?:!?= |<> |(?:NOT )?IN \()'(?!\d{4}-)([^']*(?:', ?'[^']*)*)'\)?)"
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
_SHARE = re.compile(r"(?i)\b(percent(?:age)?|proportion|(?<=what )share|rate)\b")
_COUNT_OF = re.compile(r"(?i)\bCOUNT\((?:\w+\.)?(\w+s)\)")
_WITH_ITSELF = re.compile(
    r"(?i)\b((?:COUNT|SUM|AVG)\([\w.*]+\))(?: \* [\d.]+)? ([-/]) \1(?! (OVER|FILTER))"
)
_STATISTIC = re.compile(r"(?i)\b(median|mode|quantile\w*|stddev\w*|var\w+|corr)\s*\(")
_FROM_ONE_TABLE = re.compile(
    r"(?is)\s*SELECT (?:(?!SELECT).)*? FROM (?P<table>\w+)"
    r"(?: (?:WHERE|GROUP|ORDER) (?:(?!SELECT).)*|;?\s*$)"
)
_LEAST = re.compile(r"(?i)\bthe (fewest|least|lowest|smallest|cheapest|shortest)\b")
_MOST = re.compile(r"(?i)\b(most|highest|largest|biggest|longest|best|top|rank\w*|place\w*)\b")
_TOP_ROW = re.compile(r"(?i)ORDER BY [^,]* DESC LIMIT 1\b")
_IN_ANOTHER = re.compile(
    r"(?i)\b(\w+) (?:NOT IN|IN|=) \( ?SELECT (?:DISTINCT )?(?:\w+\.)?(\w+) FROM (\w+)"
)


def faults_of(state: PlannerState, sql: str) -> Iterator[str]:
    """Yield each fault as the end of the sentence "It was not run, because"."""
    yield from _counted_tests(sql)
    yield from _compared_with_itself(sql)
    yield from _wrong_keys(state, sql)
    yield from _missing_joins(state, sql)
    if state.calls:  # its conditions may come from a result
        return
    request = state.request_with_instructions
    yield from _wrong_dates(request, sql)
    yield from _missing_name(state.goal, sql)
    yield from _wrong_order(state.goal, sql)
    yield from comparison_faults(state.goal, sql)
    yield from _wrong_functions(state, request, sql)
    yield from _unasked_filters(state, request, sql)


def _counted_tests(sql: str) -> Iterator[str]:
    for test in _COUNTED_TEST.findall(sql):
        yield f"COUNT counts a false value too. Write COUNT(*) FILTER (WHERE {test})."


def _compared_with_itself(sql: str) -> Iterator[str]:
    if found := _WITH_ITSELF.search(sql):
        part = f"{found[1]} FILTER (WHERE ...)"
        form = f"100.0 * {part} / {found[1]}" if found[2] == "/" else f"{part} - {part}"
        yield f"it has {found[1]} of the same rows twice. Move the condition: {form}."


def _column_names(state: PlannerState) -> dict[str, set[str]]:
    return {t["table"]: {c["name"] for c in t["columns"]} for t in state.findings.tables}


def _wrong_keys(state: PlannerState, sql: str) -> Iterator[str]:
    """Find an id that is looked for in another column of a table which has that id too."""
    columns = _column_names(state)
    for key, selected, table in _IN_ANOTHER.findall(sql):
        has_both = {key, selected} <= columns.get(table, set())
        if has_both and key.endswith("_id") and not selected.endswith("_id"):
            yield f"{selected} is no {key}. Write SELECT {key} FROM {table}."


def _missing_joins(state: PlannerState, sql: str) -> Iterator[str]:
    """Find a column that is taken from one table, and belongs to a table linked to it."""
    columns = _column_names(state)
    if not (select := _FROM_ONE_TABLE.match(re.sub("'[^']*'", "", sql))):
        return
    table, text = select["table"], select[0]
    used = set(re.findall(r"\w+", text)) - set(re.findall(r"(?i)\bAS (\w+)", text)) - {table}
    for link in links(state.findings.tables):
        other = {link.table: link.parent, link.parent: link.table}.get(table)
        for name in sorted(used & columns[other] - columns[table])[:1] if other else ():
            on = f"{link.table}.{link.column} = {link.parent}.{link.key}"
            yield f"{name} is in {other}. Write FROM {table} JOIN {other} ON {on}."


def _wrong_order(goal: str, sql: str) -> Iterator[str]:
    least = _LEAST.search(goal)
    if least and _TOP_ROW.search(sql) and not _MOST.search(goal):
        yield f"the goal asks for the {least[1].lower()}, and DESC gives the most. Use ASC."


def _wrong_dates(request: str, sql: str) -> Iterator[str]:
    for column, month, year in _ONE_DAY.findall(sql) if not _NAMES_A_DAY.search(request) else ():
        whole = f"month, write strftime('%Y-%m', {column}) = '{month}'"
        if year in request and not _MONTH.search(request):
            whole = f"year, write YEAR({column}) = {year}"
        yield f"the goal is not about one day. For the whole {whole}."
    if not _NAMES_A_TIME.search(request) and (test := _DATE_FILTER.search(sql)):
        yield f"the goal names no date. Leave out {test[1]}, and any other condition like it."


def _missing_name(goal: str, sql: str) -> Iterator[str]:
    asks = _ASKS_WHICH_ONE.search(goal)
    if asks and _ONLY_A_FIGURE.match(sql) and not _ASKS_WHEN.search(goal):
        yield (
            f"the goal asks {asks[1].lower()}, and it gives only a figure. "
            "Select the name too, with ORDER BY and LIMIT."
        )


def _wrong_functions(state: PlannerState, request: str, sql: str) -> Iterator[str]:
    unstored = set(words(request)) - state.findings.table_words()  # a Total needs no SUM
    for word, (function, found) in _AGGREGATES.items():
        if unstored.issuperset(words(word)) and not (found.search(sql) or _STATISTIC.search(sql)):
            yield f"the goal asks for the {word} of several rows. Use {function}."
    share, adds_up = _SHARE.search(state.goal), re.search(r"(?i)\b(COUNT|SUM)\(", sql)
    if (
        share
        and unstored.issuperset(words(share[1]))
        and adds_up
        and not re.search(r"(?i)/|AVG", sql)
    ):
        yield f"a {share[1].lower()} is a part divided by the whole, and it does not divide."
    tables = state.findings.tables
    numbers = {
        c["name"] for t in tables for c in t["columns"] if c["type"] in ("integer", "number")
    }
    for name in numbers.intersection(_COUNT_OF.findall(sql)):
        if mentions(state.goal, name) and len(re.findall(rf"\b{name}\b", sql)) == 1:
            yield f"COUNT counts rows, and a row can have several {name}. Use SUM({name})."
    if (quantity := quantity_asked_for(state.goal, tables)) and _COUNTS.match(sql):
        yield f"COUNT counts rows, and a row can have several. Use SUM({quantity})."
    if (factors := line_total(tables)) and "price" not in request.lower():
        quantity, price = factors
        if re.search(rf"(?i)\bSUM\((\w+\.)?{price}\)", sql):
            yield f"a row's money is {quantity} * {price}. Use SUM({quantity} * {price})."
    if (name := groups_asked_for(state.goal, tables)) and not mentions(sql, "HAVING"):
        yield (
            f"it does not count the rows of each {name}. Use SELECT COUNT(*) FROM "
            f"(SELECT {name} FROM ... GROUP BY {name} HAVING COUNT(*) ...)."
        )


def _unasked_filters(state: PlannerState, request: str, sql: str) -> Iterator[str]:
    """The model may insist on a condition. If it only tries another value, that is a guess."""
    asked, raised = set(words(request)), " ".join(turn.objection for turn in state.turns)
    conditions, unasked = list(_FILTER.finditer(sql)), []
    for found in conditions:
        column, test, value = found.groups()
        similar = any(w[:4] == other[:4] for w in words(f"{column} {value}") for other in asked)
        is_alone = [other[1] for other in conditions].count(column) == 1
        insists = is_alone and f"ask for {column} {test}" in raised
        if similar or insists or any(mentions(request, v) for v in re.split("', ?'", value)):
            continue
        if f"ask for {column} " in raised:
            yield f"the goal does not need {column} {test}. Write: {_without(sql, found)}"
        unasked.append(f"does not ask for {column} {test}")
    if unasked and "does not ask for" not in raised:
        yield f"the goal {', and '.join(unasked)}. Use only the conditions that the goal needs."


def _without(sql: str, condition: re.Match[str]) -> str:
    before, after = sql[: condition.start()].rstrip(), sql[condition.end() :]
    if condition[0].upper().startswith("WHERE"):
        after = re.sub(r"(?i)^\s+AND\b", " WHERE", after)
    return before + after
