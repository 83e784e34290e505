"""Ask a model outside any job: the same client, with no budget and no Redis."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pentabus.agents.models.account import Spending
from pentabus.agents.models.client import ModelCall, complete
from pentabus.shared.messages import Reserve, Usage
from pentabus.shared.plumbing.clients import Clients
from pentabus.shared.records import Exchange
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, JsonText


@dataclass
class _UnlimitedAccount:
    origin: tuple[str, int]
    spending: Spending
    stand_in: Callable[..., Awaitable[Any]] | None = None
    clients = Clients(most_idle=0)

    async def budget(self) -> None:
        return None

    async def read_lessons(self, name: str) -> None:
        return None

    async def write_lessons(self, name: str, lessons: JsonText, seconds: int) -> None:
        pass

    def emit(self, type: str, text: str | None = None, data: Json = None) -> None:
        pass

    @asynccontextmanager
    async def spend(self, reserve: Reserve) -> AsyncIterator[Spending]:
        yield self.spending


async def ask(settings: Settings, call: ModelCall, node: str = "") -> Exchange:
    """Return the request that succeeded, with its reply. The fallback model is not used."""
    settings.model(call.model).fallback = None
    await complete(account := _UnlimitedAccount((node, 1), Spending(Usage())), settings, call)
    assert account.spending.exchange
    return account.spending.exchange
