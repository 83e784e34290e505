"""Limit how many attempts a worker runs at once. A node that may kill workers runs alone."""

import asyncio
from collections import deque


class Gate:
    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._running = 0
        self._exclusive = False  # the running attempt must be alone
        self._waiting: deque[tuple[bool, asyncio.Future[None]]] = deque()

    async def enter(self, alone: bool) -> None:
        if self._waiting or not self._admit(alone):
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append((alone, turn))
            await turn

    def leave(self) -> None:
        self._running -= 1
        self._exclusive = False
        while self._waiting and self._admit(self._waiting[0][0]):
            _, turn = self._waiting.popleft()
            if not turn.done():  # cancelled: the worker is shutting down
                turn.set_result(None)

    def _admit(self, alone: bool) -> bool:
        if self._exclusive or self._running == self._limit or (alone and self._running):
            return False
        self._running += 1
        self._exclusive = alone
        return True
