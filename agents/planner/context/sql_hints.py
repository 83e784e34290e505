"""Remind a model of the SQL that a kind of question needs, where small models do not find it."""

import re

_STATISTICS = {
    r"\b(median|percentile|quartile|deviation|variance|correlat)": (
        "The SQL has MEDIAN(x), QUANTILE_CONT(x, q), STDDEV(x), VARIANCE(x) and CORR(x, y)."
    ),
}
_DATES = {
    r"\b(weekends?|weekdays?|day of the week|(mon|tues|wednes|thurs|fri|satur|sun)days?)\b": (
        "DAYNAME(x) gives a date's day of the week, such as 'Saturday'."
    ),
    r"\bhow (many days|long)\b": "One date minus another gives the days between them.",
}


def sql_hints(goal: str, columns: list[dict[str, object]]) -> list[str]:
    """`columns` are those of the goal's tables."""
    has_dates = any(column["type"] in ("date", "timestamp") for column in columns)
    hints = _STATISTICS | (_DATES if has_dates else {})
    return [hint for cue, hint in hints.items() if re.search(cue, goal, re.IGNORECASE)]
