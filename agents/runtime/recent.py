"""`Recent`: the values that a worker used last, within a number, a size and an age."""

import asyncio
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_VALUES = 4096
_MOST_BYTES = 64 * 1024 * 1024  # as stored; in memory they take several times that
_SECONDS = 300


class Recent(Generic[T]):
    """A timer drops each, so that an idle worker holds nothing of a user who has been erased."""

    def __init__(self) -> None:
        self._values: dict[Hashable, tuple[T, int, asyncio.TimerHandle]] = {}
        self._bytes = 0

    def get(self, key: Hashable) -> T | None:
        return self._values[key][0] if key in self._values else None

    def put(self, key: Hashable, value: T, size: int) -> None:
        self.drop(key)
        self._bytes += size
        while self._values and (len(self._values) >= _MOST_VALUES or self._bytes > _MOST_BYTES):
            self.drop(next(iter(self._values)))
        expiry = asyncio.get_running_loop().call_later(_SECONDS, self.drop, key)
        self._values[key] = value, size, expiry

    def drop(self, key: Hashable) -> None:
        if key in self._values:
            _, size, expiry = self._values.pop(key)
            self._bytes -= size
            expiry.cancel()

    def close(self) -> None:
        for key in list(self._values):
            self.drop(key)
