"""The side of a worker that must go on while a tool blocks its loop.

On a thread of its own it renews leases, listens for signals and carries requests, so a tool may
block on the answer to one.
"""

import asyncio
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field

from pentabus.shared.errors import PentabusError
from pentabus.shared.messages import MESSAGE, SIGNAL, Ask, Request, Response, Stop
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.redis.connection import Connection, log
from pentabus.shared.values import JsonText

VOID = "the attempt has ended, or its lease has lapsed"
_BLOCK_SECONDS = 2  # a connection that has gone silent is noticed only when its read is due


class RevokedError(PentabusError):
    """The attempt's token is void, or the Coordinator refused its request. It should end now."""


@dataclass(slots=True)
class Requests:
    """One attempt's requests. They go one at a time, so only the latest reply is kept."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    sent: int = 0


class Heartbeat:
    def __init__(
        self,
        beside: Connection,
        worker: str,
        held: Collection[str],
        on_stop: Callable[[str], object],
        on_forgotten: Callable[[], object],
    ) -> None:
        self._redis = Connection(beside.settings, beside.outage)
        self._worker = worker
        self._held = held
        self._on_stop = on_stop
        self._on_forgotten = on_forgotten
        self._replies: dict[tuple[str, int], asyncio.Future[Response]] = {}
        self._background = BackgroundLoop("pentabus-keeper")
        self._duties: list[Future[None]] = []

    def start(self) -> None:
        self._duties = [self._background.submit(duty) for duty in (self._renew(), self._listen())]

    def ask(self, token: str, requests: Requests, request: Request) -> Future[bool]:
        return self._background.submit(self._ask(token, requests, request))

    def field(self, key: str, name: str) -> Future[JsonText | None]:
        return self._background.submit(self._field(key, name))

    def close(self) -> None:
        for duty in self._duties:
            duty.cancel()
        self._background.close(self._redis.close())

    async def _renew(self) -> None:
        redis = self._redis
        keys = [redis.keys.leases, redis.keys.worker_leases]
        while True:
            await asyncio.sleep(redis.lease / 4)
            arguments = [self._worker, round(redis.lease * 1000), *list(self._held)]
            listed, void = await redis.retry(redis.script, "renew", keys, arguments)
            for token in void:
                self._on_stop(token.decode())
            if not listed:
                self._on_forgotten()

    async def _listen(self) -> None:
        redis = self._redis
        key = redis.keys.signals(self._worker)
        last = b"0"
        while True:
            streams = await redis.retry(redis.read, {key: last}, 256, _BLOCK_SECONDS)
            for last, fields in streams.get(key, ()):
                try:
                    signal = SIGNAL.decode(fields[b"signal"])
                except (KeyError, ValueError):
                    log.warning("entry %s of %s is no signal; skipped", last.decode(), key)
                    continue
                if isinstance(signal, Stop):
                    self._on_stop(signal.token)
                elif waiting := self._replies.pop((signal.token, signal.seq), None):
                    waiting.set_result(signal)
            if streams:
                await redis.retry(redis.call, "XTRIM", key, "MINID", last)

    async def _ask(self, token: str, requests: Requests, request: Request) -> bool:
        redis = self._redis
        keys = [redis.keys.leases, redis.keys.reports]
        async with requests.turn:
            requests.sent += 1
            ask = Ask(token, requests.sent, request)
            arguments = [self._worker, token, 0, MESSAGE.encode(ask)]
            answer = self._replies[token, ask.seq] = asyncio.get_running_loop().create_future()
            try:
                while not answer.done():  # a new leader does not know who was waiting
                    if await redis.retry(redis.script, "report", keys, arguments) != [1]:
                        raise RevokedError(VOID)
                    await asyncio.wait([answer], timeout=redis.lease / 2)
            finally:
                self._replies.pop((token, ask.seq), None)
        reply: Response = answer.result()
        if reply.error:
            raise RevokedError(reply.error)
        return reply.ok

    async def _field(self, key: str, name: str) -> JsonText | None:
        value: bytes | None = await self._redis.retry(self._redis.call, "HGET", key, name)
        return None if value is None else value.decode()
