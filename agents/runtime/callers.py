"""What the code that submits a job in this process lends to it. None of it is stored."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pentabus.shared.values import Json

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Caller:
    context: Any = None  # a tool's `ctx.context`
    variables: Context | None = None  # its ContextVars
    check_output: Callable[[Json], str | None] | None = None  # says what is wrong, if anything


class Callers:
    def __init__(self) -> None:
        self.default = Caller()  # of a job that another process submitted
        self._by_job: dict[str, Caller] = {}
        self._submitting: set[asyncio.Future[None]] = set()

    async def add(self, submitting: Awaitable[T], id: Callable[[T], str], **lent: Any) -> T:
        """A job's id is known only once it is submitted, and by then its first node may be here."""
        self._submitting.add(done := asyncio.get_running_loop().create_future())
        try:
            job = await submitting
            self._by_job.setdefault(id(job), replace(self.default, **lent))
            return job
        finally:
            self._submitting.remove(done)
            done.set_result(None)

    async def of(self, job: str) -> Caller:
        if job not in self._by_job and self._submitting:
            await asyncio.wait(self._submitting)
        return self._by_job.get(job, self.default)

    def remove(self, job: str) -> None:
        self._by_job.pop(job, None)
