"""Submit jobs to a running fleet, and follow them."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import closing, suppress
from functools import partial
from getpass import getuser
from pathlib import Path
from typing import Self, TypeAlias

from pentabus.coordinator.inbox import Refuse, Submit, parse_entry
from pentabus.endings import Endings
from pentabus.shared import bus
from pentabus.shared.batcher import Batcher
from pentabus.shared.catalog import Catalog
from pentabus.shared.connection import Connection, Word
from pentabus.shared.errors import BusError, InputError, UnknownJobError
from pentabus.shared.events import ENDINGS, EVENT, EVENTS, Event
from pentabus.shared.jobs import check_job, read_job, take_job
from pentabus.shared.messages import Private, WorkerInfo
from pentabus.shared.plan import JOB_ID, Node
from pentabus.shared.plan import Job as JobSpec
from pentabus.shared.records import PRIVATE, JobRecord, Snapshot, summary
from pentabus.shared.result import Result
from pentabus.shared.settings import Settings, load_settings
from pentabus.shared.values import Json, dump, load

Submission: TypeAlias = JobSpec | Mapping[str, Json] | list[Json] | Path | str

_PAGE = 1000
_RECHECK_SECONDS = 2  # how often a reader that hears nothing makes sure that its job still exists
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
            from pentabus.embedded import locate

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
    ) -> "AsyncJob":
        """Send a job: a dict, a plan, a file's Path, or a goal. A fault in it raises InputError."""
        keys, limits = self.redis.keys, self.settings.limits
        if isinstance(job, Path):
            job = read_job(job, limits)
        if isinstance(job, str | list):
            job = {"goal" if isinstance(job, str) else "plan": job}
        spec, text = take_job(job, limits)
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

    def job(self, id: str) -> "AsyncJob":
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
        redis, key = self.redis, self.redis.keys.feed
        latest = await redis.call("XREVRANGE", key, "+", "-", "COUNT", 1)
        last = latest[0][0] if latest else b"0"
        while True:
            streams = await redis.persist(redis.read, {key: last}, _PAGE, _RECHECK_SECONDS)
            for last, fields in streams.get(key, ()):  # noqa: B007
                for event in EVENTS.decode(fields[b"events"]):
                    yield event

    async def tools(self) -> Catalog:
        return await bus.read_catalog(self.redis) or {}

    async def workers(self) -> list[WorkerInfo]:
        return await bus.read_workers(self.redis)

    async def leader(self) -> str | None:
        name = await self.redis.script("leader", [self.redis.keys.leader])
        return name.decode() if name else None

    async def standing(self) -> bool:
        """Say whether a fleet that stands by itself serves the namespace."""
        await self.check()
        serving = any(not worker.private and worker.slots for worker in await self.workers())
        leader = await self.leader() if serving else None
        return leader is not None and not leader.startswith(bus.PRIVATE_LEADER)

    async def variables(self, job: str | None = None) -> dict[str, Json]:
        """The fleet's variables, or a job's."""
        return {k: load(v) for k, v in (await bus.read_variables(self.redis, job)).items()}

    async def set_variable(self, name: str, value: Json) -> None:
        await self.command(set=name, value=dump(value))

    async def unset_variable(self, name: str) -> None:
        await self.command(unset=name)

    async def command(self, **fields: Word | None) -> None:
        """Put a command in the inbox, and raise if it is refused. With no leader it is kept."""
        redis = self.redis
        words = [word for name, v in fields.items() if v is not None for word in (name, v)]
        await self.check()
        entry = await redis.call("XADD", redis.keys.inbox, "*", *words, "receipt", 1)
        key = redis.keys.receipt(entry.decode())
        for _ in range(_RECEIPT_SECONDS):
            for _, receipt in (await redis.persist(redis.read, {key: 0}, 1, 1)).get(key, ()):
                if b"error" in receipt:
                    raise InputError(receipt[b"error"].decode())
                return
            if await redis.persist(self.leader) is None:
                return

    async def check(self) -> None:
        """Make sure, once, that Redis is there and holds a format that this version knows."""
        if not self._checked:
            await self.redis.check()
            self._checked = True

    async def _send(self, jobs: list[list[Word]]) -> list[bytes | None]:
        arguments = [self.settings.limits.inbox_backlog, *(word for job in jobs for word in job)]
        entries: list[bytes | None] = await self.redis.script(
            "submit", [self.redis.keys.inbox], arguments
        )
        return entries


class AsyncJob:
    def __init__(self, client: AsyncClient, id: str, *, just_sent: bool = False) -> None:
        self.id = id
        self._just_sent = just_sent
        self._client = client
        self._redis = client.redis

    async def status(self) -> Result:
        """The job as it stands: from Redis, from the inbox if it is still there, or the archive."""
        await self._client.check()
        snapshot = await self._snapshot()
        if snapshot is None:
            waiting = await self._in_inbox()
            snapshot = await self._snapshot()  # it may have left the inbox meanwhile
            if snapshot is None and waiting:
                note = None if await self._client.leader() else _NO_COORDINATOR
                return Result(id=self.id, status="running", note=note)
        if snapshot is None:
            return await asyncio.to_thread(self._archived_result)
        result = snapshot.result()
        if not result.ended and await self._client.leader() is None:
            result.note = _NO_COORDINATOR
        return result

    async def wait(self, timeout: float | None = None) -> Result:
        """Return the result once the job has ended, or raise TimeoutError."""
        redis = self._redis
        await self._client.check()
        async with asyncio.timeout(timeout):
            with self._client.endings.listen(self.id) as ended:
                # Looking through the inbox is slow, and needless for a job that was just sent.
                sent, self._just_sent = self._just_sent, False
                while True:
                    over = ended.is_set()
                    ended.clear()
                    if not over:
                        record = await redis.persist(self.record)
                        over = record.ended_at is not None if record else not sent
                    if over and (result := await redis.persist(self.status)).ended:
                        return result
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_RECHECK_SECONDS):
                            await ended.wait()
                    sent = False

    async def events(self, after: str | None = None) -> AsyncIterator[Event]:
        """Yield the job's events, from the start or after the one with that id, up to its end."""
        redis, key = self._redis, self._redis.keys.events(self.id)
        if after and not re.fullmatch(r"[0-9]{1,19}(-[0-9]{1,19})?", after):
            raise InputError(f'"{after[:40]}" is not the id of an event')
        await self._client.check()
        last: Word = after or "0"
        block = 0.0
        while True:
            entries = (await redis.persist(redis.read, {key: last}, _PAGE, block)).get(key, [])
            for last, fields in entries:
                event = EVENT.decode(fields[b"data"])
                event.id = last.decode()
                yield event
                if event.type in ENDINGS and await redis.persist(self._ended_by, event):
                    return
            over = not entries and await redis.persist(self._over)
            if over and not await redis.persist(redis.read, {key: last}, 1, 0):
                return
            block = _RECHECK_SECONDS

    async def archived(self, timeout: float | None = None) -> bool:
        """Wait until the ended job is in the archive, or needs none. False if time ran out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while await self._redis.call("SISMEMBER", self._redis.keys.live, self.id):
                    if (record := await self.record()) and record.archived:
                        break
                    await asyncio.sleep(0.01)
                return True
        return False

    async def plan(self) -> list[Node]:
        """The nodes that were written or planned, without those that a replan replaced."""
        snapshot = await self._snapshot()
        if snapshot is None or snapshot.root is None or snapshot.root.state.group is None:
            raise UnknownJobError(f'there is no job "{self.id}" in Redis')
        round = snapshot.root.state.group.round
        nodes = sorted(snapshot.planned().values(), key=lambda node: node.definition.order)
        return [
            node.definition.node
            for node in nodes
            if node.definition.round == round or node.state.status == "done"
        ]

    async def cancel(self, by: str | None = None) -> None:
        await self._client.command(cancel=self.id, by=by or _user())

    async def resume(
        self, budget: Mapping[str, float] | None = None, *, private: Private | None = None
    ) -> None:
        """Carry on a failed, cancelled or escalated job, keeping every finished node."""
        await self._client.command(
            resume=self.id,
            budget=dump(dict(budget)) if budget else None,
            private=PRIVATE.encode(private) if private else None,
        )

    async def approve(self, node: str, by: str | None = None) -> None:
        await self._client.command(approve=self.id, node=node, by=by or _user())

    async def reject(self, node: str, reason: str | None = None, by: str | None = None) -> None:
        await self._client.command(reject=self.id, node=node, reason=reason, by=by or _user())

    async def answer(self, node: str, text: str, by: str | None = None) -> None:
        await self._client.command(answer=self.id, node=node, text=text, by=by or _user())

    async def record(self) -> JobRecord | None:
        return await self._client.records.add(self.id)

    async def _snapshot(self) -> Snapshot | None:
        return await self._client.snapshots.add(self.id)

    async def _over(self) -> bool:
        record = await self.record()
        return record.ended_at is not None if record else (await self.status()).ended

    async def _ended_by(self, event: Event) -> bool:
        """Say whether this ending is the last word, and no resume came after it."""
        record = await self.record()
        return record is None or record.ended_at == event.at

    async def _in_inbox(self) -> bool:
        redis, limits = self._redis, self._client.settings.limits
        start, wanted = "-", self.id.encode()
        while entries := await redis.call("XRANGE", redis.keys.inbox, start, "+", "COUNT", _PAGE):
            for entry, fields in entries:
                if wanted in (entry, fields.get(b"id")):
                    return True
                if b"id" not in fields and b"job" in fields:
                    command = parse_entry(entry.decode(), fields, limits)
                    if isinstance(command, Submit | Refuse) and command.job == self.id:
                        return True
            start = f"({entries[-1][0].decode()}"
        return False

    def _archived_result(self) -> Result:
        from pentabus.agents.archive import Archive

        with closing(Archive(self._client.settings)) as archive:
            result = archive.result(self.id)
        if result is None:
            raise UnknownJobError(f'there is no job "{self.id}", in Redis or in the archive')
        return result


_NO_COORDINATOR = "no Coordinator is running; start the fleet: pentabus up"


def _user() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getuser()
    return None
