"""Find a change to another record than the one that the goal means."""

import re
from collections.abc import Iterator

from pentabus.agents.planner.ordered_change import picking_period
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.prompts.records import LONG_CELL, Record, date_column, is_date, records_in
from pentabus.agents.text import intent
from pentabus.agents.text.words import mentions, words
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, dump

ID_ARGUMENT = re.compile(r"(.*_)?id|.*[a-z]Id")


def wrong_days(state: PlannerState, node: Node) -> Iterator[str]:
    """Find a change to a record of another day than the goal's.

    A date that the call itself holds says what to change it to, not which record is meant.
    """
    period, given = picking_period(state), dump(node.input)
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
    end, period = intent.picked_end(state.goal), picking_period(state)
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
