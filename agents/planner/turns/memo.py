"""What a Planner stores with each turn: its move, and what that added to the transcript."""

from dataclasses import dataclass, field
from typing import Literal

from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.text import as_text
from pentabus.shared.plans.workflows import PROGRAM
from pentabus.shared.plumbing.codec import Codec
from pentabus.shared.values import Json


@dataclass(slots=True)
class Observation:
    """A call, and what came of it."""

    id: str  # of its node
    tool: str
    arguments: Json = None
    output: Json = None
    error: str | None = None
    call_id: str | None = None  # the id that the model's server gave it
    extra: Json = None  # data that must go back to that server with the call
    cut: bool = False  # only the start of its output has been kept
    edit: str = ""  # says that a person changed its arguments, or that it did not run again
    nodes: list[str] | None = None  # for a call of `plan`: the ids of its nodes
    kept: list[str] = field(default_factory=list)  # those of them that an earlier round has run

    @property
    def result(self) -> str:
        """The output or the error, as a model gets to read it."""
        text = f"Error: {self.error}" if self.error else as_text(self.output) or '""'
        text += "\n[the rest was not kept]" * self.cut
        return f"{self.edit}\n{text}" if self.edit else text

    @property
    def written(self) -> Json:
        """The arguments that a model wrote. Those of a program also hold its stubs and inputs."""
        is_program = self.tool == PROGRAM and isinstance(self.arguments, dict)
        return {"code": self.arguments.get("code")} if is_program else self.arguments


@dataclass(slots=True)
class Turn:
    """An agent's move: its words, and its calls."""

    text: str = ""
    calls: list[Observation] = field(default_factory=list)
    reasoning: str = ""
    objection: str = ""  # why its reply was refused
    answer: str | None = None  # the id of the node whose output is to be its reply


@dataclass(slots=True)
class Entry:
    """One message of the transcript, as the model was shown it."""

    role: Literal["user", "assistant", "tool"]
    content: str = ""
    tokens: int = 0
    said: str = ""  # the start of a person's own words in it
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    written: str = ""  # the model's whole text, where its move was JSON
    call_id: str = ""  # of the call that it answers
    tool: str = ""
    id: str = ""  # by which read_result finds it
    cut: bool = False
    origin: str = ""  # the job's id for its goal, and JOB/ROUND for a result


@dataclass(slots=True)
class Memo:
    """The details of a Planner's node."""

    # Passed on from turn to turn:
    route: str | None = None  # empty if it chose none
    reacting: bool = False
    in_json: bool = False  # the server has refused native tools
    window: int | None = None  # once the server has turned out to have a smaller one
    # Of this turn alone:
    steering: list[str] = field(default_factory=list)
    tools: list[str] | None = None  # those on offer from here on, if not all of them fit
    seen: list[str] = field(default_factory=list)  # files that the model has now been shown
    added: list[Entry] = field(default_factory=list)  # the last one is the model's move
    compacted: list[Entry] | None = None  # replaces all entries before that move
    turn: Turn | None = None  # its calls have arguments only if no node was made for them

    def passed_on(self) -> "Memo":
        return Memo(self.route, self.reacting, self.in_json, self.window)


MEMO: Codec[Memo] = Codec(Memo)
