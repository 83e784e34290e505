"""What the Coordinator and a worker exchange about a workflow.

A workflow is a group whose children are its steps, and one `run` node. Steps that end join its
history, in the order of their commits. Whenever the history has grown, the `run` node takes a turn:
a worker feeds the new results to the workflow's code, one by one, and reports the steps that the
code then asks for. The same code and the same history always give the same steps.
"""

from dataclasses import dataclass, field

from pentabus.shared.plan import Node
from pentabus.shared.values import JsonText

# The actions of the steps that are not calls of a tool, and of a model's program.
SLEEP, EVENT, ONCE, CHAT = OWN_STEPS = "flow.sleep", "flow.event", "flow.once", "flow.chat"
PROGRAM = "flow.program"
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
    token: str | None = None  # of that turn


@dataclass(slots=True)
class StepResult:
    id: str
    at: float
    output: JsonText | None = None
    error: str | None = None
    interrupted: bool = False


@dataclass(slots=True)
class NewStep:
    node: Node
    position: int  # how much of the history the code had seen when it asked for this
    after: str | None = None  # the id of the step that it had heard of last
    output: JsonText | None = None  # these two are for `flow.once`, which has run already
    error: str | None = None


@dataclass(slots=True)
class FlowTurn:
    steps: list[NewStep] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)  # the position at which each was
    told: int = 0
    start: FlowState | None = None  # on the first turn, with `input`
    input: JsonText | None = None


def step_id(number: int) -> str:
    return f"step{number}"


def history_field(flow: str, position: int) -> str:
    """The field of the job's hash that holds the id of the step at a position, counted from 1."""
    return f"h:{position}:{flow}"
