"""The statuses of nodes and jobs, and the `Result` that users get for a job."""

from collections import UserDict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, Generic, Literal, TypeAlias, cast

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, WrapSerializer
from typing_extensions import TypeVar

from pentabus.shared.messages import Usage
from pentabus.shared.values import Json

Output = TypeVar("Output", default=Any)
JobStatus: TypeAlias = Literal["running", "waiting", "done", "failed", "cancelled", "escalated"]
NodeStatus: TypeAlias = Literal[
    "pending", "running", "waiting", "done", "failed", "interrupted", "skipped", "cancelled"
]


class _Lazy(BaseModel):
    model_config = ConfigDict(defer_build=True)


class NodeResult(_Lazy):
    action: str
    status: NodeStatus
    input: Json = None
    output: Json = None
    error: str | None = None
    attempts: int = 0
    started_at: float | None = None
    ended_at: float | None = None
    worker: str | None = None
    reason: str | None = None  # why it waits, was skipped or did not need to run
    decided_by: str | None = None  # who approved, rejected or answered it
    details: Json = None  # from ctx.details()
    depends_on: list[str] = Field(default_factory=list)
    edited_from: Json = None  # the input before `decided_by` changed it


class UnreadNodes(UserDict[str, NodeResult]):
    """A result's nodes, built when they are first used. Most callers read only the output."""

    read: Callable[[], dict[str, NodeResult]]

    @classmethod
    def of(cls, read: Callable[[], dict[str, NodeResult]]) -> dict[str, NodeResult]:
        nodes = cls.__new__(cls)
        nodes.read = read
        return cast(dict[str, NodeResult], nodes)

    @cached_property
    def data(self) -> dict[str, NodeResult]:  # type: ignore[override]
        return self.read()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.data,)

    def __copy__(self) -> Any:
        return dict(self)


def _as_dict(nodes: Mapping[str, NodeResult], write: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]  # a return type would replace the schema
    return write(dict(nodes))


class Waiting(_Lazy):
    """A node that waits for a person."""

    node: str
    action: str
    input: Json
    needs: Literal["approval", "answer"]
    reason: str
    since: float | None = None  # a decision that names this counts for no later request of the node


class Erased(_Lazy):
    """What `forget` or `delete` has removed."""

    jobs: int = 0
    conversations: int = 0
    memories: int = 0
    files: int = 0
    schedules: list[str] = Field(default_factory=list)


class Result(_Lazy, Generic[Output]):
    id: str
    status: JobStatus
    goal: str | None = Field(default=None, exclude=True)  # for lists of jobs
    user: str | None = Field(default=None, exclude=True)  # likewise
    output: Output = None  # type: ignore[assignment]  # None unless the job has an output
    error: str | None = None
    nodes: Annotated[dict[str, NodeResult], WrapSerializer(_as_dict)] = Field(default_factory=dict)
    waiting: list[Waiting] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)
    note: str | None = None  # what holds up a running job: a lock, or a missing worker
    refused: bool = False  # it failed as bad input, before anything ran
    failures: int = 0  # the nodes that failed under `on_failure: continue`
    published: dict[str, Json] = Field(default_factory=dict)  # by `flow.publish`
    submitted_at: float | None = None
    ended_at: float | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "waiting")

    @property
    def exit_code(self) -> int:
        codes = {"failed": 2 if self.refused else 1, "cancelled": 1, "escalated": 3}
        return codes.get(self.status, 0)
