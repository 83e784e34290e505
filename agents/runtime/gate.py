"""Let attempts into a worker in order: up to a limit side by side, or one that must be alone."""

import asyncio
from collections import deque


class Gate:
    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._inside = 0
        self._reserved = False  # the one inside runs alone
        self._line: deque[tuple[bool, asyncio.Future[None]]] = deque()

    async def enter(self, alone: bool) -> None:
        if self._line or not self._admit(alone):
            turn = asyncio.get_running_loop().create_future()
            self._line.append((alone, turn))
            await turn

    def leave(self) -> None:
        self._inside -= 1
        self._reserved = False
        while self._line and self._admit(self._line[0][0]):
            _, turn = self._line.popleft()
            if not turn.done():  # cancelled: the worker is leaving
                turn.set_result(None)

    def _admit(self, alone: bool) -> bool:
        if self._reserved or self._inside == self._limit or (alone and self._inside):
            return False
        self._inside += 1
        self._reserved = alone
        return True
