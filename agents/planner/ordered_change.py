"""Keep a small model to the change that a goal orders with the user's own tools.

It tends to search the wrong days, or to repeat the order as its reply.
"""

import re
from datetime import date

from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.agents.text.dates import Period
from pentabus.agents.text.words import mentions
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.values import Json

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
    return any(intent.orders_tool(goal, name) for name in writers) and not intent.has_a_condition(
        goal
    )


def is_due(state: PlannerState) -> bool:
    return is_ordered(state) and not state.has_changed_anything


def with_days(state: PlannerState, tool: ToolSpec, arguments: dict[str, Json]) -> dict[str, Json]:
    """Give the first search for a record the days that the goal names, as its range of dates."""
    bounds = _date_range(tool)
    if not bounds or any(call.tool == tool.name for call in state.calls):
        return arguments
    period = picking_period(state)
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


def picking_period(state: PlannerState) -> Period | None:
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
