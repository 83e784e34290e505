"""Remind a model of the SQL that a kind of question needs, where small models do not find it."""

import re
from itertools import permutations

from pentabus.agents.text.words import words
from pentabus.shared.values import Json

_STATISTICS = {
    r"\b(median|percentile|quartile|deviation|variance|correlat)": (
        "The SQL has MEDIAN(x), QUANTILE_CONT(x, q), STDDEV(x), VARIANCE(x) and CORR(x, y)."
    ),
}
_DATES = {
    r"\b(weekends?|weekdays?|day of the week|(mon|tues|wednes|thurs|fri|satur|sun)days?)\b": (
        "DAYNAME(x) gives a date's day of the week, such as 'Saturday'."
    ),
    r"\b(how (many days|long)|in (days|nights))\b": (
        "DATEDIFF(later, earlier) gives the days between two dates."
    ),
    r"\b(which|what|each|per|by|best|worst|busiest) month\b": (
        "strftime('%Y-%m', x) gives a date's month."
    ),
}
_QUANTITY = re.compile(r"qty|quantity|units|(units|quantity|qty)_(sold|ordered)")
_PRICE = re.compile(r"(unit_)?price(_each)?")
_COUNTS_GOODS = re.compile(r"(?i)\bhow many (\w+).*\b(sell|sold|buy|bought)\b")
_TAKINGS = re.compile(r"(?i)\w*(revenue|turnover|takings)\w*")
_NOT_GOODS = frozenset(words("times orders days different distinct unique customers people"))


def sql_hints(goal: str, tables: list[dict[str, Json]]) -> list[str]:
    columns = [column for table in tables for column in table["columns"]]
    has_dates = any(column["type"] in ("date", "timestamp") for column in columns)
    hints = _STATISTICS | (_DATES if has_dates else {})
    cued = [hint for cue, hint in hints.items() if re.search(cue, goal, re.IGNORECASE)]
    quantity, price = _column(tables, _QUANTITY), _column(tables, _PRICE)
    if quantity and price and (word := _TAKINGS.search(goal)) and not _column(tables, _TAKINGS):
        cued.append(f"A row's {word[0].lower()} is {quantity} * {price}.")
    return cued


def quantity_asked_for(goal: str, tables: list[dict[str, Json]]) -> str | None:
    """Name the column to add up, if the goal asks how many goods were sold or bought."""
    goods = _COUNTS_GOODS.search(goal)
    return _column(tables, _QUANTITY) if goods and _NOT_GOODS.isdisjoint(words(goods[1])) else None


def _column(tables: list[dict[str, Json]], form: re.Pattern[str]) -> str | None:
    names = (column["name"].lower() for table in tables for column in table["columns"])
    return next(filter(form.fullmatch, names), None)


def join_hints(tables: list[dict[str, Json]]) -> list[str]:
    """Name the columns that link two tables: `client_id` in both, or in one and `clients.id`."""
    names = {table["table"]: [c["name"] for c in table["columns"]] for table in tables}
    links = {}
    for one, other in permutations(names, 2):
        for name in (n for n in names[one] if n.endswith("_id") and names[one] != names[other]):
            is_its_id = "id" in names[other] and words(name[:-3]) == words(other)
            if key := name if name in names[other] else "id" if is_its_id else None:
                ends = f"{one}.{name}", f"{other}.{key}"
                links[frozenset(ends)] = "-- {} can be joined with {}".format(*ends)
    return list(links.values())
