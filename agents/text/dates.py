"""Work out the dates that a goal gives in words. A model has no clock, and counts days badly."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from pentabus.agents.text import intent

_Found = tuple[str, date, date]  # a phrase, and its first and last day

_DAY = timedelta(days=1)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september"]
MONTHS += ["october", "november", "december"]
_SHIFTS = {"last": -1, "this": 0, "next": 1, "yesterday": -1, "tomorrow": 1}
_MONTH = rf"(?:{'|'.join(MONTHS)})"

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
_NEXT_ONE = re.compile(r"(?i)\b(the|my|our|['’]s) next (?!\d|(day|week|month|quarter|year)s?\b)")
_PAST = re.compile(r"(?i)\b(since|from|was|were|did|had)\b")


@dataclass(frozen=True, slots=True)
class Period:
    phrase: str
    first: date
    last: date
    picks: bool = False  # it may say which things are meant, as in "the meeting on Friday"

    def holds(self, cell: str) -> bool:
        return str(self.first) <= cell[:10] <= str(self.last)

    def __str__(self) -> str:
        if self.last == date.max:
            return f"{self.phrase} is on or after {self.first}"
        return f"{self.phrase} is {self.first}" + f" to {self.last}" * (self.last != self.first)


@dataclass(frozen=True, slots=True)
class Calendar:
    periods: tuple[Period, ...] = ()
    today: date | None = None  # if the model has to be told

    def describe(self, with_times: bool = False) -> str:
        """`with_times` gives a day's start and end: to most tools, a bare date is its midnight."""
        parts = [
            f"{one.phrase} is from {one.first} 00:00:00 to {one.last} 23:59:59"
            if with_times and one.picks and one.last != date.max
            else str(one)
            for one in self.periods
        ]
        if today := self.today:
            parts.insert(0, f"today is {_WEEKDAYS[today.weekday()].title()}, {today}")
        return f"Dates: {'; '.join(parts)}." if parts else ""


def calendar_for(goal: str, instructions: str, today: date, single_days: bool) -> Calendar:
    """Find the goal's dates. A date stated as today's wins.

    `single_days` adds "Friday" and "7 May", which in a table may mean any week or year.
    """
    text = f"{instructions}\n{goal}"
    try:
        today = date.fromisoformat(stated[1]) if (stated := _STATED.search(text)) else today
        goal = _STATED.sub("", goal)
        found = [*_relative(goal, today), *(_single_days(goal, today) if single_days else ())]
    except (ValueError, OverflowError):
        return Calendar()
    if not stated and _STATED_OTHERWISE.search(text):
        return Calendar()
    periods = tuple(
        Period(phrase, first, last, _picks(goal, phrase))
        for phrase, first, last in dict.fromkeys(found)
    )
    needs_today = not stated and (periods or _NEEDS_TODAY.search(goal))
    return Calendar(periods, today if needs_today else None)


def _picks(goal: str, phrase: str) -> bool:
    """A date after "until" or "since" is a bound, and one in a booking has a time of its own."""
    bound = (
        rf"(?i)\b(to|for|by|due|until|till|since|before|after|than|not) (on )?{re.escape(phrase)}"
    )
    return not (re.search(bound, goal) or intent.makes_something(goal))


def _relative(goal: str, today: date) -> Iterator[_Found]:
    for found in _NEAR_DAY.finditer(goal):
        yield _day(found[0], today + _SHIFTS[found[0].lower()] * _DAY)
    for found in _PERIOD.finditer(goal):
        shift, unit = _SHIFTS[found[1].lower()], found[2].lower()
        yield found[0], _start(today, unit, shift), _start(today, unit, shift + 1) - _DAY
    for found in _SPAN.finditer(goal):
        length = int(found[2]) * (7 if found[3].lower() == "week" else 1) * _DAY
        first = today if found[1].lower() == "next" else today - length
        yield f"the {found[0]}", first, first + length


def _day(phrase: str, day: date) -> _Found:
    return phrase, day, day


def _start(today: date, unit: str, shift: int) -> date:
    """Return the first day of the week, month or year that is `shift` away from today's."""
    if unit == "week":
        return today + (7 * shift - today.weekday()) * _DAY
    if unit == "year":
        return date(today.year + shift, 1, 1)
    year, month = divmod(12 * today.year + today.month - 1 + shift, 12)
    return date(year, month + 1, 1)


def _single_days(goal: str, today: date) -> Iterator[_Found]:
    is_past = bool(_PAST.search(goal))
    if _NEXT_ONE.search(goal) and not (_WEEKDAY.search(goal) or _DAY_OF_MONTH.search(goal)):
        yield "the next one", today, date.max
    for found in _WEEKDAY.finditer(goal):
        which, weekday = (found[1] or "").lower(), _WEEKDAYS.index(found[2].lower())
        if which in ("this", "next"):
            yield _day(found[0], _start(today, "week", _SHIFTS[which]) + weekday * _DAY)
        elif which == "last" or (is_past and not which):
            yield _day(found[0], today - ((today.weekday() - weekday) % 7 or 7) * _DAY)
        elif not (which or _PERIOD.search(goal)):  # "Friday next week" is not the coming one
            yield _day(found[0], today + (weekday - today.weekday()) % 7 * _DAY)
    for found in _DAY_OF_MONTH.finditer(goal):
        month = MONTHS.index((found[1] or found[4]).lower()) + 1
        with suppress(ValueError):
            years = (today.year - 1, today.year, today.year + 1)
            days = (date(year, month, int(found[2] or found[3])) for year in years)
            yield _day(found[0], min(days, key=lambda day: abs(day - today)))
