"""The Planner: take one turn of an agent, in which its strategy produces nodes or a reply.

The Coordinator runs the nodes and, if the Planner asked for that or something failed, schedules
the next turn. A Planner keeps nothing between turns but its Memo, so any worker can take one.
It may import `toolbox`, `attempt`, `prompts`, `models` and `text`, but no other role.
"""

from dataclasses import replace

from pentabus.agents.attempt import Attempt
from pentabus.agents.models.client import learn_limits, shrinking
from pentabus.agents.planner import guards, routing
from pentabus.agents.planner.checks.replies import to_unread
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.strategies import custom
from pentabus.agents.planner.strategies.registry import BUILT_IN
from pentabus.agents.planner.turns import MEMO, Memo
from pentabus.agents.toolbox import import_object
from pentabus.shared.messages import Done, Expand, Failed, Outcome
from pentabus.shared.settings import Settings
from pentabus.shared.values import load


class Planner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        paths = {agent.strategy for agent in settings.agents.values()} - BUILT_IN.keys()
        self._custom = {path: import_object(path, settings) for path in paths}

    async def handle(self, attempt: Attempt) -> Outcome:
        state = await PlannerState.of(attempt, self._settings)
        if cause := guards.find_loop(state):
            return Failed(cause, cause="escalated")
        outcome = await routing.route(state) or await self._decide(state)
        if isinstance(outcome, Done | Expand) and state.memo != Memo():
            return replace(outcome, details=MEMO.encode(state.memo).decode())
        return outcome

    async def _decide(self, state: PlannerState) -> Outcome:
        strategy = state.agent.strategy
        if strategy in self._custom:
            return await custom.turn(state, self._custom[strategy])
        model = state.model  # raises if no model is configured, before any other error
        await learn_limits(state.attempt, model)
        if not state.catalog and strategy != "direct":
            return Failed("no tool is allowed, so nothing can be planned; check the tools lists")

        async def turn(window: int) -> Outcome:
            state.memo.window = window if window < model.context_tokens else None
            return await BUILT_IN[strategy](state)

        outcome = await shrinking(state.attempt, state.window, turn)
        if isinstance(outcome, Done):
            return to_unread(state, load(outcome.output)) or outcome
        return outcome
