"""`Account`: the protocol through which a model call reserves budget and emits events."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from pentabus.shared.messages import Reserve, Usage
from pentabus.shared.plan import Budget
from pentabus.shared.plumbing.clients import Clients
from pentabus.shared.records import Exchange
from pentabus.shared.values import Json, JsonText


@dataclass(slots=True)
class Spending:
    """What one model call used. Unless it is set, the whole reservation is charged."""

    used: Usage
    pause: float = 0  # seconds for which the whole fleet should back off from this model
    exchange: Exchange | None = None  # the request and its reply, to be recorded


class Account(Protocol):
    stand_in: Callable[..., Awaitable[Any]] | None  # answers in the model's place, in a replay

    @property
    def clients(self) -> Clients: ...

    @property
    def origin(self) -> tuple[str, int]:
        """The node's path and the attempt's number, which are recorded with the exchange."""

    async def budget(self) -> Budget | None: ...

    async def read_lessons(self, name: str) -> JsonText | None: ...

    async def write_lessons(self, name: str, lessons: JsonText, seconds: int) -> None: ...

    def spend(self, reserve: Reserve) -> AbstractAsyncContextManager[Spending]: ...

    def emit(self, type: str, text: str | None = None, data: Json = None) -> None: ...
