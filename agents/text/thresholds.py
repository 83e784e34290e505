"""Compare a number that a tool returned with the goal's thresholds. Small models get this wrong."""

import operator
import re

from pentabus.shared.values import Json

_TESTS = {
    **dict.fromkeys(("under", "below", "less than", "fewer than", "lower than"), operator.lt),
    **dict.fromkeys(("over", "above", "more than", "greater than", "higher than"), operator.gt),
    "at least": operator.ge,
    **dict.fromkeys(("at most", "within"), operator.le),
}
_THRESHOLD = re.compile(rf"(?i)\b({'|'.join(_TESTS)}|than) [$€£]?(-?\d+(?:,\d{{3}}\b)*(?:\.\d+)?)")
_MOST_THRESHOLDS = 2


def compared(value: Json, goal: str) -> str:
    """Return such words as "NOT under 30", or nothing if there is nothing to compare."""
    if type(value) not in (int, float):
        return ""
    parts = []
    for word, written in list(dict.fromkeys(_THRESHOLD.findall(goal.lower())))[:_MOST_THRESHOLDS]:
        limit = float(written.replace(",", ""))
        if word in _TESTS:
            side = word if _TESTS[word](value, limit) else f"NOT {word}"
        else:  # "colder than" does not say which way the numbers run
            side = "less than" if value < limit else "more than" if value > limit else "equal to"
        parts.append(f"{side} {written}")
    return " and ".join(parts)


def sole_test(value: Json, goal: str) -> str:
    """As `compared`, but only if the goal has one threshold, and says which side it wants."""
    found = set(_THRESHOLD.findall(goal.lower()))
    return compared(value, goal) if len(found) == 1 and found.pop()[0] in _TESTS else ""
