"""A worker's second thread: it renews leases, receives stops and sends the Coordinator requests.

It keeps running while a tool blocks the worker's loop, so a tool may block on a request's reply.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from pentabus.agents.runtime.loop_watch import LoopWatch, WatchedCall
from pentabus.agents.runtime.reports import Reports, items_of
from pentabus.shared.errors import PentabusError
from pentabus.shared.messages import (
    SIGNAL,
    Ask,
    Failed,
    Lost,
    Message,
    Report,
    Request,
    Response,
    Stop,
)
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.redis.connection import Connection, log
from pentabus.shared.values import JsonText

REVOKED = "the attempt has ended, or its lease has lapsed"
_BLOCK_SECONDS = 2  # short, as a dead connection is noticed only when a read is overdue


class RevokedError(PentabusError):
    """The attempt's token is no longer valid, or its request was refused. It should end now."""


@dataclass(slots=True)
class RequestSequence:
    """Numbers an attempt's requests, and sends one at a time: only the latest reply is kept."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    sent: int = 0


class Heartbeat:
    def __init__(
        self,
        redis: Connection,
        worker: str,
        tokens: Callable[[], dict[str, bool]],
        on_stop: Callable[[str], object],
        on_unlisted: Callable[[], object],
        on_stuck: Callable[[], object],
    ) -> None:
        self.loop_watch = LoopWatch(self._give_up)
        self._on_stuck = on_stuck
        self._awake = threading.Event()  # cleared while a tool has the worker's loop stuck
        self._awake.set()
        self._loop = asyncio.get_running_loop()
        self._redis = Connection(redis.settings, redis.outage)
        self._worker = worker
        self._reports = Reports(self._redis, worker)
        self._tokens = tokens  # each with whether its attempt must stop if Redis lacks it
        self._on_stop = on_stop
        self._on_unlisted = on_unlisted
        self._replies: dict[tuple[str, int], asyncio.Future[Response]] = {}
        self._background = BackgroundLoop("pentabus-heartbeat")
        self._tasks: list[Future[None]] = []

    def start(self) -> None:
        tasks = self._renew(), self._listen(), self.loop_watch.watch()
        self._tasks = [self._background.submit(task) for task in tasks]

    def ask(self, token: str, requests: RequestSequence, request: Request) -> Future[bool]:
        return self._background.submit(self._ask(token, requests, request))

    def read_field(self, key: str, name: str) -> Future[JsonText | None]:
        return self._background.submit(self._read_field(key, name))

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._background.close(self._redis.close())
        self.loop_watch.close()

    async def _give_up(self, overdue: list[WatchedCall]) -> None:
        """Fail the calls that block the loop, hand back the rest, and renew nothing meanwhile."""
        self._awake.clear()
        self._loop.call_soon_threadsafe(self._awake.set)
        errors = {call.token: call.error for call in overdue}
        for token in self._tokens():
            message: Message = Lost(token, handed_back=True)
            if token in errors:  # it keeps its locks until its lease lapses
                message = Report(token, Failed(errors[token], True, "timeout"), lingers=True)
            await self._reports.send([items_of(message)])
        self._on_stuck()

    async def _renew(self) -> None:
        redis = self._redis
        keys = [redis.keys.leases, redis.keys.worker_leases, redis.keys.workers]
        while True:
            await asyncio.sleep(redis.lease / 4)
            if not self._awake.is_set():
                continue
            tokens = self._tokens()
            arguments = [self._worker, round(redis.lease * 1000), *tokens]
            listed, revoked = await redis.retry(redis.script, "renew", keys, arguments)
            for token in revoked:
                if tokens[token.decode()]:
                    self._on_stop(token.decode())
            if not listed:
                self._on_unlisted()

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

    async def _ask(self, token: str, requests: RequestSequence, request: Request) -> bool:
        async with requests.lock:
            requests.sent += 1
            ask = Ask(token, requests.sent, request)
            answer = self._replies[token, ask.seq] = asyncio.get_running_loop().create_future()
            try:
                while not answer.done():  # resend: a new leader does not know who was waiting
                    if await self._reports.send([items_of(ask)]) != [True]:
                        raise RevokedError(REVOKED)
                    await asyncio.wait([answer], timeout=self._redis.lease / 2)
            finally:
                self._replies.pop((token, ask.seq), None)
        reply: Response = answer.result()
        if reply.error:
            raise RevokedError(reply.error)
        return reply.ok

    async def _read_field(self, key: str, name: str) -> JsonText | None:
        value: bytes | None = await self._redis.retry(self._redis.call, "HGET", key, name)
        return None if value is None else value.decode()
