"""What an agent has been shown, and which numbers follow from it."""

import re
from collections.abc import Iterator
from itertools import permutations

from pentabus.agents.models.text import as_text
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.prompts.history import last_column_total
from pentabus.shared.values import Json, dump

UNSEEN = "is in no result."
_NUMBER = re.compile(r"\d+(?:,\d{3}\b)*(?:\.\d+)?")
_LIST_MARK = re.compile(r"(?m)^\s*\d+[.)] ")
_LONGEST_SEARCHED = 1_000_000  # characters of results in which a number is looked for


def evidence(state: PlannerState) -> str:
    """All that the agent was told, and all that its calls returned."""
    results = [call.result for call in state.calls if not call.error]
    tables = (call.output for call in state.calls if call.tool == "query")
    results += [str(len(t.get("rows", ()))) for t in tables if isinstance(t, dict)]
    said = [f"{turn.user} {turn.text}" for turn in state.earlier]
    said += (f"{dump(c.arguments)} {c.result}" for turn in state.earlier for c in turn.calls)
    given = [*state.instructions(), state.task(), dump(state.inputs)]
    return "\n".join([*given, *said, *results])


def unseen_number(state: PlannerState, reply: Json) -> str | None:
    """Return a number that is not in the evidence, even rounded or as a percentage."""
    text = _LIST_MARK.sub("", as_text(reply))
    if not (stated := _NUMBER.findall(text)):
        return None
    shown = evidence(state)[:_LONGEST_SEARCHED]
    found = {*_NUMBER.findall(shown), *re.findall(r"\d+(?:\.\d+)?", shown)}
    seen = {float(number.replace(",", "")) * scale for number in found for scale in (1, 100)}
    seen.update(_derived_numbers(state))
    for number in (number for number in stated if number not in found):
        value, places = float(number.replace(",", "")), len(number.partition(".")[2])
        if not any(abs(value - other) <= 0.51 * 10**-places for other in seen):
            return str(number)
    return None


def latest_numbers(state: PlannerState) -> list[float]:
    latest = next((turn.calls for turn in reversed(state.turns) if turn.calls), [])
    outputs = [call.output for call in latest if not call.error]
    text = dump([o.get("rows", o) if isinstance(o, dict) else o for o in outputs])[:1000]
    return [float(number) for number in re.findall(r"(?<![\w.])\d+(?:\.\d+)?", text)]


def _derived_numbers(state: PlannerState) -> Iterator[float]:
    """Yield a query's total, and the sums, differences and ratios of a few latest numbers."""
    yield from (total for call in state.calls if (total := last_column_total(call.output)))
    numbers = latest_numbers(state)
    yield from [sum(numbers)] if len(numbers) == 3 else ()
    for one, other in permutations(numbers if len(numbers) <= 3 else (), 2):
        yield from (one + other, one - other)
        yield from (one / other, 100 * one / other) if other else ()
