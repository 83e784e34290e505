"""Run a custom strategy: the user's `decide(context, tools)`, called once for each turn."""

from collections.abc import Callable
from typing import Any

from pentabus.agents.planner.graph import Graph
from pentabus.agents.planner.strategies import Policy
from pentabus.agents.planner.turn import reply
from pentabus.agents.planner.turns.hooks import Filters, call_users
from pentabus.agents.planner.turns.memo import Observation, Turn
from pentabus.agents.planner.turns.moves import Call, Escalate, Reply, TurnContext
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.errors import SettingsError
from pentabus.shared.messages import Failed, Outcome
from pentabus.shared.values import Json, dump, load, shorten


class _Context(TurnContext):
    """A strategy's questions pass the filters, and a guard's objection is its feedback."""

    def __init__(self, state: AgentState, show: Filters) -> None:
        super().__init__(state)
        self._show = show
        if len(state.rounds) > 1:
            self.feedback = self.feedback or state.rounds[-2].turn.objection or None

    async def ask(self, prompt: str, schema: dict[str, Json] | None = None) -> Json:
        return await super().ask(await self._show(prompt), schema)


async def take(state: AgentState, show: Filters, decide: Callable[..., Any]) -> Outcome:
    decision = await call_users(decide, _Context(state, show), state.catalog)
    if isinstance(decision, Reply):
        return await reply(state, decision.output)
    if isinstance(decision, Escalate):
        return Failed(decision.reason, cause="escalated")
    listed = decision if isinstance(decision, list | tuple) else [decision]
    if not listed or not all(isinstance(call, Call) for call in listed):
        raise SettingsError(
            f"{state.agent.strategy} must return a Call, a list of them, a Reply or an "
            f"Escalate, not {shorten(repr(decision), 80)}"
        )
    graph = Graph(state, Policy(), by_model=False)
    expansion = graph.expand([Observation("", c.tool, load(dump(c.arguments))) for c in listed])
    state.memo.turn = Turn(calls=graph.calls)
    return expansion
