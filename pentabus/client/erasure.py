"""Erase a job, or all of a user's, from Redis, the database and the store of outputs.

Redis comes first, through the Coordinator: once a job has left it, nothing more of the job is
archived or remembered. Every step can be repeated, so an erasure that broke off is just run again.
"""

import asyncio
import shutil
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress

from pentabus.agents.memory.archive.conversations import assign_old_conversations
from pentabus.agents.memory.archive.database import DatabaseError
from pentabus.agents.memory.archive.eraser import Eraser
from pentabus.agents.memory.store import open_store
from pentabus.client.inbox import Inbox
from pentabus.shared.errors import BusError, InputError, PentabusError, UnknownJobError
from pentabus.shared.keys import tag_of
from pentabus.shared.messages import ASSIGNMENT
from pentabus.shared.own_files import erase_files
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.records import SPEC, JobRecord
from pentabus.shared.redis import bus
from pentabus.shared.redis.connection import Connection
from pentabus.shared.redis.conversations import drop_turns
from pentabus.shared.redis.outputs import Outputs
from pentabus.shared.redis.scan import scan
from pentabus.shared.result import Erased
from pentabus.shared.settings import Settings
from pentabus.shared.users import LOCAL_USER
from pentabus.shared.values import dump, load

_AT_ONCE = 200
_MARGIN_SECONDS = 60  # by which two hosts' clocks may differ
_LEASES = 3  # within which a call has been stopped, or its worker is known to be lost
ERASED = "erased"  # what a served request has started, once its job is gone
# A request with an id of its own must not run again. One without is known by its content, and goes.
_END_REQUESTS = f"""
for _, key in ipairs(KEYS) do
  local started = redis.call('HGET', key, 'started') or '{ERASED}'
  local job, content = string.match(started, '^(%x+) (%x+)$')
  if started ~= '{ERASED}' and (ARGV[1] == '' or ARGV[1] == job) then
    if job and string.sub(key, -#content) ~= content then
      redis.call('HSET', key, 'started', '{ERASED}')
    else
      redis.call('DEL', key)
    end
  end
end"""


class Erasure:
    def __init__(self, settings: Settings, redis: Connection, inbox: Inbox) -> None:
        self._settings, self._redis, self._inbox = settings, redis, inbox
        self._archive, self._outputs = Eraser(settings), Outputs(redis, settings)

    def close(self) -> None:
        self._archive.close()

    async def forget(self, user: str) -> Erased:
        if not user or validate(JobSpec, {"user": user}).user != user:
            raise InputError("name the user to forget")
        redis, keys = self._redis, self._redis.keys
        await self._prepare()
        erased = Erased(schedules=await self._remove_schedules(user))
        held = await self._held()
        await self._end_requests(user)
        await self._order([], user)  # no job of the user's goes on, or starts another
        held += await self._held()
        runs = {(run.job, run.entry) for run in await self._archive.runs(user=user)}
        ids = {job for job, _ in runs}
        # A job of 0.2.0 that names no user is the local user's, which only the archive records.
        own = {r.id for r, spec in held if spec.user == user or (r.id, r.entry) in runs}
        stuck = await self._leave_redis(own, held, ids)

        async for found in scan(redis, keys.of_user(user)):
            erased.conversations += sum(k.startswith(keys.conversation("", user)) for k in found)
            if found := [key for key in found if not key.startswith(keys.request(user, ""))]:
                await redis.call("UNLINK", *found)
        async for found in scan(redis, keys.cache("")):  # 0.2.0 kept everybody's results there
            await redis.call("UNLINK", *found)
        if user == LOCAL_USER:
            async for found in scan(redis, keys.conversation("")):
                for key in found:
                    await drop_turns(redis, key, ids)

        archived = await self._archive.runs(user=user)
        await self._archive.delete(archived)
        await self._archive.disown_spending(user)
        erased.jobs = len({*own, *(run.job for run in archived)})
        erased.memories = await asyncio.to_thread(self._forget_memories, [user], None)
        try:
            erased.files = await asyncio.to_thread(erase_files, self._settings.workspace, user)
            with suppress(FileNotFoundError):
                shutil.rmtree(self._settings.state_folder / "logins" / tag_of(user))
        except OSError as error:
            raise PentabusError(f"the user's files could not be deleted: {error}") from None
        return await self._finish(erased, stuck)

    async def delete(self, id: str) -> Erased:
        await self._prepare()
        held = await self._held(id)
        users = {spec.user for record, spec in held if record.id == id}
        users |= {run.user for run in await self._archive.runs(jobs=[id])}
        if not users:
            raise UnknownJobError(f'there is no job "{id}", in Redis or in the archive')
        for named in filter(None, users):
            await self._end_requests(named, id)
        stuck = await self._leave_redis({id}, held, ())

        runs = await self._archive.runs(jobs=[id])
        users |= {None, LOCAL_USER} if users & {None, LOCAL_USER} else set()  # one, in 0.2.0
        for user in users:
            async for found in scan(self._redis, self._redis.keys.conversation("", user)):
                for key in found:
                    await drop_turns(self._redis, key, {id})
        memories = await asyncio.to_thread(self._forget_memories, filter(None, users), id)
        await self._archive.delete(runs)
        return await self._finish(Erased(jobs=1, memories=memories), stuck)

    async def _prepare(self) -> None:
        """Refuse to begin what could only be done by half."""
        await self._inbox.check()
        if not await self._is_fleets_database():
            raise DatabaseError(
                "the fleet archives its jobs in another database, so nothing was erased; "
                "run this where its Memory worker runs, or set memory.url"
            )
        await assign_old_conversations(self._redis, self._archive)
        await self._outputs.remove_orphans()  # it also notes whose the stored outputs are
        deadline = time.monotonic() + self._redis.lease  # one may be taking over
        while not await self._inbox.leader():
            if time.monotonic() > deadline:
                raise BusError("no Coordinator is running, so nothing was erased; start a fleet")
            await asyncio.sleep(0.05)
        await self._order([])  # the jobs that were in the inbox before it are then admitted

    async def _is_fleets_database(self) -> bool:
        """It must have one of the jobs that were archived last, unless those are too old."""
        redis, days = self._redis, self._settings.archive.keep_days
        latest = await redis.call("XREVRANGE", redis.keys.endings, "+", "-", "COUNT", _AT_ONCE)
        records = await bus.read_records(redis, [_job_in(fields) for _, fields in latest])
        oldest = time.time() + _MARGIN_SECONDS - days * 86_400 if days else 0
        ids = [r.id for r in records if r and r.archived and (r.ended_at or 0) > oldest]
        return not ids or bool(await self._archive.runs(jobs=ids))

    async def _order(self, jobs: Sequence[str], user: str | None = None) -> None:
        if await self._inbox.command(erase=dump(jobs), user=user):
            raise BusError("the Coordinator has not answered, so not all is erased; try again")

    async def _end_requests(self, user: str, job: str = "") -> None:
        async for found in scan(self._redis, self._redis.keys.request(user, "")):
            await self._redis.call("EVAL", _END_REQUESTS, len(found), *found, job)

    async def _held(self, start: str = "") -> list[tuple[JobRecord, JobSpec]]:
        """The jobs in Redis whose ids begin so, each with nothing of its spec but the user."""
        redis, prefix, held = self._redis, self._redis.keys.job(""), []
        async for found in scan(redis, prefix + start[:160]):
            ids = [id for key in found if ":" not in (id := key.removeprefix(prefix))]
            if not ids:
                continue
            specs = await redis.script("fields", list(map(redis.keys.job, ids)), ["spec"])
            for record, spec in zip(await bus.read_records(redis, ids), specs, strict=True):
                if record and spec:
                    held.append((record, JobSpec(user=SPEC.decode(spec).user)))
        return held

    async def _leave_redis(
        self, ids: set[str], held: list[tuple[JobRecord, JobSpec]], archived: Collection[str]
    ) -> list[str]:
        """Delete jobs with their webhooks' deliveries, and return those that a call holds back."""
        redis, keys = self._redis, self._redis.keys
        senders = {id[:160] for id in (*ids, *archived)}
        left = sorted(ids | {r.id for r, _ in held if r.id.rpartition(".webhook-")[0] in senders})
        gone = {*left, *archived}
        for start in range(0, len(left), _AT_ONCE):
            await self._order(left[start : start + _AT_ONCE])
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEASES * redis.lease):
                while True:
                    live = {id.decode() for id in await redis.call("SMEMBERS", keys.live)}
                    if not (left := [id for id in left if id in live]):
                        break
                    await asyncio.sleep(0.05)
        await self._drop_entries(keys.endings, gone)
        for start_of_name in (keys.queue(""), keys.receipt("")):
            async for found in scan(redis, start_of_name):
                for key in found:
                    await self._drop_entries(key, gone)
        return left

    async def _drop_entries(self, stream: str, jobs: Collection[str]) -> None:
        entries = await self._redis.call("XRANGE", stream, "-", "+")
        found = [id for id, fields in entries if _job_in(fields) in jobs]
        for command in bus.spread("XDEL", stream, found):
            await self._redis.call(*command)

    async def _remove_schedules(self, user: str) -> list[str]:
        """Those of the settings stay, since the next Coordinator would declare them again."""
        jobs = await bus.read_hash(self._redis, self._redis.keys.scheduled)
        added = [one.name for one in await bus.read_schedules(self._redis) if not one.declared]
        own = [name for name in added if load(jobs.get(name, "{}")).get("user") == user]
        for name in own:
            await self._inbox.command(schedule="remove", name=name)
        return own

    def _forget_memories(self, users: Iterable[str], job: str | None) -> int:
        with closing(open_store(self._settings)) as store:
            facts = [
                fact for user in users for fact in store.facts(user) if job in (None, fact.job)
            ]
            store.forget(facts)
        return len(facts)

    async def _finish(self, erased: Erased, stuck: list[str]) -> Erased:
        await self._outputs.remove_orphans()
        await asyncio.to_thread(self._archive.database.empty_log)
        await self._redis.call("XTRIM", self._redis.keys.feed, "MAXLEN", 0)  # it has previews
        if stuck:
            raise PentabusError(
                f"a call of the job {stuck[0]} has not stopped, so Redis keeps that job until it "
                "does; all else is erased. Run this again then"
            )
        return erased


def _job_in(fields: dict[bytes, bytes]) -> str:
    """The job that an assignment, a receipt or an ending is about."""
    with suppress(KeyError, ValueError):
        return ASSIGNMENT.decode(fields[b"node"]).job
    return fields.get(b"job", b"").decode()
