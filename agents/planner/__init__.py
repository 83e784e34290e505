"""The Planner: one turn of an agent. Its strategy turns the situation into nodes, or into a reply.

The Coordinator runs the nodes and, if the Planner asked for that or something failed, sends out
the next turn. So a Planner keeps nothing between turns but its Memo, and any worker can take one.
"""

from dataclasses import replace

from pentabus.agents.attempt import Attempt
from pentabus.agents.models.client import learn_limits, shrinking
from pentabus.agents.planner import guards, objections, routing
from pentabus.agents.planner.state import Situation
from pentabus.agents.planner.strategies import custom, plan, react
from pentabus.agents.planner.turns import MEMO, Memo
from pentabus.agents.toolbox import import_object
from pentabus.shared.messages import Done, Expand, Failed, Outcome
from pentabus.shared.settings import Settings
from pentabus.shared.settings.agents import STRATEGIES
from pentabus.shared.values import load


class Planner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        paths = {agent.strategy for agent in settings.agents.values()} - set(STRATEGIES)
        self._custom = {path: import_object(path, settings) for path in paths}

    async def handle(self, attempt: Attempt) -> Outcome:
        situation = await Situation.of(attempt, self._settings)
        if cause := guards.tripped(situation):
            return Failed(cause, cause="escalated")
        outcome = await routing.route(situation) or await self._decide(situation)
        if isinstance(outcome, Done | Expand) and situation.memo != Memo():
            return replace(outcome, details=MEMO.encode(situation.memo).decode())
        return outcome

    async def _decide(self, situation: Situation) -> Outcome:
        strategy = situation.agent.strategy
        if strategy in self._custom:
            return await custom.turn(situation, self._custom[strategy])
        model = situation.model  # with none, say so before anything else
        await learn_limits(situation.attempt, model)
        if not situation.catalog and strategy != "direct":
            return Failed("no tool is allowed, so nothing can be planned; check the tools lists")
        if strategy == "hybrid":
            strategy = _phase(situation)

        async def turn(window: int) -> Outcome:
            situation.memo.window = window if window < model.context_tokens else None
            if strategy == "plan":
                return await plan.turn(situation)
            if strategy == "direct" or (strategy == "single" and situation.has_just_called):
                return await react.reply(situation)
            return await react.turn(situation)

        outcome = await shrinking(situation.attempt, situation.window, turn)
        if isinstance(outcome, Done):
            return objections.to_unread(situation, load(outcome.output)) or outcome
        return outcome


def _phase(situation: Situation) -> str:
    """A hybrid agent turns to react once, and never back."""
    memo, switch, group = situation.memo, situation.agent.switch, situation.group
    if not memo.reacting:
        if situation.request.get("cause") == "surprised":
            reason = situation.request["feedback"]
        elif switch.failures and (failures := group.replans + group.reworks) >= switch.failures:
            reason = f"{failures} plans in a row failed"
        elif switch.steps and situation.calls_made >= switch.steps:
            reason = f"{situation.calls_made} planned steps have run"
        else:
            return "plan"
        memo.reacting = True
        situation.attempt.emit("strategy.switched", f"from plan to react: {reason}")
    return "react"
