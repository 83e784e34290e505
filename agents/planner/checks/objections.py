"""End a turn with an objection, which the model reads in its next turn."""

from collections.abc import Iterable

from pentabus.agents.models.text import as_text
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import Turn
from pentabus.shared.messages import Expand
from pentabus.shared.values import Json

LOOK_UP = "Look it up first."


def postponed(state: PlannerState) -> list[str]:
    """Return the tools that were held back until a look-up, and have not been called since."""
    waiting: dict[str, None] = {}
    for turn in state.turns:
        if turn.objection.endswith(LOOK_UP):
            waiting[turn.objection.split()[0]] = None
        if any(not state.catalog[c.tool].read_only for c in turn.calls if c.tool in state.catalog):
            waiting.clear()  # it has made this change, or chosen another
    return list(waiting)


def send_back(state: PlannerState, objection: str, reply: Json = "") -> Expand:
    """End the turn without a call. The next turn's prompt shows the objection."""
    attempt = state.attempt
    if reply != "":
        attempt.emit("text.delta", "", {"restart": True})
    attempt.emit("node.progress", objection)
    state.memo.turn = Turn(text=as_text(reply), objection=objection)
    return Expand(again=True)


def first_new(state: PlannerState, objections: Iterable[str], reply: Json = "") -> Expand | None:
    raised = {turn.objection for turn in state.turns}
    fresh = next((text for text in objections if text not in raised), None)
    return send_back(state, fresh, reply) if fresh and not state.is_last_step else None


def demand_call(state: PlannerState, objections: Iterable[str]) -> Expand | None:
    """Raise an objection to which the only answer is a call."""
    objection = first_new(state, objections)
    state.memo.must_call = bool(objection)
    return objection
