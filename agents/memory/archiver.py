"""Copy ended jobs from Redis to the archive, and delete them there when they are too old."""

import asyncio
import math
import time

from pentabus.agents.attempt import Attempt
from pentabus.agents.memory.archive.conversations import assign_old_conversations
from pentabus.agents.memory.archive.database import DatabaseError
from pentabus.agents.memory.archive.eraser import Eraser
from pentabus.agents.memory.archive.job_archive import Archive, Logs
from pentabus.shared.errors import PentabusError, describe
from pentabus.shared.messages import Done, Failed, Outcome
from pentabus.shared.plumbing.batcher import Batcher
from pentabus.shared.redis.bus import read_exchanges
from pentabus.shared.redis.connection import Connection, log
from pentabus.shared.redis.outputs import Outputs
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot

_JOBS_PER_TRANSACTION = 500
_SWEEP_SECONDS = 60
_FIRST_EVENTS = 50
_EVENTS_PER_READ = 1000


class Archiver:
    """Writes in batches: jobs that arrive during one transaction share the next."""

    def __init__(self, settings: Settings) -> None:
        self._archive, self._eraser = Archive(settings), Eraser(settings)
        self._keep_days = settings.archive.keep_days
        self._pruner: asyncio.Task[None] | None = None
        self._waiting: list[tuple[tuple[Snapshot, Logs], asyncio.Future[Outcome]]] = []
        self._logs: Batcher[str, Logs] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._sweeper: asyncio.Task[None] | None = None
        self._swept_at = -math.inf

    async def handle(self, attempt: Attempt) -> Outcome:
        snapshot, redis = await attempt.snapshot(), attempt.link.redis
        self._logs = self._logs or Batcher(lambda jobs: redis.retry(_read_logs, redis, jobs))
        logs = await self._logs.add(snapshot.record.id)
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append(((snapshot, logs), outcome))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        if time.monotonic() > self._swept_at + _SWEEP_SECONDS:
            self._swept_at = time.monotonic()
            self._sweeper = asyncio.create_task(_remove_orphans(attempt.link.stored))
        return await outcome

    async def start_upkeep(self, redis: Connection) -> None:
        try:
            await assign_old_conversations(redis, self._eraser)
        except PentabusError as error:
            log.warning("conversations from before the upgrade have no users yet: %s", error)
        if self._keep_days:
            self._pruner = asyncio.create_task(self._prune(self._keep_days * 86_400))

    async def close(self) -> None:
        for task in filter(None, (self._sweeper, self._pruner)):
            task.cancel()
        if self._logs:
            self._logs.close()
        if self._writer:
            await self._writer
        self._archive.close()
        self._eraser.close()

    async def _prune(self, seconds: float) -> None:
        while True:
            try:
                await self._eraser.delete_ended(before=time.time() - seconds)
            except PentabusError as error:
                log.warning("old jobs were not deleted (setting archive.keep_days): %s", error)
            await asyncio.sleep(min(max(seconds / 2, 1), _SWEEP_SECONDS))

    async def _write_all(self) -> None:
        while batch := self._waiting[:_JOBS_PER_TRANSACTION]:
            del self._waiting[: len(batch)]
            outcomes = await asyncio.to_thread(self._write, [job for job, _ in batch])
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)

    def _write(self, jobs: list[tuple[Snapshot, Logs]]) -> list[Outcome]:
        try:
            self._archive.save([snapshot for snapshot, _ in jobs], [logs for _, logs in jobs])
        except Exception as error:
            if len(jobs) > 1 and not isinstance(error, DatabaseError):
                # One job has a bad value. Write each alone, so that it cannot block the others.
                return [self._write([job])[0] for job in jobs]
            return [Failed(describe(error), retryable=True)] * len(jobs)
        return [Done()] * len(jobs)


async def _remove_orphans(outputs: Outputs) -> None:
    try:
        await outputs.remove_orphans()
    except PentabusError as error:
        log.warning("the outputs of old jobs were not removed: %s", error)


async def _read_logs(redis: Connection, jobs: list[str]) -> list[Logs]:
    """Read all the short logs in one round trip, and the rest of each long one page by page."""
    keys, logs = redis.keys, []
    names = [key for job in jobs for key in (keys.events(job), keys.exchanges(job))]
    heads = await redis.script("logs", names, [_FIRST_EVENTS])
    for job, (ids, events, calls) in zip(jobs, heads, strict=True):
        key, more = keys.events(job), len(ids) == _FIRST_EVENTS
        while more and (page := await redis.read({key: ids[-1]}, _EVENTS_PER_READ, 0)):
            ids += (id for id, _ in page[key])
            events += (fields[b"data"] for _, fields in page[key])
        exchanges = await read_exchanges(redis, job) if calls else []
        events = [b'{"id":"%s",%s' % (id, data[1:]) for id, data in zip(ids, events, strict=True)]
        logs.append(Logs(events, exchanges))
    return logs
