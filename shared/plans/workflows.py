"""What the Coordinator and a worker exchange about a workflow.

A workflow is a group whose children are its steps, and one `run` node. Steps that end join its
history, in the order of their commits. Whenever the history has grown, the `run` node takes a turn:
a worker feeds the new results to the workflow's code, one by one, and reports the steps that the
code then asks for. The same code and the same history always give the same steps.

A cancel of the workflow joins the history too, as a `cancel` node. So does a call that the code has
dropped, once it has stopped. Only then is the cancel raised in the task that awaits it.
"""

from dataclasses import dataclass, field
from typing import Literal

from pentabus.shared.plan import Node
from pentabus.shared.values import JsonText

# The actions of the steps that are not calls of a tool, and of a model's program.
SLEEP, EVENT, ONCE, CHAT = OWN_STEPS = "flow.sleep", "flow.event", "flow.once", "flow.chat"
WAITS = SLEEP, EVENT  # the Coordinator runs these itself
PROGRAM = "flow.program"
CANCEL = "cancel#"  # starts the id of a cancel in the history
PUBLISHED = "published:"  # starts the name of the job's variable that holds a published value
EVENT_NAME = r"^[\w.@=+-]+$"  # with a count in it, pydantic's compiled form would take 20 MB
LONGEST_NAME = 200  # of an event, or a signal's id
NO_EVENT = "no event"  # starts the error of a wait that timed out


@dataclass(slots=True)
class FlowState:
    started_at: float
    seed: str
    trusted: bool = True  # a person wrote it, so its agent's allowlist does not bind its steps
    timeout: float | None = None
    made: int = 0  # steps
    heard: int = 0  # the length of its history
    told: int = 0  # how much of that its last turn had seen
    token: str | None = None  # of that turn; none before the first of a new run, or of a resume
    reopened: int = 0  # the serial number of its last resume; a turn with an older token is void
    cancelled_at: int | None = None  # the position of its cancel
    patches: list[str] = field(default_factory=list)  # the names for which `patched` is true
    runs: int = 0  # how often it has continued as new
    earlier: int = 0  # the steps of those runs, whose numbers are not used again
    continues: bool = False  # its `run` node's output is the input of its next run
    nested: bool = False  # its caller is a workflow
    # In 0.2.0 a dropped call ended at once. Histories replay that way before this position, or,
    # if there is none yet, as far as they have been told.
    upgraded_at: int | None = None

    def step_id(self, number: int) -> str:
        return f"step{self.earlier + number}"

    def take(self, turn: "FlowTurn", token: str) -> None:
        if self.upgraded_at is None:
            self.upgraded_at = self.told + 1
        self.told, self.token, self.made = turn.told, token, self.made + len(turn.steps)
        self.patches = sorted({*self.patches, *turn.patches})


@dataclass(slots=True)
class StepResult:
    id: str
    at: float
    output: JsonText | None = None
    error: str | None = None
    interrupted: bool = False
    exact: bool = False  # see NodeState


@dataclass(slots=True)
class NewStep:
    node: Node
    position: int  # how much of the history the code had seen when it asked for this
    after: str | None = None  # the id of the step that it had heard of last


@dataclass(slots=True)
class Ending:
    how: Literal["returned", "continued", "raised", "cancelled"]
    text: str = ""  # the output, the next run's input, or the error


@dataclass(slots=True)
class FlowTurn:
    steps: list[NewStep] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)  # the position at which each was
    left: list[str] = field(default_factory=list)  # of those, the calls that may run to their end
    told: int = 0
    start: FlowState | None = None  # on the first turn, with `input`
    input: JsonText | None = None
    patches: list[str] = field(default_factory=list)
    published: dict[str, JsonText] = field(default_factory=dict)
    ending: Ending | None = None
    # Set if it asks for one step and nothing else, and its worker could run that itself.
    runs_on: Literal["loop", "thread"] | None = None


def history_field(flow: str, position: int) -> str:
    """The field of the job's hash that holds the id of the step at a position, counted from 1."""
    return f"h:{position}:{flow}"
