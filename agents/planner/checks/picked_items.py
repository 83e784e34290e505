"""Track the items of a goal such as "restock all that are under 30", for a small model."""

from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.agents.text.thresholds import sole_test
from pentabus.agents.text.words import mentions


def failing_items(state: PlannerState) -> dict[str, str]:
    """Map each item whose number does not meet the goal's threshold to a phrase that says so."""
    return {item: phrase for item, (passes, phrase) in _tested(state).items() if not passes}


def items_left(state: PlannerState) -> str:
    """Once one item that meets the threshold has been changed, name the others that meet it."""
    passing = [item for item, (passes, _) in _tested(state).items() if passes]
    changes = [
        (call.tool, value)
        for call in state.calls
        if call.tool in state.catalog and not state.catalog[call.tool].read_only
        for value in (call.arguments or {}).values()
        if value in passing
    ]
    left = [item for item in passing if all(item != value for _, value in changes)]
    return f"Call {changes[0][0]} for {', '.join(left)} too." if changes and left else ""


def _tested(state: PlannerState) -> dict[str, tuple[bool, str]]:
    named_too = intent.picks_among_named(state.goal)
    if state.is_large_model or not (named_too or intent.picks_by_a_test(state.goal)):
        return {}
    return {
        item: (not side.startswith("NOT"), f"{item} is at {call.output}, which is {side}")
        for call in state.calls
        if (side := sole_test(call.output, state.goal))
        for item in call.arguments.values()
        if len(call.arguments) == 1 and isinstance(item, str)
        if named_too or not mentions(state.goal, item)
    }
