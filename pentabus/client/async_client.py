"""Submit jobs to a running fleet, and look at the fleet."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from functools import partial
from pathlib import Path
from typing import Self, TypeAlias

from pentabus.client.async_job import AsyncJob
from pentabus.client.endings import Endings
from pentabus.shared.catalog import Catalog
from pentabus.shared.configuration import load_settings
from pentabus.shared.errors import BusError, InputError, UnknownJobError
from pentabus.shared.events import EVENTS, Event
from pentabus.shared.jobs import check_job, read_job, take_job
from pentabus.shared.messages import PRIVATE_LEADER, Private, WorkerInfo
from pentabus.shared.plan import JOB_ID
from pentabus.shared.plan import Job as JobSpec
from pentabus.shared.plans.schedules import draft
from pentabus.shared.plumbing.batcher import Batcher
from pentabus.shared.records import PRIVATE, Schedule, summary
from pentabus.shared.redis import bus
from pentabus.shared.redis.connection import Connection, Word
from pentabus.shared.result import Result
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, JsonText, dump, load

Submission: TypeAlias = JobSpec | Mapping[str, Json] | list[Json] | Path | str

_RECEIPT_SECONDS = 15


class AsyncClient:
    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.settings = settings or load_settings()
        url = url or self.settings.redis.url
        if url is None:
            from pentabus.local.embedded import locate

            url = locate(self.settings)
        namespace = namespace or self.settings.redis.namespace
        self.redis = Connection(
            self.settings.redis.model_copy(update={"url": url, "namespace": namespace})
        )
        self.settings = self.settings.model_copy(update={"redis": self.redis.settings})
        self.endings = Endings(self.redis)
        self.records = Batcher(partial(bus.read_records, self.redis))
        self.snapshots = Batcher(partial(bus.read_snapshots, self.redis))
        self._submissions = Batcher(self._send)
        self._checked = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        for batcher in (self.records, self.snapshots, self._submissions):
            batcher.close()
        await self.endings.close()
        await self.redis.close()

    async def submit(
        self, job: Submission, *, private: Private | None = None, dry_run: bool = False
    ) -> AsyncJob:
        """Send a job: a dict, a plan, a file's Path, or a goal. A fault in it raises InputError."""
        keys, limits = self.redis.keys, self.settings.limits
        spec, text = self._take(job)
        check_job(spec, limits)
        if dry_run:  # it must leave the id free for the real run
            spec, text = take_job(spec.model_copy(update={"id": None}), limits)
        fields: list[Word] = ["job", text, "id", spec.id or ""]
        fields += ("private", PRIVATE.encode(private)) if private else ()
        fields += ("dry_run", 1) if dry_run else ()
        await self.check()
        named = keys.of_job(spec.id) if spec.id else []
        entry = await self._submissions.add([len(fields), *fields, len(named), *named], len(text))
        if entry is None:
            raise BusError(limits.exceeded("the inbox holds too many entries", "inbox_backlog"))
        return AsyncJob(self, spec.id or entry.decode(), just_sent=True)

    def job(self, id: str) -> AsyncJob:
        if not JOB_ID.fullmatch(id):
            raise UnknownJobError(f'there is no job "{id}"')
        return AsyncJob(self, id)

    async def jobs(self) -> list[Result]:
        """The jobs that Redis holds, oldest first and without their nodes."""
        redis, keys = self.redis, self.redis.keys
        await self.check()
        ids = {id.decode() for id in await redis.call("SMEMBERS", keys.live)}
        ids.update(
            f[b"job"].decode() for _, f in await redis.call("XRANGE", keys.endings, "-", "+")
        )
        records = filter(None, await asyncio.gather(*map(self.records.add, ids)))
        return [summary(record) for record in sorted(records, key=lambda r: r.submitted_at)]

    async def watch(self) -> AsyncIterator[Event]:
        """Yield the events of the whole fleet, from now on."""
        await self.check()
        redis, key = self.redis, self.redis.keys.feed
        latest = await redis.call("XREVRANGE", key, "+", "-", "COUNT", 1)
        last = latest[0][0] if latest else b"0"
        while True:
            streams = await redis.retry(redis.read, {key: last}, 1000, redis.lease)
            for last, fields in streams.get(key, ()):  # noqa: B007
                for event in EVENTS.decode(fields[b"events"]):
                    yield event

    async def tools(self) -> Catalog:
        await self.check()
        return await bus.read_catalog(self.redis) or {}

    async def workers(self) -> list[WorkerInfo]:
        await self.check()
        return await bus.read_workers(self.redis)

    async def leader(self) -> str | None:
        await self.check()
        name = await self.redis.script("leader", [self.redis.keys.leader])
        return name.decode() if name else None

    async def standing(self) -> bool:
        """Say whether a fleet that stands by itself serves the namespace."""
        serving = any(not worker.private and worker.slots for worker in await self.workers())
        leader = await self.leader() if serving else None
        return leader is not None and not leader.startswith(PRIVATE_LEADER)

    async def variables(self, job: str | None = None) -> dict[str, Json]:
        """The fleet's variables, or a job's."""
        await self.check()
        return {k: load(v) for k, v in (await bus.read_variables(self.redis, job)).items()}

    async def set_variable(self, name: str, value: Json) -> None:
        await self.command(set=name, value=dump(value))

    async def unset_variable(self, name: str) -> None:
        await self.command(unset=name)

    async def schedules(self) -> list[Schedule]:
        await self.check()
        return await bus.read_schedules(self.redis)

    async def add_schedule(
        self, name: str, cron: str, job: Submission, *, timezone: str = "UTC", replace: bool = False
    ) -> None:
        checked = draft(name, cron, timezone, self._take(job)[0], self.settings.limits)
        await self.command(schedule="replace" if replace else "add", **checked.model_dump())

    async def pause_schedule(self, name: str) -> None:
        await self.command(schedule="pause", name=name)

    async def resume_schedule(self, name: str) -> None:
        await self.command(schedule="resume", name=name)

    async def remove_schedule(self, name: str) -> None:
        await self.command(schedule="remove", name=name)

    async def command(self, **fields: Word | None) -> None:
        """Put a command in the inbox, and raise if it is refused. With no leader it is kept."""
        redis = self.redis
        words = [word for name, v in fields.items() if v is not None for word in (name, v)]
        await self.check()
        entry = await redis.call("XADD", redis.keys.inbox, "*", *words, "receipt", 1)
        key = redis.keys.receipt(entry.decode())
        for _ in range(_RECEIPT_SECONDS):
            for _, receipt in (await redis.retry(redis.read, {key: 0}, 1, 1)).get(key, ()):
                if b"error" in receipt:
                    raise InputError(receipt[b"error"].decode())
                return
            if await redis.retry(self.leader) is None:
                return

    async def check(self) -> None:
        """Make sure, once, that Redis is there and holds a format that this version knows."""
        if not self._checked:
            await self.redis.check()
            self._checked = True

    def _take(self, job: Submission) -> tuple[JobSpec, JsonText]:
        if isinstance(job, Path):
            job = read_job(job, self.settings.limits)
        if isinstance(job, str | list):
            job = {"goal" if isinstance(job, str) else "plan": job}
        return take_job(job, self.settings.limits)

    async def _send(self, jobs: list[list[Word]]) -> list[bytes | None]:
        arguments = [self.settings.limits.inbox_backlog, *(word for job in jobs for word in job)]
        entries: list[bytes | None] = await self.redis.script(
            "submit", [self.redis.keys.inbox], arguments
        )
        return entries
