"""Keep a small model to the change that a goal orders with the user's own tools.

It tends to search the wrong days, to change another record than the one that is meant, or to
repeat the order as its reply.
"""

import re
from collections.abc import Iterator
from datetime import date

from pentabus.agents.planner.state import PlannerState
from pentabus.agents.prompts.records import LONG_CELL, Record, date_column, is_date, records_in
from pentabus.agents.text import intent
from pentabus.agents.text.dates import Period
from pentabus.agents.text.words import mentions, words
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, dump

ID_ARGUMENT = re.compile(r"(.*_)?id|.*[a-z]Id")
_BOUNDS = (("min", "max"), ("from", "to"), ("start", "end"))
_ABOUT_TIME = re.compile(r"(?i)date|time")


def is_ordered(state: PlannerState) -> bool:
    """Say whether the goal orders a small model to do what a tool is named for, with no condition.

    Urged on when no tool fits, the model would make some other change.
    """
    goal = state.goal
    writers = [t.name for t in state.catalog.values() if not (t.built_in or t.read_only)]
    if state.is_large_model or state.earlier or not writers:
        return False
    verbs = (re.split(r"[_.-]|(?<=[a-z])(?=[A-Z])", name)[0] for name in writers)
    return any(intent.orders_to(goal, verb) for verb in verbs) and not intent.has_a_condition(goal)


def is_due(state: PlannerState) -> bool:
    return is_ordered(state) and not state.has_changed_anything


def with_days(state: PlannerState, tool: ToolSpec, arguments: dict[str, Json]) -> dict[str, Json]:
    """Give the first search for a record the days that the goal names, as its range of dates."""
    bounds = _date_range(tool)
    if not bounds or any(call.tool == tool.name for call in state.calls):
        return arguments
    period = _period(state)
    if not (period and is_due(state) and intent.has_one_order(state.goal)):
        return arguments
    required = tool.parameters.get("required", ())
    kept = {
        name: value
        for name, value in arguments.items()
        if name in required or not (name in bounds or mentions(str(value), period.phrase))
    }
    start, end = (" 00:00:00", " 23:59:59") if "HH:MM:SS" in tool.description else ("", "")
    kept[bounds[0]] = f"{period.first}{start}"
    return kept if period.last == date.max else kept | {bounds[1]: f"{period.last}{end}"}


def wrong_days(state: PlannerState, node: Node) -> Iterator[str]:
    """Find a change to a record of another day than the goal's.

    A date that the call itself holds says what to change it to, not which record is meant.
    """
    period, given = _period(state), dump(node.input)
    if not period or mentions(given, period.phrase) or any(map(is_date, node.input.values())):
        return
    for name, record, _ in _records_changed(state, node):
        days = [cell[:10] for cell in record.values() if is_date(cell)]
        if days and not any(map(period.holds, days)):
            yield (
                f"{node.action} was not called: {node.input[name]} is dated {days[0]}, but "
                f"{period}. Search for that."
            )


def wrong_picks(state: PlannerState, node: Node) -> Iterator[str]:
    """Find a change to a record, when an earlier or later one fits the goal's words as well."""
    end, period = intent.picked_end(state.goal), _period(state)
    if not end or state.is_large_model or state.has_changed_anything:
        return
    asked = set(words(state.goal)) - set(words(dump([*node.input.values()])))
    for name, record, found in _records_changed(state, node):
        if not (column := date_column(found)):
            continue
        shared = asked & _words_of(record)
        fitting = (r for r in found if shared <= _words_of(r))
        fitting = (r for r in fitting if not period or period.holds(r[column]))
        best = (max if end == "latest" else min)(fitting, key=lambda r: r[column], default=record)
        if best[column] != record[column]:
            yield (
                f"Your call was not made: the {end} is {_id(best, name)}, not {node.input[name]}. "
                f"Call {node.action} for that one."
            )


def second_picks(state: PlannerState, node: Node) -> Iterator[str]:
    """Find the same change to a second record. Once the first has gone, another is the first."""
    goal = state.goal
    if state.is_large_model or not (intent.picked_end(goal) and intent.has_one_order(goal)):
        return
    if intent.means_all(goal):
        return
    made = [call for call in state.calls if call.tool == node.action and not call.error]
    for name, _, _ in _records_changed(state, node):
        if done := next((c for c in made if c.arguments.get(name) != node.input[name]), None):
            yield (
                f"{node.action} was not called again: the goal is about one only, and that was "
                f"{done.arguments.get(name)}. Reply."
            )


def _period(state: PlannerState) -> Period | None:
    """The days that tell a small model which record the goal means."""
    periods = () if state.is_large_model else state.calendar.periods
    return periods[0] if len(periods) == 1 and periods[0].picks else None


def _date_range(tool: ToolSpec) -> tuple[str, str] | None:
    """Name the two bounds of a user's search, if it has one range and takes ISO dates."""
    names = [name for name in tool.parameters.get("properties", ()) if _ABOUT_TIME.search(name)]
    pairs = [
        (name, other)
        for name in names
        for low, high in _BOUNDS
        if (other := name.replace(low, high)) != name and other in names
    ]
    takes_iso = re.search(r"YYYY-MM-DD(?!T| HH:MM(?!:SS))", tool.description)
    return pairs[0] if len(pairs) == 1 and takes_iso and tool.read_only else None


def _records_changed(state: PlannerState, node: Node) -> Iterator[tuple[str, Record, list[Record]]]:
    """Yield each argument whose id was looked up, its record, and all that were found with it."""
    results = [records_in(call.output) for call in state.calls]
    for name, id in node.input.items():
        if ID_ARGUMENT.fullmatch(name) and not mentions(state.goal, str(id)):
            yield from ((name, r, found) for found in results for r in found if _id(r, name) == id)


def _id(record: Record, argument: str) -> Json:
    return record.get(argument, record.get("id"))


def _words_of(record: Record) -> set[str]:
    cells = (str(cell) for cell in record.values() if not is_date(cell))
    return {word for cell in cells if len(cell) <= LONG_CELL for word in words(cell)}
