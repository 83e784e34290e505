"""Detect an agent that is stuck in a loop. The Coordinator enforces `max_steps`."""

from collections import Counter

from pentabus.agents.turns.memo import Observation
from pentabus.agents.turns.state import AgentState
from pentabus.shared.values import dump, shorten

_MOST_POLLS = 10


def find_loop(state: AgentState) -> str | None:
    """Describe the loop, if there is one. Only turns since the last new result count."""
    agent, rounds = state.agent, state.rounds[:-1]
    seen, repeats, idle, last_error = set[tuple[str, str]](), Counter[tuple[str, str]](), 0, None
    polls: set[tuple[str, str]] = set()
    for round in rounds[max(0, len(rounds) + 1 - state.group.steps) :]:  # since the last resume
        made = {(f"{c.tool} {dump(c.arguments)}", c.result): c for c in round.calls}
        worked = {key for key, call in made.items() if not call.error}
        polls.update(key for key in worked if _may_poll(state, made[key]))
        waited = any(made[key].tool == "sleep" for key in worked)
        if worked - seen or waited or round.memo.steering:
            repeats, idle = Counter(), 0
        elif round.turn.objection or not polls.issuperset(made):
            idle += 1
        seen |= worked
        repeats.update(made.keys())
        last_error = round.turn.objection or next((c.error for c in made.values() if c.error), None)
    for (call, result), count in repeats.most_common():
        if count >= (_MOST_POLLS if (call, result) in polls else agent.max_repeats):
            return (
                f"a loop: the call {shorten(call, 200)} was repeated {count} times (max_repeats), "
                f"always with the result {shorten(result, 500)}"
            )
    if idle >= agent.max_idle:
        error = f"; the last error: {shorten(last_error, 500)}" if last_error else ""
        return f"no progress: {idle} turns in a row brought nothing new (max_idle){error}"
    return None


def _may_poll(state: AgentState, call: Observation) -> bool:
    """Reading the same thing again does no harm, and is how a model waits for it to change."""
    tool = state.catalog.get(call.tool)
    is_default = state.agent.model_fields_set.isdisjoint(("max_repeats", "max_idle"))
    return bool(tool and tool.read_only and not tool.built_in and is_default)
