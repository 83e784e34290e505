"""Find where a query fails to compare, rank or count the rows that its goal is about."""

import re
from collections.abc import Iterator

from pentabus.agents.text import intent
from pentabus.agents.text.words import mentions

_EQUALS = re.compile(r"(?i)\b(?:WHERE|AND) ([\w.]+) = ('(?:[^']|'')*')")
_ALTERNATIVES = re.compile(r"(?i)\b(OR|CASE|FILTER|IIF|IF|UNION|EXCEPT|JOIN)\b|[(,] ?SELECT\b")
_SECOND_SELECT = re.compile(r"(?i)(?<!INTERSECT)\s+SELECT\b")
_THIS_OR_THAT = re.compile(r"(?i)\b(?:which|who|what)\b[^?]*[,:] ([^,:?]+) or ([^,:?]+)\?")
_BEYOND_A_ROW = re.compile(r"(?i)\b(?:WHERE|AND) [\w.]+ [<>]=? \( ?SELECT\b")
_EXTREME = re.compile(
    r"(?i)\b(?:which|who|what)\b.*\bthe (most|fewest|least|(?:high|low|larg|small|bigg|long|short"
    r"|cheap|earli|lat|old|young|fast|slow)est)\b"
)
_PICKS = re.compile(r"(?i)\b(ORDER BY|LIMIT|HAVING|QUALIFY)\b|\( ?SELECT\b")
_FOR_EACH = re.compile(r"(?i)\b(each|every|per|by)\b")
_DISTINCT = re.compile(r"(?i)\bCOUNT\(DISTINCT (?:\w+\.)?(\w+)\)")
_HOW_OFTEN = re.compile(r"(?i)\b(how many|number of) times\b|\bhow often\b")


def comparison_faults(goal: str, sql: str) -> Iterator[str]:
    yield from _two_at_once(goal, sql)
    if (pair := _THIS_OR_THAT.search(goal)) and _BEYOND_A_ROW.search(sql):
        yield (
            f"the answer must be {pair[1]} or {pair[2]}. "
            "Select only those two with IN, then use ORDER BY and LIMIT 1."
        )
    extreme = None if _FOR_EACH.search(goal) else _EXTREME.search(goal)
    if extreme and mentions(sql, "GROUP BY") and not _PICKS.search(sql):
        yield f"it does not pick the {extreme[1].lower()}. Use ORDER BY and LIMIT 1."
    counted = _DISTINCT.search(sql)
    if counted and _HOW_OFTEN.search(goal) and re.search(rf"\b{counted[1]} (=|IN|LIKE) ", sql):
        mended = sql.replace(counted[0], "COUNT(*)")
        yield f"DISTINCT counts each {counted[1]} only once. Write: {mended}"


def _two_at_once(goal: str, sql: str) -> Iterator[str]:
    """Find a column that must have two values in one row, by AND or INTERSECT."""
    if _ALTERNATIVES.search(sql) or _SECOND_SELECT.search(sql.strip()) or mentions(goal, "both"):
        return
    if mentions(sql, "INTERSECT") and not intent.asks_how_much(goal):
        return  # it may be looking for what the two have in common
    tests = _EQUALS.findall(sql)
    for column in dict.fromkeys(column for column, _ in tests):
        if len(values := dict.fromkeys(value for name, value in tests if name == column)) > 1:
            test = f"{column} IN ({', '.join(values)})"
            yield f"no row has two of {column}. Write one SELECT, with {test}."
