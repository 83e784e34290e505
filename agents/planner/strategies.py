"""The built-in strategies, each as a policy for the one loop."""

from dataclasses import dataclass, replace

from pentabus.agents.planner.turns.state import AgentState

_LAST_TURN = "This is your last turn. Reply now with what you have, and say what is left undone."
_ONE_ROUND = "Reply now, from these results. No more calls will run."
_NO_MORE_PLANS = "From now on, call the tools directly and see each result. No more plans will run."


@dataclass(frozen=True, slots=True)
class Policy:
    offers_tools: bool = True
    offers_plan: bool = False  # what is on offer stays so, even once it may not be used
    may_call: bool = True
    may_plan: bool = False
    in_code: bool = False
    note: str = ""  # for the model, in this turn
    watch: str | None = None  # a condition on outputs that ends the round early
    most_nodes: int | None = None  # of a plan


_PLAN = Policy(offers_plan=True, may_plan=True)
POLICIES = {
    "plan": _PLAN,
    "react": Policy(),
    "hybrid": _PLAN,
    "single": Policy(),
    "direct": Policy(offers_tools=False, may_call=False),
    "code": Policy(in_code=True),
}


def policy_of(state: AgentState) -> Policy:
    agent = state.agent
    policy = POLICIES[agent.strategy]
    if agent.strategy == "hybrid":
        policy = _hybrid(state)
    elif agent.strategy == "single" and _has_called(state):
        return replace(policy, may_call=False, note=_ONE_ROUND)
    if 1 < agent.max_steps <= state.group.steps and policy.may_call and not policy.in_code:
        return replace(policy, note=_LAST_TURN)
    return policy


def _has_called(state: AgentState) -> bool:
    """Say whether calls have run since the goal, a rejection or the user's last message."""
    if state.memo.steering:
        return False
    for round in reversed(state.rounds):
        if round.nodes and round.turn.calls:
            return True
        if round.feedback or round.memo.steering:
            break
    return False


def _hybrid(state: AgentState) -> Policy:
    """Plan until a trigger in `switch` fires, and then react."""
    switch, reacting = state.agent.switch, Policy(offers_plan=True)
    if state.memo.reacting:
        return reacting
    failures, ran = state.group.replans + state.group.reworks, len(state.calls)
    if state.request.get("cause") == "surprised":
        reason = str(state.request["feedback"])
    elif switch.failures and failures >= switch.failures:
        reason = f"{failures} plans in a row failed"
    elif switch.steps and ran >= switch.steps:
        reason = f"{ran} planned nodes have run"
    else:
        return replace(_PLAN, watch=switch.when, most_nodes=switch.steps and switch.steps - ran)
    state.memo.reacting = True
    state.attempt.emit("strategy.switched", f"from plan to react: {reason}")
    return replace(reacting, note=_NO_MORE_PLANS)
