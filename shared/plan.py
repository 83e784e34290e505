"""The documents that users and Planners write: a job, its plan's nodes, and its checks."""

import re
from datetime import date, datetime
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pentabus.shared.plans.chat import Messages
from pentabus.shared.plans.references import is_reference
from pentabus.shared.plumbing.validation import Strict
from pentabus.shared.values import Json

RESERVED = frozenset({"inputs", "vars", "job", "item", "index", "output"})
NODE_ID = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
# No colon and no braces: an id is part of Redis keys, and must not reach another job's.
JOB_ID = re.compile(r"\w[\w.@=+-]{0,199}")
VARIABLE = re.compile(r"(fleet\.)?(?!fleet$)[A-Za-z_][A-Za-z0-9_]*")

T = TypeVar("T")


def _listed(value: Json) -> Json:
    return [] if value is None else [value] if isinstance(value, str) else value


def _mapped(value: Json) -> Json:
    return {} if value is None else value


def _condition(value: Json) -> Json:
    """Take `when: false` and `when: ${{ a.ok }}` as the CEL that they mean."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and value.lstrip().startswith("${{"):
        return re.sub(r"\$\{\{([^{}]*)\}\}", r"(\1)", value)
    return value


Several = Annotated[list[T], BeforeValidator(_listed)]  # one item may stand without its list
Arguments = Annotated[dict[str, Json], BeforeValidator(_mapped)]
Condition = Annotated[str, BeforeValidator(_condition)]
OnFailure = Literal["replan", "fail", "continue"]
_Secret = Annotated[str, Field(min_length=4, max_length=16_384, coerce_numbers_to_str=True)]
Secrets = Annotated[dict[str, _Secret], BeforeValidator(_mapped), Field(max_length=100)]


class Lock(Strict):
    name: str = Field(min_length=1)
    mode: Literal["exclusive", "shared"] = "exclusive"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Json) -> Json:
        return {"name": value} if isinstance(value, str) else value


class Node(Strict):
    id: str
    action: str | None = None
    input: Arguments = Field(default_factory=dict)
    depends_on: Several[str] = Field(default_factory=list)
    when: Condition | None = None
    for_each: Json = None
    concurrency: PositiveInt | None = None
    plan: list["Node"] | None = Field(default=None, min_length=1)
    locks: Several[Lock] = Field(default_factory=list)
    save_as: str | None = None
    approval: bool = False
    timeout: PositiveFloat | None = None
    retry: NonNegativeInt | None = None
    on_failure: OnFailure | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not NODE_ID.fullmatch(self.id):
            raise ValueError("an id is up to 128 letters, digits and _, not starting with a digit")
        if self.id in RESERVED:
            raise ValueError(f'"{self.id}" is a reserved name; choose another id')
        if (self.action is None) == (self.plan is None):
            raise ValueError("give either an action or a nested plan")
        if self.plan and self.input:
            raise ValueError("a nested plan takes no input; its nodes can refer to outer ids")
        if self.for_each is None:
            if self.concurrency:
                raise ValueError("concurrency caps the children of for_each, which is missing")
        elif not isinstance(self.for_each, list) and not is_reference(self.for_each):
            raise ValueError("for_each must be a list, or one reference such as ${{ inputs.urls }}")
        if self.save_as is not None and not VARIABLE.fullmatch(self.save_as):
            raise ValueError("save_as must be NAME or fleet.NAME, in letters, digits and _")
        return self

    def to_stored(self) -> dict[str, Json]:
        if self.plan or self.locks:
            return self.model_dump(mode="json", exclude_defaults=True)
        given = self.__pydantic_fields_set__
        return {name: value for name, value in vars(self).items() if name in given}

    @classmethod
    def from_stored(cls, fields: dict[str, Json]) -> Self:
        """Rebuild a node that was validated before it was stored. It is faster than validation."""
        if fields.get("plan") or fields.get("locks"):
            return cls.model_validate(fields)
        node = cls.__new__(cls)
        values = {**_BLANK_NODE, "input": {}, "depends_on": [], "locks": [], **fields}
        node.__setstate__({**_NO_EXTRAS, "__dict__": values, "__pydantic_fields_set__": {*fields}})
        return node


_NO_EXTRAS = {"__pydantic_extra__": None, "__pydantic_private__": None}
_BLANK_NODE = {name: field.default for name, field in Node.model_fields.items()}


class Check(Strict):
    """A CEL condition on the job's output or, with an action, on that call's output."""

    expect: Condition | None = None
    action: str | None = None
    input: Arguments = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Json) -> Json:
        return {"expect": value} if isinstance(value, str | bool) else value

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.expect is None and self.action is None:
            raise ValueError("a check is a CEL condition, or {action, input, expect}")
        return self


class Budget(Strict):
    tokens: NonNegativeInt | None = None
    usd: NonNegativeFloat | None = None
    seconds: NonNegativeFloat | None = None
    nodes: NonNegativeInt | None = None


class JobSpec(Strict):
    id: str | None = Field(default=None, coerce_numbers_to_str=True)
    goal: str | None = None
    agent: str = "default"
    inputs: Arguments = Field(default_factory=dict)
    plan: list[Node] = Field(default_factory=list)
    output: Json = None
    checks: Several[Check] = Field(default_factory=list)
    max_reworks: NonNegativeInt = 2
    locks: Several[Lock] = Field(default_factory=list)
    workspace: str | None = None
    judge: bool | None = None
    budget: Budget | None = None
    output_schema: dict[str, Json] | None = None
    archive: bool = True
    tools: Several[str] | None = None  # patterns that narrow the allowlist
    conversation: str | None = Field(default=None, coerce_numbers_to_str=True)
    messages: Messages = Field(default_factory=list)  # for a caller that keeps its own history
    user: str | None = Field(default=None, min_length=1, max_length=200, coerce_numbers_to_str=True)
    pinned: Several[str] = Field(default_factory=list)  # facts that no compression cuts
    webhook: str | None = Field(default=None, max_length=2000)  # told when it ends or waits
    secrets: Secrets = Field(default_factory=dict, repr=False)
    files: Several[str] = Field(default_factory=list, max_length=20)  # shown with the goal
    learn: bool | Literal["only"] = True  # "only": distil memories from the goal, and do no more
    priority: int = Field(default=0, ge=-1000, le=1000)  # higher first
    start_at: datetime | None = None

    @property
    def judged(self) -> bool:
        return bool(self.judge)

    @model_validator(mode="after")
    def _one_history(self) -> Self:
        if self.messages and self.conversation:
            raise ValueError("give messages or a conversation, not both")
        if self.messages and not self.goal:
            raise ValueError("messages are what came before the goal, which is missing")
        return self

    @field_validator("id", "conversation")
    @classmethod
    def _safe_id(cls, value: str | None) -> str | None:
        if value is not None and not JOB_ID.fullmatch(value):
            raise ValueError("use up to 200 letters, digits and _ . @ = + -")
        return value

    def day(self, submitted_at: float) -> date | None:
        """Return the day on which it starts, in the time zone of its `start_at`, if it has one."""
        if (start := self.start_at) is None:
            return None
        return datetime.fromtimestamp(max(submitted_at, start.timestamp()), start.tzinfo).date()

    @field_validator("start_at")
    @classmethod
    def _has_zone(cls, value: datetime | None) -> datetime | None:
        if value is not None and value.tzinfo is None:
            raise ValueError("needs a time zone, as in 2027-01-04T08:00:00+01:00, or Z for UTC")
        return value

    @field_validator("webhook")
    @classmethod
    def _web_address(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"(?i)https?://[^\s/?#]+\S*", value):
            raise ValueError("must be an http:// or https:// address, without spaces")
        return value

    @field_validator("workspace")
    @classmethod
    def _inside_workspace(cls, value: str | None) -> str | None:
        path = PurePosixPath(value or ".")
        if path.is_absolute() or ".." in path.parts or "\0" in str(path):
            raise ValueError("must be a folder under the configured workspace")
        return value
