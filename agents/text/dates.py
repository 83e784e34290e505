"""Work out the dates that a goal gives in words. A model has no clock, and counts days badly."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

_DAY = timedelta(days=1)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "january february march april may june july august september october november december"
_SHIFTS = {"last": -1, "this": 0, "next": 1, "yesterday": -1, "tomorrow": 1}
_MONTH = rf"(?:{'|'.join(_MONTHS.split())})"

_STATED = re.compile(r"(?i)\btoday(?:['’]s date)?(?: is|:) (?:\w+day,? )?(\d{4}-\d\d-\d\d)")
_STATED_OTHERWISE = re.compile(r"(?i)\b(today(['’]s date)?|the (current )?date)( is|:) .{0,20}\d")
_NEEDS_TODAY = re.compile(r"(?i)\b(today|tonight|overdue|upcoming|expired?|ago|from now)\b")
_NEAR_DAY = re.compile(r"(?i)\b(yesterday|tomorrow)\b")
_PERIOD = re.compile(r"(?i)(?<!the )\b(last|this|next) (week|month|year)\b")
_SPAN = re.compile(r"(?i)\b(last|past|next) (\d{1,3}) (day|week)s\b")
_WEEKDAY = re.compile(rf"(?i)\b(?:(the \w+|every|each|last|this|next) )?({'|'.join(_WEEKDAYS)})\b")
_DAY_OF_MONTH = re.compile(
    rf"(?i)\b(?:({_MONTH}) (\d\d?)(?:st|nd|rd|th)?|(\d\d?)(?:st|nd|rd|th)? (?:of )?({_MONTH}))\b"
    r"(?!,? \d{4})"
)
_PAST = re.compile(r"(?i)\b(since|from|was|were|did|had)\b")


def calendar_for(goal: str, instructions: str, today: date, single_days: bool) -> str:
    """Say what the goal's dates are, or nothing if it has none. A date stated as today's wins.

    `single_days` adds "Friday" and "7 May", which in a table may mean any week or year.
    """
    text = f"{instructions}\n{goal}"
    try:
        today = date.fromisoformat(stated[1]) if (stated := _STATED.search(text)) else today
        goal = _STATED.sub("", goal)
        found = [*_relative(goal, today), *(_single_days(goal, today) if single_days else ())]
    except (ValueError, OverflowError):
        return ""
    if not stated and _STATED_OTHERWISE.search(text):
        return ""
    parts = [f"{phrase} is {dates}" for phrase, dates in dict(found).items()]
    if not stated and (parts or _NEEDS_TODAY.search(goal)):
        parts.insert(0, f"today is {_WEEKDAYS[today.weekday()].title()}, {today}")
    return f"Dates: {'; '.join(parts)}." if parts else ""


def _relative(goal: str, today: date) -> Iterator[tuple[str, str]]:
    for found in _NEAR_DAY.finditer(goal):
        yield found[0], str(today + _SHIFTS[found[0].lower()] * _DAY)
    for found in _PERIOD.finditer(goal):
        shift, unit = _SHIFTS[found[1].lower()], found[2].lower()
        yield found[0], f"{_start(today, unit, shift)} to {_start(today, unit, shift + 1) - _DAY}"
    for found in _SPAN.finditer(goal):
        length = int(found[2]) * (7 if found[3].lower() == "week" else 1) * _DAY
        first = today if found[1].lower() == "next" else today - length
        yield f"the {found[0]}", f"{first} to {first + length}"


def _start(today: date, unit: str, shift: int) -> date:
    """Return the first day of the week, month or year that is `shift` away from today's."""
    if unit == "week":
        return today + (7 * shift - today.weekday()) * _DAY
    if unit == "year":
        return date(today.year + shift, 1, 1)
    year, month = divmod(12 * today.year + today.month - 1 + shift, 12)
    return date(year, month + 1, 1)


def _single_days(goal: str, today: date) -> Iterator[tuple[str, str]]:
    is_past = bool(_PAST.search(goal))
    for found in _WEEKDAY.finditer(goal):
        which, weekday = (found[1] or "").lower(), _WEEKDAYS.index(found[2].lower())
        if which in ("this", "next"):
            yield found[0], str(_start(today, "week", _SHIFTS[which]) + weekday * _DAY)
        elif which == "last" or (is_past and not which):
            yield found[0], str(today - ((today.weekday() - weekday) % 7 or 7) * _DAY)
        elif not (which or _PERIOD.search(goal)):  # "Friday next week" is not the coming one
            yield found[0], str(today + (weekday - today.weekday()) % 7 * _DAY)
    for found in _DAY_OF_MONTH.finditer(goal):
        month = _MONTHS.split().index((found[1] or found[4]).lower()) + 1
        with suppress(ValueError):
            years = (today.year - 1, today.year, today.year + 1)
            days = (date(year, month, int(found[2] or found[3])) for year in years)
            yield found[0], str(min(days, key=lambda day: abs(day - today)))
