"""Reach the primary that serves a namespace now.

redis-py looks for a new primary only when a connection breaks. One that was replaced while it was
well, or that hangs, breaks none.
"""

import asyncio
import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import Any

from hiredis import pack_command
from redis.asyncio import RedisCluster, Sentinel, SentinelConnectionPool
from redis.asyncio.sentinel import MasterNotFoundError
from redis.exceptions import RedisClusterException, RedisError

_TRUST_SECONDS = 0.25  # how long Sentinel's answer is relied on
_ASK_SECONDS = 0.1  # how long a command waits for a fresh one
_SURVEY_SECONDS = 2


class Sentinels(Sentinel):
    """redis-py reorders its list as it searches, so that searches at once skip and lose entries."""

    async def discover_master(self, service_name: str) -> Any:
        search = copy(self)
        search.sentinels = list(self.sentinels)
        try:
            address = await Sentinel.discover_master(search, service_name)
        except MasterNotFoundError as error:  # it prints every option of each Sentinel's client
            raise MasterNotFoundError(re.sub(r"<redis\..*?> - ", "", str(error))) from None
        self.sentinels = search.sentinels
        return address


class Server:
    """Whichever server the client picks."""

    def __init__(self, client: Any) -> None:
        self._client = client

    async def send(self, words: Sequence[Any]) -> Any:
        return await self._client.execute_command(*words)

    async def doubt(self) -> None:
        """A command got no answer in time."""

    async def close(self) -> None:
        await self._client.aclose()


class _Single(Server):
    """The commands that every node causes bypass the client, which costs as much as they do."""

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._idle: list[Any] = []

    async def send(self, words: Sequence[Any]) -> Any:
        if words[0] not in ("EVALSHA", "XREAD", "XREADGROUP"):
            return await super().send(words)
        pool = self._client.connection_pool
        connection = self._idle.pop() if self._idle else await pool.get_connection()
        try:
            try:
                sound = connection.is_connected and not await connection.can_read()
            except RedisError:  # the server has closed it
                sound = False
            if not sound:
                await pool.ensure_connection(connection)
            await connection.send_packed_command(pack_command(tuple(words)), check_health=False)
            return await self._client.parse_response(connection, words[0])
        finally:
            self._idle.append(connection)  # one that failed halfway has closed itself


class _Watched(Server):
    """After a planned failover the old primary takes writes for ten seconds, and drops them."""

    _asked = -math.inf
    _asking: asyncio.Task[None] | None = None

    async def send(self, words: Sequence[Any]) -> Any:
        idle = self._asking is None or self._asking.done()
        if idle and time.monotonic() > self._asked + _TRUST_SECONDS:
            self._asking = asyncio.create_task(self._ask())
            await asyncio.wait([self._asking], timeout=_ASK_SECONDS)
        return await super().send(words)

    async def close(self) -> None:
        if self._asking:
            self._asking.cancel()
        await super().close()
        for sentinel in self._client.connection_pool.sentinel_manager.sentinels:
            await sentinel.aclose()

    async def _ask(self) -> None:
        with suppress(RedisError, OSError):  # the primary may be well without its Sentinels
            await self._client.connection_pool.get_master_address()  # drops stale connections
        self._asked = time.monotonic()


class _Shard(Server):
    """Naming the node saves asking another one, before each read, where a command's keys are."""

    def __init__(self, client: Any, key: str) -> None:
        super().__init__(client)
        self._key = key

    async def send(self, words: Sequence[Any]) -> Any:
        client = await self._client.initialize()
        node = client.get_node_from_key(self._key)
        return await client.execute_command(*words, target_nodes=node)

    async def doubt(self) -> None:
        with suppress(RedisError, RedisClusterException, OSError):
            async with asyncio.timeout(_SURVEY_SECONDS):
                silent = self._client.get_node_from_key(self._key).name
                await self._client.nodes_manager.initialize(last_failed_node_name=silent)


def primary_of(client: Any, key: str) -> Server:
    if isinstance(client, RedisCluster):
        return _Shard(client, key)
    watched = isinstance(client.connection_pool, SentinelConnectionPool)
    return _Watched(client) if watched else _Single(client)
