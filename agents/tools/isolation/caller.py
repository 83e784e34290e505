"""The Executor's side of an isolated call: enqueue it, relay its messages, and stop it."""

import asyncio
import sys
import time
from contextlib import suppress
from itertools import chain
from subprocess import PIPE, Popen

from redis import Redis
from rq.job import Job
from rq.serializers import JSONSerializer

from pentabus.agents.attempt import Attempt
from pentabus.agents.tools.isolation import KEY_TTL_SECONDS, ORDER, Order, PrivatePool, import_paths
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.shared.errors import BusError
from pentabus.shared.messages import MESSAGE, Failed, Lost, Note, Outcome, Report
from pentabus.shared.settings import Settings
from pentabus.shared.values import dump

_NO_WORKER = "no worker runs isolated tools; start one with `pentabus worker --role isolated`"
_READS_PER_LEASE = 4


class IsolatedCalls:
    def __init__(self, settings: Settings, toolbox: Toolbox, quarantined: dict[str, str]) -> None:
        self._quarantined = quarantined  # import paths by name; a pool of its own runs these
        self._settings = settings
        self._toolbox = toolbox
        self._pool: Popen[bytes] | None = None
        self._unused_client = Redis()  # RQ's Job needs one, but enqueue.lua stores the job

    async def close(self) -> None:
        if self._pool:
            self._pool.terminate()
            await asyncio.to_thread(self._pool.communicate)

    async def call(self, attempt: Attempt, queue: str, order: Order) -> Outcome:
        redis, token = attempt.link.redis, attempt.assignment.token
        if attempt.link.info.private or order.assignment.node.action in self._quarantined:
            queue = order.worker
            self._ensure_pool(queue)
        keys = [redis.keys.rq_job(token), redis.keys.rq_queue(queue)]
        following = asyncio.create_task(self._follow(attempt, queue, order))
        try:
            try:
                outcome = await asyncio.shield(following)
            except asyncio.CancelledError:
                if not await redis.retry(redis.script, "withdraw", keys, [token]):
                    following.cancel()
                    return Failed("stopped before it started", cause="stopped")
                outcome = await following
        except asyncio.CancelledError:  # the worker is exiting; the locks must outlast the call
            following.cancel()
            attempt.linger(asyncio.get_running_loop().create_future())
            raise
        with suppress(asyncio.CancelledError, BusError):  # a late stop must not lose the outcome
            await redis.call("DEL", keys[0], redis.keys.call(token))
        return outcome

    async def _follow(self, attempt: Attempt, queue: str, order: Order) -> Outcome:
        if refusal := await self._hand_over(attempt, queue, order):
            return refusal
        redis, token = attempt.link.redis, attempt.assignment.token
        stream, silent = redis.keys.call(token), 0
        last = b"0"
        # Count empty reads, not seconds: silence during a Redis outage is no sign of a loss.
        while silent < _READS_PER_LEASE:
            found = await redis.retry(redis.read, {stream: last}, 256, redis.lease / 4)
            silent = 0 if found else silent + 1
            for entry, fields in found.get(stream, ()):
                last, text = entry, fields[b"message"]
                message = MESSAGE.decode(text) if text else None
                if isinstance(message, Report):
                    return message.outcome
                if isinstance(message, Note):
                    attempt.link.send(message)
        # As when any worker is lost, the Coordinator reruns the node or marks it interrupted.
        await attempt.link.send(Lost(token))
        return Failed("its isolated worker was lost during the call", cause="stopped")

    async def _hand_over(self, attempt: Attempt, queue: str, order: Order) -> Failed | None:
        """Enqueue the call until an RQ worker owns it, in case one dies while taking it."""
        redis, token = attempt.link.redis, attempt.assignment.token
        keys = [redis.keys.rq_job(token), redis.keys.rq_queue(queue), redis.keys.rq_served(queue)]
        job = Job.create(
            str(order.assignment.node.action),
            [ORDER.encode(order).decode()],
            connection=self._unused_client,
            description=f"{order.assignment.job}/{order.assignment.path}",
            origin=queue,
            serializer=JSONSerializer,
        )
        words = [token, KEY_TTL_SECONDS, *chain.from_iterable(job.to_dict().items())]
        stream, served_at, warned = redis.keys.call(token), time.monotonic(), False
        while True:
            owned, served = await redis.retry(redis.script, "enqueue", keys, words)
            refusal = None
            if self._pool and self._pool.poll() is not None:
                refusal = "the process for isolated tools has ended; see the standard error"
            elif self._pool or served or owned:
                served_at = time.monotonic()
            elif time.monotonic() > served_at + order.seconds:
                refusal = _NO_WORKER
            elif not warned:
                attempt.emit("job.stalled", _NO_WORKER)
                warned = True
            if refusal and not await redis.retry(redis.script, "withdraw", keys[:2], [token]):
                return Failed(refusal)
            if owned or await redis.retry(redis.read, {stream: 0}, 1, redis.lease / 4):
                return None

    def _ensure_pool(self, queue: str) -> None:
        if self._pool and self._pool.poll() is None:
            return
        command = [sys.executable, "-P", "-m", "pentabus.agents.tools.isolation.pool"]
        # It exits when its stdin closes. What its tools print must stay out of a run's result.
        self._pool = Popen(command, stdin=PIPE, stdout=2, start_new_session=True)
        settings, path = self._settings, list(map(str, sys.path))
        paths = self._quarantined or import_paths(self._toolbox.given)
        private = PrivatePool(queue, paths, self._toolbox.only_extra or bool(self._quarantined))
        assert self._pool.stdin
        with suppress(BrokenPipeError):
            line = dump([settings, settings.folder, settings.file, path, private])
            self._pool.stdin.write(line.encode() + b"\n")
            self._pool.stdin.flush()
