"""The messages between the Coordinator and the workers.

The Coordinator publishes an Assignment. The worker answers with Started, then any number of Notes,
Asks and Tells, and last a Report with one of the five outcomes. Every message carries the attempt's
token. Users' values travel as JsonText, which neither the Coordinator nor Lua looks into.
"""

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal, TypeAlias, cast

from pydantic import Discriminator

from pentabus.shared.catalog import ToolSpec
from pentabus.shared.plan import Node
from pentabus.shared.plans.workflows import FlowState, FlowTurn, StepResult
from pentabus.shared.plumbing.codec import Codec, Record, RecordCodec
from pentabus.shared.settings.agents import AgentSettings
from pentabus.shared.values import Json, JsonText, dump

Role: TypeAlias = Literal["planner", "executor", "evaluator", "memory"]
ROLES: tuple[Role, ...] = ("planner", "executor", "evaluator", "memory")
Scope: TypeAlias = Literal["job", "fleet"]
# A node is `work` if a plan asked for it. The runtime adds the other kinds, under paths such as
# `plan#2` and `check#1.3`.
NodeKind: TypeAlias = Literal[
    "work", "recall", "look", "plan", "output", "check", "evaluate", "learn", "archive", "webhook",
    "run", "cancel",
]  # fmt: skip
PRIVATE_LEADER = "run-"  # the name prefix of a Coordinator that lives inside one run
SERVICE = "service:"  # starts the name of the queue where jobs wait for their service
_RUNTIME_PATH = re.compile(r"([a-z]+)#[\d.~]*$")


def kind_at(path: str) -> NodeKind:
    """Derive a node's kind from its path, for events and for records stored without one."""
    if "#" in path and (found := _RUNTIME_PATH.search(path)):
        return cast(NodeKind, found[1])
    return "work"


def epoch_of(token: str) -> int:
    """The epoch of the leader that made a token."""
    return int(token, 16) >> 32


def no_worker(queue: str) -> str:
    """Say that nobody serves a queue, and how to start a worker that does."""
    if queue in ROLES:
        return f"no {queue} worker is running; start one: pentabus worker --role {queue}"
    if queue.startswith(SERVICE):
        return f'no process of the service "{queue.removeprefix(SERVICE)}" is running'
    return (
        f'no worker serves the queue "{queue}"; '
        f"start one: pentabus worker --role executor --queue {queue}"
    )


@dataclass(slots=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    usd: float = 0.0
    estimated: bool = False  # some of it was not counted by the model's server
    cached_tokens: int = 0  # those of the prompt that were read from the server's cache
    cache_write_tokens: int = 0  # those of the prompt that it charged for putting in its cache
    unpriced: bool = False  # `usd` leaves out a model whose price is not known

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.usd + other.usd,
            self.estimated or other.estimated,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.unpriced or other.unpriced,
        )


@dataclass(slots=True)
class Claim:
    """One lock that a node or a job asks for."""

    name: str
    shared: bool = False
    capacity: int | None = None  # holders at once; by default its `resources` setting, or one


@dataclass(slots=True)
class Write:
    """A change to a variable, or a message to the peer `name`, committed with the node's Done."""

    scope: Scope
    name: str
    op: Literal["set", "incr", "unset", "send"]
    value: JsonText = "null"


# The five outcomes


@dataclass(slots=True)
class Done:
    output: JsonText = "null"
    writes: list[Write] | None = None
    details: JsonText | None = None
    surprise: bool = False  # the output meets the assignment's `watch`
    kind: Literal["done"] = "done"
    tools: list[ToolSpec] | None = None  # a private worker's, if they changed during the call

    @classmethod
    def of(cls, value: Json) -> "Done":
        return cls(dump(value))


@dataclass(slots=True)
class Failed:
    """The node failed. The error goes, word for word, to whoever replans.

    `rejected` is an Evaluator's verdict on the result, or a Planner's on its own half-sent plan.
    `timeout` and `stopped` cut a call short, so its effect is unknown. `escalated` is a Planner
    that gives up. `barred` is a user's guard or filter that stops the whole job.
    """

    error: str
    retryable: bool = False
    cause: Literal["error", "rejected", "timeout", "stopped", "escalated", "barred"] = "error"
    of_output: bool = False  # rejected for the output's value itself, which a rework must change
    kind: Literal["failed"] = "failed"
    retry_after: float | None = None  # the seconds that a webhook's receiver asked for


@dataclass(slots=True)
class Skipped:
    reason: str
    kind: Literal["skipped"] = "skipped"


@dataclass(slots=True)
class Expand:
    """Replace the node with `nodes`. Its output is that of `result`, by default the last one.

    A Planner's nodes join the plan that it is part of. With `items`, the node becomes one child
    per item, and its output is the list of theirs. With `agent` and `goal`, it becomes that agent;
    a Planner names only `agent`, to hand its goal over.
    """

    nodes: list[Node] = field(default_factory=list)
    result: str | None = None
    items: list[JsonText] | None = None
    agent: str | None = None
    goal: str | None = None
    again: bool = False  # Planner only: it wants another turn when these have ended
    watch: str | None = None  # Planner only: or as soon as an output meets this condition
    details: JsonText | None = None  # Planner only: what its later turns should know
    kind: Literal["expand"] = "expand"
    turn: FlowTurn | None = None  # the node is a workflow, or runs one
    refused: bool = False  # Planner only: it has left out a call that could not run
    by_model: bool = False  # Planner only: a model chose the nodes
    guarded: bool = False  # Planner only: the agent has guards, which Executors must ask


@dataclass(slots=True)
class Wait:
    """Free the worker, and publish the node again, with `input` frozen, once all is granted."""

    locks: list[Claim] = field(default_factory=list)
    approval: str | None = None  # why a person must approve
    message: str | None = None  # a question that a person must answer
    mail: bool = False  # a message from a peer, which comes as the assignment's `answer`
    until: float | None = None  # seconds since the epoch, by Redis's clock
    input: JsonText | None = None
    kind: Literal["wait"] = "wait"
    digest: str | None = None  # of a call that an earlier round may have made
    rate: tuple[str, int] | None = None  # the name of a rate limit, and its calls a minute
    # With either of these, the node is not published again, but ends when its wait does.
    seconds: float | None = None
    event: str | None = None  # its value is the node's output, and `seconds` is then a timeout
    bookmark: JsonText | None = None  # where a paused call goes on; its next assignment has this


Outcome: TypeAlias = Annotated[Done | Failed | Skipped | Expand | Wait, Discriminator("kind")]
OUTCOMES = (Done, Failed, Skipped, Expand, Wait)


# What a running handler can ask of the Coordinator


@dataclass(slots=True)
class AddNodes:
    """Start these nodes of a plan that is still streaming."""

    nodes: list[Node]
    kind: Literal["add"] = "add"


@dataclass(slots=True)
class CompareAndSet:
    scope: Scope
    name: str
    expected: JsonText
    value: JsonText
    kind: Literal["swap"] = "swap"


@dataclass(slots=True)
class Reserve:
    """Reserve usage for one model call. The reply comes once budget and rate limits allow it."""

    model: str  # its key under `models` in the settings
    most: Usage  # the estimated prompt and the longest output
    rpm: int | None = None
    tpm: int | None = None
    kind: Literal["reserve"] = "reserve"


@dataclass(slots=True)
class Settle:
    """Replace the attempt's reservation with what the call really used."""

    used: Usage
    pause: float = 0  # seconds for which every worker should back off from this model
    exchange: JsonText | None = None
    kind: Literal["settle"] = "settle"


Request: TypeAlias = Annotated[AddNodes | CompareAndSet | Reserve | Settle, Discriminator("kind")]


# From the Coordinator to workers


class Assignment(Record):
    """One attempt at one node."""

    token: str
    job: str
    entry: str  # the job's inbox entry, whose id is the time of submission
    path: str
    node: Node
    role: Role = "executor"
    number: int = 1
    uses: list[str] | None = None  # the names that its references and its `when` read
    values: dict[str, JsonText] | None = None  # those that are small enough to send inline
    stored: dict[str, str] | None = None  # the others: name -> the path whose output it is
    workspace: str | None = None
    tools: list[str] | None = None  # the job's own allowlist
    agent: str = "default"
    above: list[str] | None = None  # the agents that it works for, whose limits also apply
    watch: str | None = None
    frozen: JsonText | None = None  # the input as it stood when the node began to wait
    locked: bool = False
    fencing: int | None = None
    approved: bool = False
    answer: str | None = None
    doubt: str | None = None  # why it needs approval, whatever the settings say
    alone: bool = False  # run it alone: two workers died while running it
    kind: NodeKind = "work"
    # The digest of a call that is not idempotent goes with its start, or first in a Wait.
    repeats: Literal["note", "ask"] | None = None
    by_reference: bool = False  # a large output may be stored, and reported as a handle
    has_secrets: bool = False
    metered: bool = False  # its tool's rate limit has let it through
    resumed_at: float | None = None  # of its job. A resume can change what a node's path stands for
    trusted: bool = False  # it is a step of a workflow that a person wrote
    flow: FlowState | None = None  # for a `run` node or a `flow.once`
    news: list[StepResult] | None = None  # the history past `flow.told`, if that is small
    by_model: bool = False  # a model chose this call
    guarded: bool = False  # it must pass the agent's guards
    steering: list[str] | None = None  # for a Planner: the user's messages since its last turn
    bookmark: JsonText | None = None  # from the Wait with which its call paused
    user: str | None = None
    workflow: str | None = None  # the name of `flow`
    skipped: float = 0  # the seconds that a test has skipped in its job
    day: date | None = None  # of its job's `start_at`
    credit: str | None = None  # a model that it may call once without asking first
    then: list["Assignment"] | None = None  # the nodes that its worker may go ahead with
    steps: int = 0  # for a `run` node: how many steps its worker may go ahead with

    def __post_init__(self) -> None:
        self.kind = kind_at(self.path) if self.kind == "work" else self.kind

    @property
    def agents(self) -> list[str]:
        return [*(self.above or ()), self.agent]


@dataclass(slots=True)
class Response:
    token: str
    seq: int
    ok: bool = True
    error: str | None = None
    kind: Literal["reply"] = "reply"


@dataclass(slots=True)
class Stop:
    token: str
    kind: Literal["stop"] = "stop"


Signal: TypeAlias = Annotated[Response | Stop, Discriminator("kind")]


# From workers to the Coordinator


@dataclass(slots=True)
class Started:
    token: str
    idempotent: bool = True
    retry: int = 0
    input: JsonText | None = None  # as resolved, where that differs from the plan
    kind: Literal["started"] = "started"
    digest: str | None = None


@dataclass(slots=True)
class Note:
    """Something for the job's event stream: progress, or a piece of a model's text."""

    token: str
    seq: int
    type: str
    text: str | None = None
    data: JsonText | None = None
    kind: Literal["note"] = "note"


@dataclass(slots=True)
class Ask:
    token: str
    seq: int
    request: Request
    kind: Literal["ask"] = "ask"


@dataclass(slots=True)
class Tell:
    """A request under the assignment's `credit`. It gets no reply, and counts among the Notes."""

    token: str
    seq: int
    request: Request
    kind: Literal["tell"] = "tell"


@dataclass(slots=True)
class Report:
    token: str
    outcome: Outcome
    lingers: bool = False  # the tool has not stopped yet; Lost follows when it has
    went_on_at: float | None = None  # set if its worker goes ahead with what follows the node
    kind: Literal["report"] = "report"


@dataclass(slots=True)
class Turned:
    """A workflow's turn, whose one step the worker runs itself. It counts among the Notes."""

    token: str
    seq: int
    turn: FlowTurn
    kind: Literal["turned"] = "turned"

    @property
    def step_token(self) -> str:
        """The Coordinator has left these numbers free."""
        return f"{int(self.token, 16) + self.seq:x}"


@dataclass(slots=True)
class Lost:
    """The token is void: its lease lapsed, the Coordinator revoked it, or its worker gave it up."""

    token: str
    kind: Literal["lost"] = "lost"
    handed_back: bool = False  # its worker was told to stop, so the node is not to blame


Message: TypeAlias = Annotated[
    Started | Note | Ask | Tell | Turned | Report | Lost, Discriminator("kind")
]


@dataclass(slots=True)
class WorkerInfo:
    name: str
    roles: list[Role]
    slots: dict[str, int]  # by queue; empty while it drains
    private: bool = False  # it serves only the jobs of its own process
    service: str | None = None  # or those of any process of this name that has stopped
    tools: str | None = None  # a digest of their specs
    database: str | None = None  # what tells a Memory worker's database from another


@dataclass(slots=True)
class Private:
    """What the process that submits a job serves itself, on a queue of its own."""

    queue: str
    tools: list[ToolSpec] = field(default_factory=list)
    everything: bool = False  # all of the job's nodes, not only calls of `tools`
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    service: str | None = None  # when this process stops, another of this name takes over
    offered: dict[str, list[str]] = field(default_factory=dict)  # by agent: all its model may call


ASSIGNMENT = RecordCodec(Assignment)
MESSAGE: Codec[Message] = Codec(Message, tagged=True)
MESSAGES: Codec[list[Message]] = Codec(list[Message])
SIGNAL: Codec[Signal] = Codec(Signal, tagged=True)
WORKER: Codec[WorkerInfo] = Codec(WorkerInfo)
TOOLS: Codec[list[ToolSpec]] = Codec(list[ToolSpec])
