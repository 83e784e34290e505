"""Tell a model how to reach rows by way of one that the goal names, or by the file's order."""

import re
from collections.abc import Iterator

from pentabus.agents.builtin.quoting import sql_text
from pentabus.agents.text import intent
from pentabus.agents.text.words import mentions, words
from pentabus.shared.values import Json

_NEIGHBOUR = re.compile(
    r"(?i)\b(?:next|previous|listed|comes?|came|appears?|ranked|immediately|directly|right|just)\b"
    r".{0,60}?\b(?:(?P<later>after|below)|before|above) (?P<rest>.*)"
)
_SAME = re.compile(r"(?i)\bthe same (?P<what>(?:\w+ ){1,4}?)as (?P<rest>.*)")
_LAST_ROW = re.compile(r"(?i)\b(last|bottom) (\w+ ){0,2}(listed|row|[io]n the (list|table|file))\b")
_PAIR_FORMS = {
    r"\bdifference\b|\bhow (many|much) (more|fewer|less|\w+er)\b": "SELECT MAX(x) - MIN(x) {rows}",
    r"\b(combined|together|in total|between them)\b": "SELECT SUM(x) {rows}",
    r"\b(which|who)\b.* or ": "SELECT {column} {rows} ORDER BY ... LIMIT 1",
}
_NEAR_WORDS = 6


def row_hints(goal: str, tables: list[dict[str, Json]]) -> Iterator[str]:
    if len(tables) != 1:
        return
    [table] = tables
    if _LAST_ROW.search(goal):
        yield "ORDER BY rowid DESC LIMIT 1 gives the last row."
    yield from _pair_hints(goal, table)
    asked = None if intent.asks_for_a_figure(goal) else _NEIGHBOUR.search(goal)
    if asked and (row := _named_row(asked["rest"], table)):
        name, step = table["table"], "MAX(rowid) + 1" if asked["later"] else "MIN(rowid) - 1"
        test = f"rowid = (SELECT {step} FROM {name} WHERE {' = '.join(row)})"
        yield f"Select the column that is asked for, FROM {name} WHERE {test}"
    if (asked := _SAME.search(goal)) and (row := _named_row(asked["rest"], table)):
        what = set(words(asked["what"]))
        shared = [c["name"] for c in table["columns"] if what >= set(words(c["title"]) or [""])]
        for column in shared[:1]:
            theirs = f"SELECT {column} FROM {table['table']} WHERE {' = '.join(row)}"
            yield f"Those rows are: WHERE {column} IN ({theirs}) AND {' <> '.join(row)}"


def _pair_hints(goal: str, table: dict[str, Json]) -> Iterator[str]:
    """Give the query's form if the goal compares or adds two rows, which it names."""
    form = next((f for cue, f in _PAIR_FORMS.items() if re.search(cue, goal, re.IGNORECASE)), None)
    if not form:
        return
    for at, column in enumerate(table["columns"]):
        named = [
            value for value in _shown_values(column) if mentions(goal, value.partition(" (")[0])
        ]
        cells = [str(row[at]) for row in table["rows"]]
        if len(named) == 2 and len(set(cells)) == len(cells) == table["count"]:
            name, both = column["name"], ", ".join(map(sql_text, named))
            rows = f"FROM {table['table']} WHERE {name} IN ({both})"
            yield f"Use {form.format(column=name, rows=rows)}"
            return


def _named_row(text: str, table: dict[str, Json]) -> tuple[str, str] | None:
    """Return a column, and as SQL the value of it that a text starts by naming."""
    said = set(words(text)[:_NEAR_WORDS])
    found = [
        (len(parts & said), -len(parts), -at, column["name"], sql_text(value))
        for at, column in enumerate(table["columns"])
        for value in _shown_values(column)
        if (parts := set(words(value))) and len(parts & said) >= min(len(parts), 2)
    ]
    return max(found)[-2:] if found else None


def _shown_values(column: dict[str, Json]) -> list[str]:
    return list(column.get("mentioned") or column.get("values", ()))
