"""Detect an agent that is stuck in a loop. The Coordinator enforces `max_steps`."""

from collections import Counter
from dataclasses import dataclass, field

from pentabus.agents.planner.turns.memo import Observation
from pentabus.agents.planner.turns.past import Round
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.values import dump, shorten

_MOST_POLLS = 10


@dataclass
class _Progress:
    """What the final rounds from `first` up to `next` have brought."""

    first: int = 0
    next: int = 0
    seen: set[int] = field(default_factory=set)  # the hashes of calls that worked, with results
    polls: set[int] = field(default_factory=set)  # those of them that may be polls
    repeats: Counter[tuple[str, str]] = field(default_factory=Counter)
    idle: int = 0
    last_error: str | None = None

    def add(self, state: AgentState, round: Round) -> None:
        made = {(f"{c.tool} {dump(c.arguments)}", c.result): c for c in round.calls}
        worked = {hash(key): call for key, call in made.items() if not call.error}
        self.polls.update(key for key, call in worked.items() if _may_poll(state, call))
        waited = any(call.tool == "sleep" for call in worked.values())
        if not self.seen.issuperset(worked) or waited or round.memo.steering:
            self.repeats, self.idle = Counter(), 0
        elif round.turn.objection or not self.polls.issuperset(map(hash, made)):
            self.idle += 1
        self.seen.update(worked)
        self.repeats.update(made.keys())
        errors = (call.error for call in made.values() if call.error)
        self.last_error = round.turn.objection or next(errors, None)
        self.next += 1


def find_loop(state: AgentState) -> str | None:
    """Describe the loop, if there is one. Only turns since the last new result count."""
    agent, progress = state.agent, state.kept(_Progress)
    first = max(0, len(state.rounds) - state.group.steps)  # since the last resume or handover
    if progress.first != first:
        progress = state.notes[_Progress] = _Progress(first, first)
    for round in state.rounds[progress.next : -1]:
        progress.add(state, round)
    idle, last_error = progress.idle, progress.last_error
    for (call, result), count in progress.repeats.most_common():
        if count >= (_MOST_POLLS if hash((call, result)) in progress.polls else agent.max_repeats):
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
