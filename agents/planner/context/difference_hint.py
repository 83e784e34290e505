"""Give the form of the query for a goal that compares two groups of rows, such as two months."""

import re
from collections.abc import Iterator

from pentabus.agents.builtin.quoting import sql_text
from pentabus.agents.text.dates import MONTHS
from pentabus.agents.text.words import mentions, words
from pentabus.shared.values import Json

_ASKS = re.compile(r"(?i)\b(difference|gap|by how (many|much)|how (many|much) (more|less|\w+er))\b")
_SECOND_IS_MORE = re.compile(r"(?i)\b(fewer|less|lower|cheaper|from\b.*\bto)\b")
_AVERAGE = re.compile(r"(?i)\b(average|mean)\b")
_MONEY = re.compile(r"amount|cost|fee|price|revenue|salary|sales|total")
_COUNTS = re.compile(r"(?i)\bhow many\b")
_TRADES = re.compile(r"(?i)\bhow many\b.*\b(sell|sold|buy|bought)\b")


def difference_hint(
    goal: str, tables: list[dict[str, Json]], factors: tuple[str, str] | None
) -> Iterator[str]:
    """`factors` are the columns of a quantity and a price, if the tables have them."""
    pairs = [pair for table in tables for pair in _pairs(goal, table)] if _ASKS.search(goal) else []
    if len(pairs) == 1:
        tests = reversed(pairs[0]) if _SECOND_IS_MORE.search(goal) else pairs[0]
        figure = _figure(goal, tables, factors)
        yield "Use " + " - ".join(f"{figure} FILTER (WHERE {test})" for test in tests)


def _pairs(goal: str, table: dict[str, Json]) -> Iterator[list[str]]:
    """Yield the conditions of two values of a column that the goal names, in the goal's order."""
    for at, column in enumerate(table["columns"]):
        name, labels = column["name"], column.get("mentioned") or column.get("values", ())
        cells = [str(row[at]) for row in table["rows"]]
        if column["type"] in ("date", "timestamp"):
            months = {m.title(): f"MONTH({name}) = {n}" for n, m in enumerate(MONTHS, 1)}
            years = {year: f"YEAR({name}) = {year}" for year in re.findall(r"\b20\d\d\b", goal)}
            choices = [months, years] if not re.search(r"\b\d\d?(st|nd|rd|th)?\b", goal) else []
        elif len(set(cells)) < len(cells) or 0 < len(column.get("values", ())) < table["count"]:
            choices = [{label: f"{name} = {sql_text(label)}" for label in labels}]
        else:
            continue
        for tests in choices:
            named = [label for label in tests if mentions(goal, label)]
            if len(named) == 2:
                named.sort(key=lambda label: goal.lower().find(label.lower()))
                yield [tests[label] for label in named]


def _figure(goal: str, tables: list[dict[str, Json]], factors: tuple[str, str] | None) -> str:
    columns = (column for table in tables for column in table["columns"])
    amounts = {c["name"] for c in columns if c["type"] in ("integer", "number")}
    amounts = {name for name in amounts if "id" not in words(name)}
    named = [name for name in amounts if not set(words(name)).isdisjoint(words(goal))]
    whole = [name for name in named if set(words(name)) <= set(words(goal))]
    likely = whole or named or [name for name in amounts if _MONEY.search(name)] or [*amounts]
    amount = likely[0] if len(likely) == 1 else "<column>"
    if factors and amount in factors and not named:
        amount = factors[0] if _TRADES.search(goal) else " * ".join(factors)
    if _AVERAGE.search(goal):
        return f"AVG({amount})"
    return (
        "COUNT(*)"
        if _COUNTS.search(goal) and not (named or _TRADES.search(goal))
        else f"SUM({amount})"
    )
