"""Remind a model of the SQL that a kind of question needs, where small models do not find it."""

import re
from collections.abc import Iterator

from pentabus.agents.builtin.quoting import sql_text
from pentabus.agents.planner.context.difference_hint import difference_hint
from pentabus.agents.planner.context.links import links
from pentabus.agents.planner.context.row_hints import row_hints
from pentabus.agents.text.words import words
from pentabus.shared.values import Json

_FIGURES = {
    r"\b(median|percentile|quartile|deviation|variance|correlat)": (
        "The SQL has MEDIAN(x), QUANTILE_CONT(x, q), STDDEV(x), VARIANCE(x) and CORR(x, y)."
    ),
    r"\b(second|2nd)[ -](most|least|best|worst|\w+est)\b": "LIMIT 1 OFFSET 1 gives the second row.",
    r"\b(third|3rd)[ -](most|least|best|worst|\w+est)\b": "LIMIT 1 OFFSET 2 gives the third row.",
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
_RATE = re.compile(r"(?:\w+_)?(?:price|cost|rate|fee|pay)_per_(\w+)|(hour|dai|night|week)ly_\w+")
_COUNTS_GOODS = re.compile(r"(?i)\bhow many (\w+).*\b(sell|sold|buy|bought)\b")
_COUNTS_GROUPS = re.compile(
    r"(?i)\bhow many (?:different )?(\w+) .*\b(?:(?:more|fewer|less) than|at least|over) "
    r"(?:\d+|two|three|four|five|ten) ((?:\w+ )?\w+s)\b"
)
_HAS_NONE = re.compile(
    r"(?i)\b(never|without an?y?|(with|ha(s|ve|d)) no|nobody|no one"
    r"|(not|\w+n['’]t)( \w+){1,3} (any\w*|yet|a single|at all))\b"
)
_ORDINALS = ("first", "second", "third", "fourth")
_QUARTER = re.compile(rf"(?i)\bq(?P<number>[1-4])\b|\b(?P<word>{'|'.join(_ORDINALS)}) quarter\b")
_TOTAL = re.compile(r"\w*(total|amount|revenue|earn|income)\w*")
_EARNS = re.compile(r"(?i)\b(earn\w*|income|spen[dt])\b")
_TAKINGS = re.compile(r"(?i)\w*(revenue|turnover|takings)\w*")
_NOT_GOODS = frozenset(words("times orders days different distinct unique customers people"))


def sql_hints(goal: str, tables: list[dict[str, Json]]) -> list[str]:
    columns = [column for table in tables for column in table["columns"]]
    dates = [column["name"] for column in columns if column["type"] in ("date", "timestamp")]
    hints = _FIGURES | (_DATES if dates else {})
    cued = [hint for cue, hint in hints.items() if re.search(cue, goal, re.IGNORECASE)]
    for found in _QUARTER.finditer(goal) if dates else ():
        number = found["number"] or _ORDINALS.index(found["word"].lower()) + 1
        cued.append(
            f"The {found[0]} is QUARTER({dates[0] if len(dates) == 1 else 'x'}) = {number}."
        )
    factors, word = line_total(tables), _TAKINGS.search(goal)
    if factors and word and not _column(tables, _TAKINGS):
        cued.append(f"A row's {word[0].lower()} is {' * '.join(factors)}.")
    elif factors and _EARNS.search(goal) and not _column(tables, _TOTAL):
        cued.append(f"A row's money is {' * '.join(factors)}.")
    for table, column, parent, key in links(tables)[:1] if _HAS_NONE.search(goal) else ():
        gaps = any(c["name"] == column and c["missing"] for c in columns)
        used = f"SELECT {column} FROM {table}" + f" WHERE {column} IS NOT NULL" * gaps
        cued.append(f"The {parent} with no {table} are: FROM {parent} WHERE {key} NOT IN ({used})")
    cued += difference_hint(goal, tables, factors)
    return [*cued, *row_hints(goal, tables), *_list_hints(goal, columns)]


def _list_hints(goal: str, columns: list[dict[str, Json]]) -> Iterator[str]:
    """Point out a column of lists, such as tags, if the goal names an item of them."""
    said = set(words(goal))
    for column in columns:
        cells = [re.split(r" ?[,;] ?", value) for value in column.get("values", ())]
        alone = {cell[0] for cell in cells if len(cell) == 1}
        listed = alone.intersection(item for cell in cells if len(cell) > 1 for item in cell)
        for item in sorted(item for item in listed if not said.isdisjoint(words(item)))[:1]:
            name = column["name"]
            yield f"A cell of {name} can list several. Use {name} LIKE {sql_text(f'%{item}%')}."


def groups_asked_for(goal: str, tables: list[dict[str, Json]]) -> str | None:
    """Name the column to group by, if the goal asks how many of its values have so many rows."""
    if not (asked := _COUNTS_GROUPS.search(goal)):
        return None
    forms, counted = (words(asked[1]), [*words(asked[1]), "id"]), set(words(asked[2]))
    numbers = (words(c["name"]) for t in tables for c in t["columns"] if c["type"] != "text")
    if any(counted.intersection(name) and "id" not in name for name in numbers):
        return None  # the number is in a column
    for table in tables:
        for at, column in enumerate(table["columns"]):
            cells = [str(row[at]) for row in table["rows"]]
            if words(column["name"]) in forms and len(set(cells)) < len(cells):
                return str(column["name"])
    return None


def line_total(tables: list[dict[str, Json]]) -> tuple[str, str] | None:
    """Name the columns of a quantity and a price, whose product is a row's money."""
    quantity, price = _column(tables, _QUANTITY), _column(tables, _PRICE)
    if rate := _RATE.fullmatch(_column(tables, _RATE) or ""):
        unit = (rate[1] or rate[2]).replace("dai", "day")
        quantity, price = _column(tables, re.compile(rf"{unit}s(_\w+)?")), rate[0]
    return (quantity, price) if quantity and price else None


def quantity_asked_for(goal: str, tables: list[dict[str, Json]]) -> str | None:
    """Name the column to add up, if the goal asks how many goods were sold or bought."""
    goods = _COUNTS_GOODS.search(goal)
    return _column(tables, _QUANTITY) if goods and _NOT_GOODS.isdisjoint(words(goods[1])) else None


def _column(tables: list[dict[str, Json]], form: re.Pattern[str]) -> str | None:
    names = (column["name"].lower() for table in tables for column in table["columns"])
    return next(filter(form.fullmatch, names), None)


def join_hints(tables: list[dict[str, Json]]) -> list[str]:
    return [f"-- {k.table}.{k.column} can be joined with {k.parent}.{k.key}" for k in links(tables)]
