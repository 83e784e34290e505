"""Ask a model outside any job: the same client, with no budget and no Redis."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pentabus.agents.attempt import Attempt, Spending
from pentabus.agents.models.client import ModelCall, complete
from pentabus.shared.messages import Assignment, Reserve, Usage
from pentabus.shared.plan import Node
from pentabus.shared.records import EXCHANGE, Exchange
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json


class _Loose(Attempt):
    def __init__(self, node: str) -> None:
        self.assignment = Assignment("", "", "", node, Node(id="_ask", action="ask"))
        self.stand_in = None
        self.spending = Spending(Usage())

    async def budget(self) -> None:
        return None

    def emit(self, type: str, text: str | None = None, data: Json = None) -> None:
        pass

    @asynccontextmanager
    async def spend(self, reserve: Reserve) -> AsyncIterator[Spending]:
        yield self.spending


async def ask(settings: Settings, call: ModelCall, node: str = "") -> Exchange:
    """Return the request that the model took, with its reply. No fallback answers for it."""
    settings.model(call.model).fallback = None
    await complete(attempt := _Loose(node), settings, call)
    return EXCHANGE.decode(attempt.spending.exchange or "")
