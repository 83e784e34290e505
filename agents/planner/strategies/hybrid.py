"""The `hybrid` strategy: plan until a trigger in `switch` fires, then react."""

from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.strategies import plan, react
from pentabus.shared.messages import Outcome


async def turn(state: PlannerState) -> Outcome:
    if not state.memo.reacting and (reason := _trigger(state)):
        state.memo.reacting = True
        state.attempt.emit("strategy.switched", f"from plan to react: {reason}")
    return await (react.turn if state.memo.reacting else plan.turn)(state)


def _trigger(state: PlannerState) -> str | None:
    switch, failures = state.agent.switch, state.group.replans + state.group.reworks
    if state.request.get("cause") == "surprised":
        return str(state.request["feedback"])
    if switch.failures and failures >= switch.failures:
        return f"{failures} plans in a row failed"
    if switch.steps and len(state.calls) >= switch.steps:
        return f"{len(state.calls)} planned steps have run"
    return None
