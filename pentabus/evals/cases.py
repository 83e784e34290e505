"""Read and validate a file of eval cases: goals, and what an agent should do for each."""

from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator, model_validator

from pentabus.shared import expressions
from pentabus.shared.catalog import Catalog, allows, unknown_tool
from pentabus.shared.documents import read_document
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.limits import Limits
from pentabus.shared.plan import Arguments, Condition, Several
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.values import Json, dump, shorten


class CaseCall(Strict):
    tool: str
    arguments: Arguments = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Json) -> Json:
        return {"tool": value} if isinstance(value, str) else value

    def __str__(self) -> str:
        return f"{self.tool} {shorten(dump(self.arguments), 200)}" if self.arguments else self.tool


class Case(Strict):
    name: str = Field(min_length=1, coerce_numbers_to_str=True)
    goal: str = Field(pattern=r"\S")
    inputs: Arguments = Field(default_factory=dict)
    # In any order, with at least these arguments.
    calls: Several[CaseCall] = Field(default_factory=list)
    not_calls: Several[str] = Field(default_factory=list)  # names or patterns
    asks: bool = False  # the goal lacks something, which the agent should ask for
    output: Json = None
    check: Condition | None = None  # over `output` and `inputs`
    status: Literal["done", "waiting", "failed", "escalated"] | None = None

    @field_validator("check")
    @classmethod
    def _readable(cls, check: str | None) -> str | None:
        try:
            names = expressions.names(check) if check is not None else []
        except InputError as error:
            raise ValueError(str(error)) from None
        for name in set(names) - {"output", "inputs"}:
            raise ValueError(f'a check reads "output" and "inputs", not "{name}"')
        return check

    def check_tools(self, catalog: Catalog) -> None:
        """A misspelt name would fail every run or, under `not_calls`, pass every one."""
        place = f'case "{self.name}"'
        for name in (*(call.tool for call in self.calls), *self.not_calls):
            if not any(allows([name], known) for known in catalog):
                raise InputError(f"{place}: {unknown_tool(name, catalog)}")
        for call in self.calls:
            schema = catalog[call.tool].parameters if call.tool in catalog else {}
            if schema.get("additionalProperties") is False:
                known = schema.get("properties", {})
                for name in call.arguments.keys() - known.keys():
                    hint = suggest(name, known)
                    raise InputError(f'{place}: {call.tool} has no argument "{name}"{hint}')


class _File(Strict):
    cases: list[Case] = Field(min_length=1)


def read_cases(path: Path, limits: Limits) -> list[Case]:
    document = read_document(path, limits)
    try:
        listed = isinstance(document, list)
        cases = validate(_File, {"cases": document} if listed else document or {}).cases
        [(name, count)] = Counter(case.name for case in cases).most_common(1)
        if count > 1:
            raise InputError(f'{count} cases have the name "{name}"')
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return cases
