"""Read the terminal by polling, because a thread that blocks on input cannot be cancelled."""

import asyncio
import os
import select
from abc import ABC, abstractmethod
from typing import Self

POLL_SECONDS = 0.05


def take_typed() -> bytes | None:
    """Return what has been typed, or None if nothing has. At the end of input it is empty."""
    return os.read(0, 65536) if select.select([0], [], [], 0)[0] else None


class Poller(ABC):
    """Serves the terminal for as long as its `async with` block lasts."""

    @abstractmethod
    async def _serve(self) -> None: ...

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._serve())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
