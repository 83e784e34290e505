"""A namespace's Redis connection: commands with timeouts, Lua scripts, and retries in an outage."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

import redis.asyncio
from redis import exceptions
from redis.asyncio.connection import parse_url
from redis.backoff import NoBackoff

from pentabus.shared.errors import BusError, SettingsError, describe
from pentabus.shared.keys import Keys
from pentabus.shared.records import FORMAT
from pentabus.shared.redis.outage import Outage
from pentabus.shared.redis.primary import Sentinels, primary_of
from pentabus.shared.settings import RedisSettings

log = logging.getLogger("pentabus")
T = TypeVar("T")
Word: TypeAlias = bytes | str | int | float
Entry: TypeAlias = tuple[bytes, dict[bytes, bytes]]

FAULTS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
_DENIALS = (exceptions.AuthenticationError, exceptions.NoPermissionError)
_REPLICA_WAIT_MS = 1000
FULL = (
    "Redis is at maxmemory, so no job is accepted and no node starts; "
    "cancel the job that filled it, or raise the limit"
)


class NotCopiedError(exceptions.ResponseError):
    """Too few replicas have confirmed a write."""


class Connection:
    """Bound to the event loop that first uses it."""

    def __init__(self, settings: RedisSettings, outage: Outage | None = None) -> None:
        self.settings = settings
        self.keys = Keys(settings.namespace)
        self.lease = settings.lease_seconds
        self._url = settings.url or ""
        self._primary = primary_of(open_client(self._url), self.keys.format)
        self._patience = max(self.lease / 2, 5)
        self.outage = outage or Outage(self.address)

    @property
    def address(self) -> str:
        """The URL without its secrets."""
        parts = urlsplit(self._url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    async def call(self, *words: Word, block: float = 0, copied: bool = False) -> Any:
        """Send one command once. After a BusError nobody knows whether it was applied.

        With `copied`, return only once as many replicas as the settings name have it too.
        """
        primary, loop = self._primary, asyncio.get_running_loop()
        send = self._send_copied if copied and self.settings.replicas else primary.send
        try:
            async with asyncio.timeout(None) as deadline:
                # The timeout's last second starts when the loop runs again. If a tool blocked the
                # loop, or the process was frozen, the reply may already be waiting.
                timer = loop.call_later(
                    self._patience + block - 1, lambda: deadline.reschedule(loop.time() + 1)
                )
                try:
                    try:
                        return await send(words)
                    except exceptions.ReadOnlyError:  # nothing was written, so it can go again
                        await primary.on_replica()
                        return await send(words)
                finally:
                    timer.cancel()
        except exceptions.MovedError:  # the URL names one node of a Cluster
            if primary is self._primary:
                cluster = open_client(self._url.replace("://", "+cluster://", 1))
                self._primary = primary_of(cluster, self.keys.format)
                await primary.close()
            return await self.call(*words, block=block, copied=copied)
        except FAULTS as error:
            cause = describe(error)
            if type(error) is TimeoutError:
                cause = "no answer in time"
                await primary.on_timeout()
            elif isinstance(error, NotCopiedError):
                cause = str(error)
            elif isinstance(error, _DENIALS):
                cause = f"{str(error).rstrip('.')}; check the user and password in its URL"
            raise BusError(f"Redis at {self.address}: {cause}") from error

    async def _send_copied(self, words: Sequence[Word]) -> Any:
        commands = [words, *waiting_for_replicas(self.settings)]
        return copied_reply(await self._primary.send_together(commands), self.settings)

    async def copied_script(self, name: str, keys: Sequence[str], arguments: Sequence[Word]) -> Any:
        return await self.script(name, keys, arguments, copied=True)

    async def script(
        self, name: str, keys: Sequence[str], arguments: Sequence[Word] = (), copied: bool = False
    ) -> Any:
        source, digest = read_script(name)
        try:
            return await self.call("EVALSHA", digest, len(keys), *keys, *arguments, copied=copied)
        except BusError as error:
            if not isinstance(error.__cause__, exceptions.NoScriptError):
                raise
        return await self.call("EVAL", source, len(keys), *keys, *arguments, copied=copied)

    async def read(
        self, after: dict[str, Word], count: int, block: float
    ) -> dict[str, list[Entry]]:
        """Read streams past the given ids, waiting up to `block` seconds if they have nothing."""
        waiting = ("BLOCK", max(1, round(block * 1000))) if block > 0 else ()
        streams = await self.call(
            "XREAD", "COUNT", count, *waiting, "STREAMS", *after, *after.values(), block=block
        )
        return {key.decode(): entries for key, entries in streams or ()}

    async def retry(self, call: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Retry an idempotent call, with backoff, until it succeeds. An outage is logged once."""
        try:
            return await call(*arguments)
        except BusError as error:
            fault = error
        pause = 0.01
        with self.outage.retrying():
            while True:
                self.outage.report(fault)
                await asyncio.sleep(pause)
                pause = min(pause * 2, self.lease / 10, 1)
                try:
                    return await call(*arguments)
                except BusError as error:
                    fault = error

    async def check(self) -> None:
        """Raise if the server rejects us, is too old, may evict keys, or holds newer data."""
        try:
            stored = await self.call("GET", self.keys.format)
        except BusError as error:
            if isinstance(error.__cause__, _DENIALS):
                raise SettingsError(str(error)) from None
            raise
        check_format(stored, f"Redis at {self.address}")
        info = await self._info()
        version = str(info.get("redis_version", "7"))
        if int(version.split(".")[0]) < 7:
            raise SettingsError(f"Redis {version} is too old: use Redis 7 or later, or Valkey")
        # A volatile policy is no safer: ended jobs and the calls of isolated tools have expiries.
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            raise SettingsError(
                f"Redis at {self.address} may evict jobs ({policy}): set maxmemory-policy "
                "noeviction in its settings, or use a server that is not a cache"
            )

    async def risks(self) -> list[str]:
        """Name the server's settings that can lose jobs, but are its operator's to choose."""
        with suppress(BusError):
            if (await self._info()).get("aof_enabled") == 0:
                return [
                    "Redis has no append-only file, so a restart loses jobs: set appendonly yes"
                ]
        return []

    async def _info(self) -> dict[str, Any]:
        try:
            return dict(await self.call("INFO"))
        except BusError as error:  # an ACL may forbid it, and fakeredis lacks it
            if isinstance(error.__cause__, exceptions.ResponseError):
                return {}
            raise

    async def close(self) -> None:
        self.outage.close()
        await self._primary.close()


def waiting_for_replicas(settings: RedisSettings) -> list[Sequence[Word]]:
    """WAIT covers only its connection's last write, and a command that is retried may make none."""
    write = "SET", Keys(settings.namespace).copied, 1
    return [write, ("WAIT", settings.replicas, _REPLICA_WAIT_MS)]


def copied_reply(replies: Sequence[Any], settings: RedisSettings) -> Any:
    """Return a command's reply, from those of it and `waiting_for_replicas`."""
    reply, _, replicas = replies
    if error := next((one for one in (reply, replicas) if isinstance(one, Exception)), None):
        raise error
    if replicas < settings.replicas:
        raise NotCopiedError(
            f"{replicas} of {settings.replicas} replicas have the write, so a failover may lose it "
            "(setting redis.replicas)"
        )
    return reply


def check_format(stored: bytes | None, holder: str) -> None:
    if stored is not None and not (stored.isdigit() and int(stored) <= FORMAT):
        raise SettingsError(
            f"{holder} holds data of format {stored.decode(errors='replace')}, "
            f"and this version reads up to {FORMAT}; upgrade Pentabus"
        )


@cache
def read_script(name: str) -> tuple[bytes, str]:
    folder = files("pentabus.shared.redis") / "lua"
    source = (folder / "prelude.lua").read_bytes() + (folder / f"{name}.lua").read_bytes()
    return source, sha1(source, usedforsecurity=False).hexdigest()


def open_client(url: str, *, blocking_seconds: float | None = None) -> Any:
    """Make the client for a URL, or a blocking one with that timeout. Neither resends a command.

    An async one has no socket timeout, which would cut reads short and can swallow a cancellation.
    """
    library: Any = redis if blocking_seconds else redis.asyncio
    scheme, _, rest = url.partition("://")
    scheme, _, topology = scheme.partition("+")
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": blocking_seconds,
        "max_connections": 10_000,
        "retry": library.retry.Retry(NoBackoff(), 0),
    }
    try:
        if topology == "sentinel":
            return _open_sentinel(library, scheme, rest, options)
        if topology == "cluster":
            return library.RedisCluster.from_url(f"{scheme}://{rest}", **options)
        return library.Redis.from_url(url, **options)
    except (ValueError, exceptions.RedisClusterException) as error:
        raise SettingsError(
            f"the Redis URL is not valid ({error}). Write redis://HOST:PORT, rediss://HOST:PORT, "
            "unix:///PATH, redis+sentinel://HOST:PORT,HOST:PORT/SERVICE or redis+cluster://HOST:PORT"
        ) from None


def _open_sentinel(library: Any, scheme: str, rest: str, options: dict[str, Any]) -> Any:
    parts = urlsplit(f"{scheme}://{rest}")
    login, at, hosts = parts.netloc.rpartition("@")
    service, _, db = parts.path.strip("/").partition("/")
    given: dict[str, Any] = dict(parse_url(f"{scheme}://{login}{at}master/{db}?{parts.query}"))
    del given["host"]
    given["ssl"] = given.pop("connection_class", None) is not None
    access = {k: v for k, v in given.items() if k.startswith("ssl")}
    access |= {key: given.pop(f"sentinel_{key}", None) for key in ("username", "password")}
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    kind = Sentinels if library is redis.asyncio else library.Sentinel
    finder = kind(
        [(address.hostname or "localhost", address.port or 26379) for address in addresses],
        sentinel_kwargs={**options, **access, "socket_timeout": 1, "socket_connect_timeout": 1},
    )
    return finder.master_for(service or "mymaster", **options, **given)
