"""Settings of agents: their strategies, routes and limits, and what their context keeps."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pentabus.shared.errors import suggest
from pentabus.shared.plan import Condition, Several
from pentabus.shared.plumbing.validation import Strict

STRATEGIES = ("plan", "react", "hybrid", "direct", "single", "code")


class Function(str):
    """A function that was given in Python, where the settings hold an import path."""

    function: Callable[..., Any]

    def __new__(cls, function: Callable[..., Any]) -> Self:
        self = super().__new__(cls, getattr(function, "__name__", type(function).__name__))
        self.function = function
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self  # a copy of an object that is called would have a state of its own


class Temperature(Strict):
    planning: NonNegativeFloat = 0.2
    writing: NonNegativeFloat = 0.7


class Switch(Strict):
    """When `hybrid` turns from plans to `react`. Any one of these is enough."""

    steps: PositiveInt | None = None  # planned nodes that have run
    failures: PositiveInt | None = 2  # plans in a row that failed or were rejected
    when: Condition | None = None  # over a finished node's `output`, and its `action`


class Route(Strict):
    description: str = ""  # without one, only its rule can choose it
    when: Condition | None = None  # over `goal` and `inputs`
    approval: bool = False
    agent: str | None = None
    prompt: Path | None = None
    skill: Path | None = None
    documents: Several[Path] = Field(default_factory=list)
    model: str | None = None
    reasoning: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.description or self.when or self.skill or self.agent):
            raise ValueError("a route needs a description for the model, or a rule in `when`")
        if self.agent and self.model_fields_set - {"description", "when", "approval", "agent"}:
            raise ValueError("a route to an agent takes its prompt and model from that agent")
        return self


class AgentSettings(Strict):
    description: str = ""
    prompt: Path | None = None
    instructions: str = ""  # as the prompt, but given as text
    pinned: Several[str] = Field(default_factory=list)  # facts that no compression cuts
    model: str = "default"
    reasoning: str | None = None  # sent as reasoning_effort
    temperature: Temperature = Field(default_factory=Temperature)
    tools: Several[str] = Field(default_factory=lambda: ["*"])
    hidden: Several[str] = Field(default_factory=list)  # tools that only its sub-agents may call
    max_tools: PositiveInt = 100  # offered; the model can search for the rest
    strategy: str = "plan"  # one of STRATEGIES, or the import path of a `decide` function
    switch: Switch = Field(default_factory=Switch)
    routes: dict[str, Route] = Field(default_factory=dict)
    skills: Path | None = None  # each folder in it with a SKILL.md is one more route
    guards: Several[str] = Field(default_factory=list)  # import paths; each sees every move
    filters: Several[str] = Field(default_factory=list)  # import paths; each changes what it reads
    max_steps: PositiveInt = 100
    max_replans: NonNegativeInt = 3
    max_repeats: int = Field(default=3, ge=2)  # equal calls with equal results
    max_idle: PositiveInt = 4  # turns in a row that bring nothing new

    @field_validator("strategy")
    @classmethod
    def _known(cls, value: str) -> str:
        if value not in STRATEGIES and "." not in value and ":" not in value:
            raise ValueError(
                f"must be {', '.join(STRATEGIES)} or an import path{suggest(value, STRATEGIES)}"
            )
        return value


class Weights(Strict):
    """How the room is shared among the parts of older turns."""

    results: PositiveFloat = 3
    replies: PositiveFloat = 2
    arguments: PositiveFloat = 1


class ContextSettings(Strict):
    compress_at: float = Field(default=0.75, ge=0.1, le=1)
    whole_turns: PositiveInt = 3
    weights: Weights = Field(default_factory=Weights)
    conversation_days: PositiveFloat = 30  # a history is kept this long after its last job
