"""`AsyncClient`: submit jobs to a running fleet, and read and change the fleet's state."""

from collections.abc import AsyncIterator
from contextlib import closing
from typing import TYPE_CHECKING, Self

from pentabus.client.async_job import AsyncJob
from pentabus.client.endings import Endings
from pentabus.client.inbox import Inbox
from pentabus.client.records import Records
from pentabus.client.submissions import Submission as Submission
from pentabus.client.submissions import Submissions
from pentabus.local.embedded import locate, require_redis
from pentabus.shared.catalog import Catalog
from pentabus.shared.configuration import load_settings
from pentabus.shared.errors import UnknownJobError
from pentabus.shared.events import EVENTS, Event
from pentabus.shared.jobs import take_job
from pentabus.shared.messages import PRIVATE_LEADER, Private, WorkerInfo
from pentabus.shared.plan import JOB_ID
from pentabus.shared.plans.schedules import draft
from pentabus.shared.records import Schedule
from pentabus.shared.redis import bus
from pentabus.shared.redis.connection import FULL, Connection
from pentabus.shared.result import Erased, Result
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import summary
from pentabus.shared.values import Json, dump, load

if TYPE_CHECKING:
    from pentabus.client.erasure import Erasure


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
            url = locate(self.settings)
        namespace = namespace or self.settings.redis.namespace
        self.redis = Connection(
            self.settings.redis.model_copy(update={"url": url, "namespace": namespace})
        )
        self.settings = self.settings.model_copy(update={"redis": self.redis.settings})
        self.endings = Endings(self.redis)
        self.records = Records(self.redis, self.settings)
        self._submissions = Submissions(self.settings.limits)
        self._inbox = Inbox(self.redis, self.settings.limits)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        self.records.close()
        self._inbox.close()
        await self.endings.close()
        await self.redis.close()

    async def submit(
        self, job: Submission, *, private: Private | None = None, dry_run: bool = False
    ) -> AsyncJob:
        """Send a job: a dict, a plan, a file's Path, or a goal. A fault in it raises InputError."""
        spec, text = self._submissions.take(job)
        if dry_run:  # it must leave the id free for the real run
            spec, text = take_job(spec.model_copy(update={"id": None}), self.settings.limits)
        sent = self._job(await self._inbox.submit(spec, text, private, dry_run), just_sent=True)
        await sent.skip_time_in_tests()
        return sent

    def job(self, id: str) -> AsyncJob:
        if not JOB_ID.fullmatch(id):
            raise UnknownJobError(f'there is no job "{id}"')
        return self._job(id)

    async def jobs(self) -> list[Result]:
        """The jobs that Redis holds, oldest first and without their nodes."""
        await self.check()
        records = await self.records.jobs(ended=True)
        return [summary(record) for record in sorted(records, key=lambda r: r.submitted_at)]

    async def delete(self, id: str) -> Erased:
        """Erase a job for good, with its memories. One that has not ended is cancelled."""
        with self._erasure() as erasure:
            return await erasure.delete(self.job(id).id)

    async def forget(self, user: str) -> Erased:
        """Erase for good all that is stored of a user."""
        with self._erasure() as erasure:
            return await erasure.forget(user)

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
        return await self._inbox.leader()

    async def receipt(self, entry: str) -> tuple[bool, str | None]:
        """Follow up a job's `unconfirmed`: whether it is still queued, and any refusal."""
        return await self._inbox.receipt(entry)

    async def hindrance(self) -> str | None:
        """Say so if Redis is full."""
        return FULL if await self._inbox.is_full() else None

    async def standing(self) -> bool:
        """Return whether a standing fleet, as opposed to a fleet of one, serves the namespace."""
        serving = any(not worker.private and worker.slots for worker in await self.workers())
        leader = await self.leader() if serving else None
        return leader is not None and not leader.startswith(PRIVATE_LEADER)

    async def variables(self, job: str | None = None) -> dict[str, Json]:
        """The fleet's variables, or a job's."""
        await self.check()
        return {k: load(v) for k, v in (await bus.read_variables(self.redis, job)).items()}

    async def set_variable(self, name: str, value: Json) -> None:
        await self._inbox.command(set=name, value=dump(value))

    async def unset_variable(self, name: str) -> None:
        await self._inbox.command(unset=name)

    async def schedules(self) -> list[Schedule]:
        await self.check()
        return await bus.read_schedules(self.redis)

    async def add_schedule(
        self, name: str, cron: str, job: Submission, *, timezone: str = "UTC", replace: bool = False
    ) -> None:
        require_redis(self.settings, "a schedule")
        checked = draft(name, cron, timezone, self._submissions.take(job)[0], self.settings.limits)
        await self._inbox.command(schedule="replace" if replace else "add", **checked.model_dump())

    async def pause_schedule(self, name: str) -> None:
        await self._inbox.command(schedule="pause", name=name)

    async def resume_schedule(self, name: str) -> None:
        await self._inbox.command(schedule="resume", name=name)

    async def remove_schedule(self, name: str) -> None:
        await self._inbox.command(schedule="remove", name=name)

    async def pause_conversations(self, private: Private) -> None:
        """Distil now the conversations that a closing process has served."""
        await self._inbox.command(distil=private.queue)

    async def check(self) -> None:
        await self._inbox.check()

    def _job(self, id: str, *, just_sent: bool = False) -> AsyncJob:
        parts = self.settings, self.redis, self._inbox, self.records, self.endings
        return AsyncJob(id, *parts, just_sent=just_sent)

    def _erasure(self) -> "closing[Erasure]":
        from pentabus.client.erasure import Erasure  # it imports the memory store

        return closing(Erasure(self.settings, self.redis, self._inbox))
