"""Run a custom strategy: the user's `decide(context, tools)`, called once for each turn."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pentabus.agents.models.question import answer
from pentabus.agents.planner import calls
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.strategies.react import replied
from pentabus.agents.planner.turns import Observation, Turn
from pentabus.shared.errors import SettingsError
from pentabus.shared.messages import Failed, Outcome
from pentabus.shared.values import Json, dump, load, shorten


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    arguments: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reply:
    output: Json


@dataclass(frozen=True, slots=True)
class Escalate:
    reason: str


class TurnContext:
    """What `decide` is given. It is rebuilt for each turn, so `decide` needs no state."""

    def __init__(self, state: PlannerState) -> None:
        self.goal = state.goal
        self.inputs = state.inputs
        self.step = state.group.steps
        self.calls = state.calls
        self.feedback: str | None = state.request.get("feedback")
        self.memories = state.memories
        self.conversation = [(turn.user, turn.text) for turn in state.earlier]
        self._state = state

    async def ask(self, prompt: str, schema: dict[str, Json] | None = None) -> Json:
        """Ask the agent's model, within the job's budget, for text or a value that fits."""
        own = self._state
        return await answer(own.attempt, own.settings, own.agent, prompt, schema, None, None)


async def turn(state: PlannerState, decide: Callable[..., Any]) -> Outcome:
    decision = await asyncio.to_thread(decide, TurnContext(state), state.catalog)
    if inspect.isawaitable(decision):
        decision = await decision
    if isinstance(decision, Reply):
        return replied(state, decision.output)
    if isinstance(decision, Escalate):
        return Failed(decision.reason, cause="escalated")
    listed = decision if isinstance(decision, list | tuple) else [decision]
    if not listed or not all(isinstance(call, Call) for call in listed):
        raise SettingsError(
            f"{state.agent.strategy} must return a Call, a list of them, a Reply or an "
            f"Escalate, not {shorten(repr(decision), 80)}"
        )
    made = [Observation("", call.tool, load(dump(call.arguments))) for call in listed]
    return calls.expand(state, Turn(calls=made))
