"""Send commands to the current Redis primary: standalone, behind Sentinel, or in a Cluster.

redis-py looks for a new primary only when a connection breaks. That misses a planned failover and
a primary that hangs, so this module looks too.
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

_TRUST_SECONDS = 0.25  # how long Sentinel's answer is cached
_ASK_SECONDS = 0.1  # how long a command waits for a fresh one
_REFRESH_SECONDS = 2


class Sentinels(Sentinel):
    """Search a copy of the list: redis-py reorders it, so concurrent searches lose entries."""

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
    """The base class: it sends commands to whichever server the client picks."""

    def __init__(self, client: Any) -> None:
        self._client = client

    async def send(self, words: Sequence[Any]) -> Any:
        return await self._client.execute_command(*words)

    async def send_together(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        """Send commands over one connection, as WAIT needs."""
        async with self._client.pipeline(transaction=False) as pipeline:
            for words in commands:
                pipeline.execute_command(*words)
            replies: list[Any] = await pipeline.execute(raise_on_error=False)
        return replies

    async def on_timeout(self) -> None:
        """Called when a command got no answer in time."""

    async def on_replica(self) -> None:
        """Called when the server turns out to be a replica."""

    async def close(self) -> None:
        await self._client.aclose()


class _Standalone(Server):
    """Hot-path commands bypass redis-py's client, whose overhead would double their cost."""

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
                healthy = connection.is_connected and not await connection.can_read()
            except RedisError:  # the server has closed it
                healthy = False
            if not healthy:
                await pool.ensure_connection(connection)
            await connection.send_packed_command(pack_command(tuple(words)), check_health=False)
            return await self._client.parse_response(connection, words[0])
        finally:
            self._idle.append(connection)  # one that failed halfway has closed itself

    async def on_replica(self) -> None:
        """A proxy or a Service leads new connections to the new primary, so drop the old ones."""
        idle, self._idle = self._idle, []
        pool = self._client.connection_pool
        for connection in idle:
            await pool.release(connection)
        await pool.disconnect(inuse_connections=False)


class _SentinelPrimary(Server):
    """Polls Sentinel: after a planned failover the old primary takes, and loses, 10 s of writes."""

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
        with suppress(RedisError, OSError):  # the primary may be up while Sentinel is down
            await self._client.connection_pool.get_master_address()  # drops stale connections
        self._asked = time.monotonic()


class _ClusterPrimary(Server):
    """Names the target node, which saves a round trip before each read to look up its keys."""

    def __init__(self, client: Any, key: str) -> None:
        super().__init__(client)
        self._key = key

    async def send(self, words: Sequence[Any]) -> Any:
        client = await self._client.initialize()
        node = client.get_node_from_key(self._key)
        return await client.execute_command(*words, target_nodes=node)

    async def send_together(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        client = await self._client.initialize()
        pipeline, node = client.pipeline(), client.get_node_from_key(self._key)
        for words in commands:
            pipeline.execute_command(*words, target_nodes=node)
        replies: list[Any] = await pipeline.execute(raise_on_error=False)
        return replies

    async def on_timeout(self) -> None:
        with suppress(RedisError, RedisClusterException, OSError):
            async with asyncio.timeout(_REFRESH_SECONDS):
                silent = self._client.get_node_from_key(self._key).name
                await self._client.nodes_manager.initialize(last_failed_node_name=silent)


def primary_of(client: Any, key: str) -> Server:
    if isinstance(client, RedisCluster):
        return _ClusterPrimary(client, key)
    has_sentinel = isinstance(client.connection_pool, SentinelConnectionPool)
    return _SentinelPrimary(client) if has_sentinel else _Standalone(client)
