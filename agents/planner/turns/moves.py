"""What a user's strategy, guard or filter is given, and what it returns."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property

from pentabus.agents.models.question import answer
from pentabus.agents.planner.turns.memo import Observation
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.values import Json


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    arguments: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reply:
    output: Json


@dataclass(frozen=True, slots=True)
class Retry:
    """A guard refuses a move, and the model is told `message`."""

    message: str


@dataclass(frozen=True, slots=True)
class Escalate:
    reason: str


class TurnContext:
    """The agent's goal and past. It is rebuilt each time, so its reader needs no state."""

    def __init__(self, state: AgentState) -> None:
        self.goal = state.goal
        self.inputs = state.inputs
        self.step = state.group.steps
        self.feedback: str | None = state.request.get("feedback")
        self.memories = state.memories
        self.conversation = state.conversation
        self.steering = state.steering
        self._state = state

    @cached_property
    def calls(self) -> list[Observation]:
        return deepcopy(self._state.calls)  # the worker keeps its own for later turns

    async def ask(self, prompt: str, schema: dict[str, Json] | None = None) -> Json:
        """Ask the agent's model, within the job's budget, for text or a value that fits."""
        own = self._state
        if not own.attempt.started:  # a guard runs before its call starts
            await own.attempt.start()
        return await answer(own.attempt, own.settings, own.agent, prompt, schema, None, None)
