"""The leader's Redis calls: take and renew its lease, read batches and stored state, and commit."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from pentabus.shared.errors import BusError
from pentabus.shared.messages import WORKER, WorkerInfo
from pentabus.shared.records import FORMAT, HOLD, Hold, Schedule
from pentabus.shared.redis.bus import RedisCommand, read_hash, read_schedules, read_snapshots
from pentabus.shared.redis.connection import FULL, Connection, Entry, Word, log
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json, JsonText, dump

_LARGEST_READ = 128
_WARNING_SECONDS = 60
_LINGER_SECONDS = 0.002  # an idle Redis rounds it up to its next tick, 0.1 s at most


class DeposedError(Exception):
    """Redis does not hold what this leader last wrote: another one leads, or data was lost."""


class LeaderStore:
    def __init__(self, redis: Connection, name: str) -> None:
        self.redis = redis
        self.keys = redis.keys
        self.epoch = 0
        self.full = False  # Redis was at `maxmemory` at the last sweep
        self._warned_at = -math.inf
        self._name = name
        self._seq = 0
        self._lease = round(redis.lease * 1000)
        # Shorter than a worker's lease, so that a standby takes over before that one lapses.
        self._leader_lease = round(self._lease * 0.7)
        self._clock_offset = 0.0

    @property
    def now(self) -> float:
        """Redis's clock: the last time that it reported, plus the time elapsed since."""
        return round(self._clock_offset + time.monotonic(), 6)

    async def lead(self) -> bool:
        keys = [self.keys.leader, self.keys.format]
        epoch, stamp = await self._script("lead", keys, [self._name, self._leader_lease, FORMAT])
        self.epoch, self._seq = int(epoch), 0
        self._set_clock(stamp)
        if self.epoch < 0:  # a newer version has written data since this process started
            await self.redis.retry(self.redis.check)
        return self.epoch > 0

    async def extend(self, redis: Connection) -> None:
        """Renew the lease and nothing else, over another thread's connection."""
        await redis.script("extend", [self.keys.leader], [self.epoch, self._leader_lease])

    async def resign(self) -> None:
        await self.redis.script("resign", [self.keys.leader], [self._name])

    async def sweep(self) -> list[WorkerInfo]:
        """Renew the leader's lease, void lapsed attempts, and return the live workers."""
        keys = self.keys
        stamp, workers, full = await self._script(
            "sweep",
            [keys.leader, keys.leases, keys.reports, keys.workers, keys.worker_leases, keys.format],
            [self.epoch, self._seq, self._leader_lease, self._lease],
        )
        self._set_clock(stamp)
        if full and not self.full and time.monotonic() > self._warned_at + _WARNING_SECONDS:
            log.warning(FULL)
            self._warned_at = time.monotonic()
        self.full = bool(full)
        return [WORKER.decode(worker) for worker in sorted(workers)]

    async def read(
        self, block: float, *, after: str, expectant: bool
    ) -> tuple[list[Entry], list[Entry]]:
        """Return inbox and report entries, from the start: a commit deletes what it used.

        If `expectant` and only starts were reported, wait briefly for outcomes to share the commit.
        Nothing waits for the reports of a worker that has gone ahead, so let those gather too.
        """
        redis, inbox, reports = self.redis, self.keys.inbox, self.keys.reports
        found = await redis.retry(redis.read, {inbox: after, reports: 0}, _LARGEST_READ, block)
        batch = found.get(reports, [])
        ahead = all(b"ahead" in fields for _, fields in batch)
        starts = expectant and all(b"starts" in fields for _, fields in batch)
        if inbox not in found and 0 < len(batch) < _LARGEST_READ and (ahead or starts):
            since: dict[str, Word] = {inbox: after, reports: batch[-1][0]}
            await asyncio.sleep(_LINGER_SECONDS * ahead)
            with suppress(BusError):  # the commit will hit the same outage, and retry
                found = await redis.read(since, _LARGEST_READ, _LINGER_SECONDS * starts)
                batch = batch + found.get(reports, [])
        return found.get(inbox, []), batch

    async def commit(self, commands: list[RedisCommand], revoked: list[str]) -> None:
        if not commands and not revoked:
            return
        arguments: list[Word] = [self.epoch, self._seq + 1, to_json(commands), *revoked]
        keys = [self.keys.leader, self.keys.leases, self.keys.reports, self.keys.feed]
        stamp, *errors = await self._script("commit", keys, arguments)
        self._seq += 1
        self._set_clock(stamp)
        for error in errors:
            log.error("a write was lost: %s", error.decode(errors="replace"))

    async def live_jobs(self) -> list[str]:
        ids = await self.redis.retry(self.redis.call, "SMEMBERS", self.keys.live)
        return [id.decode() for id in ids]

    async def snapshots(self, jobs: Sequence[str]) -> list[Snapshot]:
        return list(filter(None, await self.redis.retry(read_snapshots, self.redis, jobs)))

    async def fleet(self) -> tuple[list[Hold], dict[str, JsonText], dict[str, str]]:
        """Return the holds, the fleet's variables, and its last fencing token and rates."""
        redis = self.redis
        holds = await redis.retry(redis.call, "HVALS", self.keys.locks)
        fleet = await redis.retry(read_hash, redis, self.keys.fleet)
        variables = await redis.retry(read_hash, redis, self.keys.variables)
        return [HOLD.decode(hold) for hold in holds], variables, fleet

    async def schedules(self) -> tuple[list[Schedule], dict[str, JsonText]]:
        """Return the schedules, and their jobs by name."""
        redis = self.redis
        jobs = await redis.retry(read_hash, redis, self.keys.scheduled)
        return await redis.retry(read_schedules, redis), jobs

    async def declare(self, drafts: list[Json]) -> None:
        """Send the settings' schedules to the leader. The Coordinator that started last wins."""
        redis = self.redis
        if drafts or any(one.declared for one in await redis.retry(read_schedules, redis)):
            fields = "schedule", "declare", "all", dump(drafts)
            await redis.retry(redis.call, "XADD", self.keys.inbox, "*", *fields)

    async def _script(self, name: str, keys: list[str], arguments: list[Word]) -> Any:
        reply = await self.redis.retry(self.redis.script, name, keys, arguments)
        if reply is None:
            raise DeposedError
        return reply

    def _set_clock(self, stamp: bytes) -> None:
        self._clock_offset = float(stamp) - time.monotonic()
