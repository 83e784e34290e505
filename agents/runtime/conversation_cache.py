"""Keep a conversation between its jobs, and fetch only the jobs that were added to it."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pentabus.agents.runtime.recent import Recent
from pentabus.shared.redis.connection import Connection

T = TypeVar("T")

_MOST_ADDED = 100  # if other workers have served more than this, it is read whole


class _Item(NamedTuple):
    text: bytes
    value: Any


class ConversationCache:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._lists = Recent[list[_Item]]()

    async def get(self, user: str | None, name: str, parse: Callable[[bytes], T]) -> list[T]:
        """Return its stored jobs. They are shared with other attempts, and must not be changed."""

        def item(text: bytes) -> _Item:
            return _Item(text, parse(text))

        redis, key = self._redis, self._redis.keys.conversation(name, user)
        items = self._lists.get(key) or []
        found = items and await redis.retry(
            redis.script, "tail", [key], [items[-1].text, _MOST_ADDED]
        )
        if found:
            length, first, added = found
            items = [*items, *map(item, added)][-length:]
        if not found or len(items) != length or items[0].text != first:
            items = [*map(item, await redis.retry(redis.call, "LRANGE", key, 0, -1))]
        self._lists.put(key, items, sum(len(one.text) for one in items))
        return [one.value for one in items]

    def close(self) -> None:
        self._lists.close()
