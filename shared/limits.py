"""Limits on size and nesting. Each is a setting under `limits`, and a refusal names it."""

from pydantic import Field, PositiveFloat, PositiveInt

from pentabus.shared.plumbing.validation import Strict

MIB = 1024 * 1024


class Limits(Strict):
    job_bytes: PositiveInt = 16 * MIB
    nesting: int = Field(default=64, ge=8, le=150)  # pydantic reads JSON no deeper than 200
    nodes: PositiveInt = 100_000
    expansion_depth: PositiveInt = 16
    output_bytes: PositiveInt = 32 * MIB
    inbox_backlog: PositiveInt = 100_000
    expression_seconds: PositiveFloat = 2
    expression_bytes: PositiveInt = 1024 * MIB
    program_seconds: PositiveFloat = 10
    program_bytes: PositiveInt = 256 * MIB
    query_seconds: PositiveFloat = 60
    query_bytes: PositiveInt = 4096 * MIB
    query_rows: PositiveInt = 10_000

    def exceeded(self, what: str, setting: str) -> str:
        """Return the error message for exceeding a limit."""
        return f"{what}: the limit is {getattr(self, setting):,} (setting limits.{setting})"
