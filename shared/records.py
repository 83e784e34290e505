"""What Redis holds about a job: the fields of its hash. `snapshot.py` reads them as a whole.

    job          JobRecord, rewritten as the job moves on
    spec         the JobSpec as submitted, without its plan
    claim        the digest of a job that is still in the inbox; then the only field
    private      Private, if the submitting process serves part of it
    d:<path>     NodeDef, written once
    s:<path>     NodeState; a node without one is pending
    i:<path>     the node's input as resolved, where that differs from its plan
    o:<path>     its output, which may hold handles (`handles.py`); `o:inputs` has the job's inputs
    x:<path>     its details
    h:<n>:<path> the id of the step that is number n in a workflow's history

The job itself is the node with the empty path, and its plan's nodes are that node's children.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, TypeAlias

from pentabus.shared.group import Group
from pentabus.shared.messages import Claim, NodeKind, Private, Response, Role, Usage, Wait, kind_at
from pentabus.shared.plan import Budget, JobSpec, Node
from pentabus.shared.plans.workflows import StepResult
from pentabus.shared.plumbing.codec import Codec, Record, RecordCodec
from pentabus.shared.result import JobStatus, NodeStatus
from pentabus.shared.values import Json, JsonText

FORMAT = 3  # 1 had no handles, and 2 no keys by user (see agents/memory/archive/conversations.py)
ROOT = ""
_MOST_WAITS = 100  # of one node; the oldest are then merged
DELIVERY = "webhook#1"  # the only node of a job that delivers another job's webhook
LEARNING = "learn#1"  # the node that distils memories from a job once it is done
LESSON = "learn-"  # starts the id of a job that distils a paused conversation
WITHIN = "\x1f"  # NAME + WITHIN + a hold's id is a lock that only that hold's children contend for
# Why a node has no output. Only after `when` and `continued` do its dependants still run.
Absence: TypeAlias = Literal["when", "continued", "upstream", "dropped"]
Need: TypeAlias = Literal["time", "message", "answer", "approval", "locks", "event", "rate", "turn"]


@dataclass(slots=True)
class JobRecord:
    id: str
    entry: str
    submitted_at: float
    budget: Budget | None = None
    status: JobStatus = "running"
    error: str | None = None
    note: str | None = None
    refused: bool = False
    ended_at: float | None = None
    resumed_at: float | None = None
    delivery: str | None = None  # the job that delivers its latest webhook
    archived: bool = False
    dry_run: bool = False
    checked: bool = False  # its calls were checked against published tools
    usage: Usage | None = None
    paused_at: float | None = None  # since when it has waited for a person
    paused_seconds: float = 0
    doubtful: list[str] | None = None  # tools that have had a call with an unknown outcome
    strays: list["AttemptRecord"] | None = None  # attempts whose tool still runs after its report
    deferred: dict[str, list[str]] | None = None  # holds to release once these tokens have ended
    secret_names: list[str] | None = None
    asking: int = 0  # the nodes that wait for a person
    failures: int = 0  # the nodes that failed, and that it continued past
    digest: str | None = None  # of the job as it was submitted, if it brought its own id
    skipped: float | None = None  # the seconds that a test has skipped, if it skips time
    deleted: bool = False  # it is not to be archived, and leaves Redis once its calls have ended


class NodeDef(Record):
    path: str
    node: Node
    order: int  # its place among all the job's nodes
    parent: str = ROOT
    role: Role = "executor"
    uses: list[str] | None = None
    after: list[str] | None = None  # paths of the siblings that must end first
    rank: int = 1
    round: int = 0  # which of its parent's plans it belongs to; for a step, its NewStep.position
    index: int | None = None  # set on the children of for_each, with `item`
    item: JsonText | None = None
    guarded: dict[str, str] | None = None  # tool -> why a Planner's call of it needs approval
    kind: NodeKind = "work"

    def __post_init__(self) -> None:
        self.kind = kind_at(self.path) if self.kind == "work" else self.kind

    def outline(self) -> dict[str, Json]:
        """Describe the node for a `plan.added` event."""
        action, after = self.node.action, self.after or []
        return {"node": self.path, "action": action, "after": after, "parent": self.parent}


@dataclass(slots=True)
class Reservation:
    model: str
    most: Usage
    second: int  # when it was counted against the model's rate limits
    since: float | None = None


@dataclass(slots=True)
class AttemptRecord:
    token: str
    queue: str
    worker: str | None = None  # set once it has started
    idempotent: bool = True
    retry: int = 0
    hold: str | None = None  # the locks that a stray still has
    path: str | None = None  # of a stray's node
    last_note: int = 0
    reply: Response | None = None  # to its latest request, in case that comes again
    reserved: Reservation | None = None
    then: str | None = None  # the token of the attempt that its worker may go ahead with
    makes_steps: bool = False  # its worker may go ahead with its workflow's steps


@dataclass(slots=True)
class Waited:
    """One period that a node spent waiting."""

    need: Need
    reason: str
    since: float
    until: float | None = None
    decision: str | None = None  # if a person ended it: "approved by ann"


@dataclass(slots=True)
class Unreported:
    """A model call whose usage is unknown, and that was charged as it had been reserved."""

    attempt: int
    model: str
    usage: Usage
    recorded: bool  # it has an Exchange


class NodeState(Record):
    status: NodeStatus = "pending"
    attempts: int = 0
    started_at: float | None = None
    ended_at: float | None = None
    worker: str | None = None
    error: str | None = None
    reason: str | None = None
    absence: Absence | None = None
    retries: int = 0
    losses: int = 0  # attempts whose worker was lost
    attempt: AttemptRecord | None = None
    group: Group | None = None
    wait: Wait | None = None  # what it still waits for
    needs: Need | None = None  # the part of `wait` that blocks it now
    waited: list[Waited] | None = None
    expires_at: float | None = None  # of the approval
    frozen: JsonText | None = None  # the input as resolved when it began to wait
    approved: bool = False
    answer: str | None = None
    bookmark: JsonText | None = None  # where its call goes on, after it has paused to ask
    decided_by: str | None = None
    verdict: str | None = None  # what `decided_by` did: approved, rejected or answered
    edited_from: JsonText | None = None  # the input before `decided_by` changed it
    kept_from: str | None = None  # the equal call of an earlier round whose output it took
    digest: str | None = None  # of its tool and resolved arguments, if an agent may repeat it
    doubt: str | None = None  # why it needs approval: an earlier attempt's outcome is unknown
    hold: str | None = None  # the id of its request for locks
    unreported: list[Unreported] | None = None
    metered: bool = False  # a rate limit has let its next attempt through
    due_at: float | None = None  # when its sleep, or its wait for an event, ends; or the event came
    position: int | None = None  # a step's place in its workflow's history
    dropped_at: int | None = None  # the position at which its workflow stopped waiting for it
    uncertain: bool = False  # a step that is not done, and may have had an effect all the same
    exact: bool = False  # its output was written for a workflow, so `$exact` in it is ours
    declined: list[str] | None = None  # the workers that could not run it; see handovers.py
    superseded: bool = False  # `resume --failed` has put another node in its place

    @property
    def asks_person(self) -> bool:
        return self.needs in ("answer", "approval")

    def note_wait(self, wait: Waited) -> None:
        self.close_wait(wait.since)
        self.waited = waits = [*(self.waited or ()), wait]
        if len(waits) > _MOST_WAITS:
            waits[:2] = [Waited("turn", "earlier waits", waits[0].since, waits[1].until)]

    def close_wait(self, now: float) -> None:
        if self.waited and self.waited[-1].until is None:
            self.waited[-1].until = now


@dataclass(slots=True, eq=False)
class Hold:
    """One request for locks, waiting or granted. It is kept apart from its job, which may end."""

    id: str
    job: str
    path: str
    claims: list[Claim]
    place: tuple[int, int]  # in line: when its outermost holder arrived, then when it did
    under: list[str] = field(default_factory=list)  # the holds of the nodes above it
    fencing: int | None = None  # the fencing token, set once it is granted
    guest: str | None = None  # the tag of its job's user, unless that is the operator


def lock_names(claims: list[Claim]) -> list[str]:
    """Return the names of locks as their users wrote them."""
    return list(dict.fromkeys(claim.name.partition(WITHIN)[0] for claim in claims))


def name_of(hold: Hold) -> str:
    return f"{hold.job}/{hold.path}" if hold.path else f"job {hold.job}"


def waits_for(hold: Hold, other: Hold) -> str:
    names = ", ".join(lock_names(hold.claims))
    if other.guest != hold.guest:  # the ids of a job and its nodes are its user's words
        return f"lock {names}, behind another user's job"
    relation = "asked for first" if other.fencing is None else "held"
    return f"lock {names}, {relation} by {name_of(other)}"


@dataclass(slots=True)
class Base:
    """The earlier exchange that holds a part of a request: the last one of this attempt."""

    node: str
    attempt: int
    messages: int  # how many of its messages come first
    fields: list[str]  # those that are the same, and so are stored as null


@dataclass(slots=True)
class Exchange:
    """A model request and its reply, as recorded for the dashboard and for replay."""

    node: str
    attempt: int
    model: str  # its key under `models`
    request: dict[str, Json]  # the body, in the form of the chat protocol
    reply: dict[str, Json] | None = None  # the assistant's message
    finish: str | None = None
    error: str | None = None  # in place of a reply
    seconds: float = 0
    usage: Usage | None = None
    context_tokens: int | None = None  # the context size that was assumed for the model
    provider: str | None = None  # who served it, as shared/providers.py names them
    base: Base | None = None  # only while it is stored; see exchanges.py
    thinking: str | None = None
    received: str | None = None  # what had come of a reply that broke off


@dataclass(slots=True)
class Schedule:
    name: str
    cron: str
    timezone: str = "UTC"
    declared: bool = False  # it comes from the settings, and not from a command
    paused: bool = False
    next_at: float | None = None  # seconds since the epoch; none while it is paused
    planned_at: float = 0  # the latest moment from which `next_at` was worked out
    last_job: str | None = None
    last_at: float | None = None  # when that was submitted
    skipped: int = 0  # runs left out since `last_job`, because that had not ended


@dataclass(slots=True)
class Unlearnt:
    """What a user has said in a conversation since it was last distilled."""

    user: str
    agent: str
    conversation: str
    said: dict[str, str] = field(default_factory=dict)  # by job
    at: float = 0  # of the latest words
    private: Private | None = None


UNLEARNT: Codec[Unlearnt] = Codec(Unlearnt)
SCHEDULE: Codec[Schedule] = Codec(Schedule)
EXCHANGE: Codec[Exchange] = Codec(Exchange)
JOB_RECORD: Codec[JobRecord] = Codec(JobRecord)
SPEC: Codec[JobSpec] = Codec(JobSpec)
PRIVATE: Codec[Private] = Codec(Private)
NODE_DEF = RecordCodec(NodeDef)
NODE_STATE = RecordCodec(NodeState)
HOLD: Codec[Hold] = Codec(Hold)


def private_in(fields: dict[bytes, bytes]) -> Private | None:
    """The jobs of one process share it, with its many tools, so it must not be changed."""
    return _decode_private(fields[b"private"]) if b"private" in fields else None


@lru_cache(maxsize=16)
def _decode_private(text: bytes) -> Private:
    return PRIVATE.decode(text)


def step_result(path: str, own: NodeState, output: JsonText | None) -> StepResult:
    """What a workflow's code is told of a step."""
    id, unknown = path.rpartition(".")[2], own.uncertain or own.status == "interrupted"
    output = output if own.status == "done" else None
    return StepResult(id, own.ended_at or 0, output, own.error, unknown, own.exact)
