"""Keep the large values that nodes read, so that the children of a `for_each` load each once."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TypeAlias

from pentabus.shared.values import Json, JsonText, load

# A job's id and inbox entry; when it was last resumed and the leader's epoch, since a resume or a
# failover may replace an output; and a node's path or `inputs`.
Key: TypeAlias = tuple[str, str, float | None, int, str]

_KEPT_SECONDS = 10
_MOST_CHARACTERS = 64 * 1024 * 1024


class Value:
    def __init__(self, text: JsonText) -> None:
        self.text = text

    @cached_property
    def shared(self) -> Json:
        """The parsed value. Many attempts see this one object, so none may change it."""
        return load(self.text)


class ValueCache:
    def __init__(self, fetch: Callable[[Key], Awaitable[JsonText]]) -> None:
        self._fetch = fetch
        self._values: dict[Key, asyncio.Task[Value]] = {}
        self._characters = 0

    async def get(self, key: Key) -> Value:
        if key not in self._values:
            self._values[key] = asyncio.create_task(self._load(key))
        return await asyncio.shield(self._values[key])

    def close(self) -> None:
        for task in self._values.values():
            task.cancel()

    async def _load(self, key: Key) -> Value:
        size = seconds = 0
        try:
            text = await self._fetch(key)
            if self._characters + len(text) <= _MOST_CHARACTERS and text != "null":
                size, seconds = len(text), _KEPT_SECONDS
            return Value(text)
        finally:
            self._characters += size
            asyncio.get_running_loop().call_later(seconds, self._drop, key, size)

    def _drop(self, key: Key, size: int) -> None:
        del self._values[key]
        self._characters -= size
