"""Detect an agent that is stuck in a loop. The Coordinator enforces `max_steps`."""

from collections import Counter

from pentabus.agents.planner.state import PlannerState
from pentabus.shared.values import dump, shorten


def find_loop(state: PlannerState) -> str | None:
    """Describe the loop, if there is one. Only turns since the last new result count."""
    agent, turns = state.agent, [turn for turn in state.turns if turn.calls or turn.text]
    since_resume = turns[max(0, len(turns) + 1 - state.group.steps) :]
    seen, repeats, idle, last_error = set[str](), Counter[tuple[str, str]](), 0, None
    for turn in (turn for turn in since_resume if turn.calls):
        made = {
            (f"{call.tool} {dump(call.arguments)}", call.result): call.error for call in turn.calls
        }
        results = {dump(key) for key, error in made.items() if not error}
        idle += 1
        if results - seen:
            repeats, idle = Counter(), 0
        seen |= results
        repeats.update(made.keys())
        last_error = next(filter(None, made.values()), None)
    for (call, result), count in repeats.most_common(1):
        if count >= agent.max_repeats:
            return (
                f"a loop: the call {shorten(call, 200)} was repeated {count} times (max_repeats), "
                f"always with the result {shorten(result, 500)}"
            )
    if idle >= agent.max_idle:
        error = f"; the last error: {shorten(last_error, 500)}" if last_error else ""
        return f"no progress: {idle} turns in a row brought nothing new (max_idle){error}"
    return None
