"""`Account`: all that a model call needs from its caller. In a job, the caller is an Attempt."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from pentabus.shared.messages import Reserve, Usage
from pentabus.shared.plan import Budget
from pentabus.shared.values import Json, JsonText


@dataclass(slots=True)
class Spending:
    """What one model call used. Left alone, the whole reservation is charged as an estimate."""

    used: Usage
    pause: float = 0  # seconds for which the whole fleet should leave the model alone
    exchange: JsonText | None = None  # the request and its reply, for the record


class Account(Protocol):
    stand_in: Callable[..., Awaitable[Any]] | None  # answers in the model's place, in a replay

    @property
    def origin(self) -> tuple[str, int]:
        """The node's path and the attempt's number, for the record."""

    async def budget(self) -> Budget | None: ...

    def spend(self, reserve: Reserve) -> AbstractAsyncContextManager[Spending]: ...

    def emit(self, type: str, text: str | None = None, data: Json = None) -> None: ...
