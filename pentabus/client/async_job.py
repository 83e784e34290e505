"""`AsyncJob`: read one job's status and events, wait for it, and send it commands."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from copy import copy
from getpass import getuser
from typing import Self

from pentabus.client.edits import checked_edit
from pentabus.client.endings import Endings
from pentabus.client.inbox import Inbox
from pentabus.client.job_reader import JobReader
from pentabus.client.locks import explain_locks
from pentabus.client.records import Records
from pentabus.client.tails import position
from pentabus.client.time_skipping import skips_time
from pentabus.shared.errors import InputError, SettingsError, UnknownJobError
from pentabus.shared.events import ENDINGS, EVENT, Event
from pentabus.shared.messages import Private
from pentabus.shared.plan import Node
from pentabus.shared.plans.graph import in_turns
from pentabus.shared.records import PRIVATE, ROOT, Exchange, JobRecord
from pentabus.shared.redis.connection import FULL, Connection, Word
from pentabus.shared.result import Result
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json, dump

_RECHECK_SECONDS = 2  # how often an idle reader checks that its job still exists
_NO_COORDINATOR = "no Coordinator is running; start the fleet: pentabus up"


class AsyncJob:
    def __init__(
        self,
        id: str,
        settings: Settings,
        redis: Connection,
        inbox: Inbox,
        records: Records,
        endings: Endings,
        *,
        just_sent: bool = False,
    ) -> None:
        self.id = id
        self.unconfirmed: str | None = None  # its last command, if no Coordinator has answered it
        self._just_sent = just_sent
        self._redis, self._inbox, self._records, self._endings = redis, inbox, records, endings
        self._settings, self._reader = settings, JobReader(settings, records, id)

    def of_run(self, run: float | None) -> Self:
        """A handle whose commands are refused unless they reach the job submitted at this time."""
        job = copy(self)
        job._reader = JobReader(self._settings, self._records, self.id, run)
        return job

    async def status(self) -> Result:
        """Return the job's current state, from Redis, the inbox or the archive."""
        await self._inbox.check()
        snapshot = await self._records.snapshot(self.id)
        if snapshot is None:
            waiting = await self._inbox.holds(self.id)
            snapshot = await self._records.snapshot(self.id)  # it may have left the inbox meanwhile
            if snapshot is None and waiting:
                return Result(id=self.id, status="running", note=await self._hindrance())
        if snapshot is None:
            return (await self.snapshot()).result()
        await explain_locks(self._records, snapshot)
        result = snapshot.result()
        if not result.ended:
            result.note = await self._hindrance() or result.note
        return result

    async def wait(self, timeout: float | None = None) -> Result:
        """Return the result once the job has ended, or raise TimeoutError."""
        redis = self._redis
        await self._inbox.check()
        async with asyncio.timeout(timeout):
            await self.skip_time_in_tests()
            with self._endings.listen(self.id) as ended:
                # Looking through the inbox is slow, and needless for a job that was just sent.
                sent, self._just_sent = self._just_sent, False
                while True:
                    over = ended.is_set()
                    ended.clear()
                    if not over:
                        record = await redis.retry(self.record)
                        over = record.ended_at is not None if record else not sent
                    if over and (result := await redis.retry(self._records.ending, self.id)):
                        return result
                    if over and (result := await redis.retry(self.status)).ended:
                        return result
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_RECHECK_SECONDS):
                            await ended.wait()
                    sent = False

    async def events(self, after: str | None = None, *, wait: bool = True) -> AsyncIterator[Event]:
        """Yield the job's events, from the start or after the one with that id, up to its end.

        Without `wait`, yield only those that there are now.
        """
        redis, key = self._redis, self._redis.keys.events(self.id)
        if after and not re.fullmatch(r"[0-9]{1,19}(-[0-9]{1,19})?", after):
            raise InputError(f'"{after[:40]}" is not the id of an event')
        await self._inbox.check()
        await self.skip_time_in_tests()
        last, block = after or "0", _RECHECK_SECONDS * (wait and self._just_sent)
        while True:
            entries = await redis.retry(self._records.tails.read, key, last, block)
            for entry, fields in entries:
                event = EVENT.decode(fields[b"data"])
                event.id = last = entry.decode()
                yield event
                if event.type in ENDINGS and await redis.retry(self._is_final_ending, event):
                    return
            over = not entries and (not wait or await redis.retry(self._has_ended))
            if over and not await redis.retry(redis.read, {key: last}, 1, 0):
                break
            block = _RECHECK_SECONDS * wait
        if not await redis.retry(self.record):  # it has left Redis
            for event in await self._reader.archived_events():
                if position(event.id or "0") > position(last):
                    yield event

    async def archived(self, timeout: float | None = None) -> bool:
        """Wait until the ended job is in the archive, or needs none. False if time ran out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                pause = 0.001
                while await self._records.is_live(self.id):
                    if (record := await self.record()) and record.archived:
                        break
                    await asyncio.sleep(pause := min(1.15 * pause, 0.05))
                return True
        return False

    async def plan(self) -> list[Node]:
        """The nodes that were written or planned, without those that a replan replaced.

        Run as one plan, they keep their order: each turn's nodes follow the turn before.
        """
        snapshot = await self._records.snapshot(self.id)
        if snapshot is None or snapshot.root is None or snapshot.root.state.group is None:
            raise UnknownJobError(f'there is no job "{self.id}" in Redis')
        group = snapshot.root.state.group
        turns: dict[int, list[Node]] = {}
        for stored in snapshot.within():
            own, node = stored.definition, stored.definition.node
            kept = own.round == group.round or stored.state.status == "done"
            if kept and own.kind == "work" and own.parent == ROOT and not stored.state.superseded:
                if group.by_model and (own.round or "plan#1" in snapshot.nodes):
                    node = node.model_copy(update={"on_failure": None})  # no model will see it
                turns.setdefault(own.round, []).append(node)
        return in_turns(list(turns.values()))

    async def published(self) -> dict[str, Json]:
        """The latest value of each name that the job's workflows have given to `flow.publish`."""
        values = await self._records.published(self.id)
        return values if values or await self.record() else (await self.status()).published

    async def cancel(self, by: str | None = None, *, force: bool = False) -> None:
        """The job's workflows first make the calls in their `finally`, unless it is by `force`."""
        await self._command(cancel=self.id, by=by or _user(), force=1 if force else None)

    async def resume(
        self,
        budget: Mapping[str, float] | None = None,
        *,
        private: Private | None = None,
        secrets: Mapping[str, str] | None = None,
        failed: bool = False,
        key: str | None = None,
    ) -> None:
        """Carry on a failed, cancelled or escalated job, keeping every finished node.

        With `failed`, run again the failures that a finished job continued past, and what follows.
        Of several with the same `key`, only the first counts.
        """
        await self._command_even_if_archived(
            resume=self.id,
            budget=dump(dict(budget)) if budget else None,
            private=PRIVATE.encode(private) if private else None,
            secrets=dump(dict(secrets)) if secrets else None,
            failed=1 if failed else None,
            key=key,
        )

    async def signal(self, name: str, value: Json = None, *, id: str | None = None) -> None:
        """Send the job an event. Of several with the same `id`, only the first counts."""
        try:
            text = dump(value)
        except ValueError as error:
            raise InputError(f"an event's value must be JSON: {error}") from None
        await self._command_even_if_archived(signal=self.id, name=name, value=text, key=id)

    async def steer(self, text: str, *, key: str | None = None) -> None:
        """Give the job's agent a user's message for its next turn.

        If it comes during the last turn, the agent takes one more. An ended job refuses it.
        Of several with the same `key`, only the first counts.
        """
        try:
            message = text.encode()
        except UnicodeError:
            raise InputError("the message is not UTF-8 text") from None
        await self._command(steer=self.id, text=message, key=key)

    async def approve(
        self,
        node: str,
        by: str | None = None,
        *,
        input: Mapping[str, Json] | None = None,
        since: float | None = None,
    ) -> None:
        """Let a waiting call run. `input` holds the arguments to change in it.

        With `since`, a decision counts only for the request that the node made at that time.
        """
        edit = None if input is None else await checked_edit(self._records, self.id, node, input)
        await self._command(approve=self.id, node=node, input=edit, by=by or _user(), since=since)

    async def reject(
        self,
        node: str,
        reason: str | None = None,
        by: str | None = None,
        *,
        since: float | None = None,
    ) -> None:
        await self._command(reject=self.id, node=node, reason=reason, by=by or _user(), since=since)

    async def answer(
        self, node: str, text: str, by: str | None = None, *, since: float | None = None
    ) -> None:
        await self._command(answer=self.id, node=node, text=text, by=by or _user(), since=since)

    async def record(self) -> JobRecord | None:
        return await self._records.record(self.id)

    async def snapshot(self) -> Snapshot:
        """All that is stored about the job, from Redis or else from the archive."""
        return await self._reader.snapshot()

    async def exchanges(self) -> list[Exchange]:
        """The job's model requests with their replies, in the order that they ended."""
        return await self._reader.exchanges()

    async def _command(self, **fields: Word | None) -> None:
        try:
            self.unconfirmed = await self._inbox.command(**fields, run=self._reader.run)
        except InputError as error:
            if isinstance(error, SettingsError) or await self.record():
                raise
            raise UnknownJobError(str(error)) from None

    async def _command_even_if_archived(self, **fields: Word | None) -> None:
        try:
            await self._command(**fields)
        except UnknownJobError:
            if not await self._reader.restore():
                raise
            await self._command(**fields)
        if self.unconfirmed and not (await self._inbox.holds(self.id) or await self.record()):
            await self._reader.restore()  # for the Coordinator that will read the command

    async def skip_time_in_tests(self) -> None:
        if skips_time():
            with suppress(InputError):  # it has left Redis
                await self._inbox.command(skip_time=self.id)

    async def _hindrance(self) -> str | None:
        """Name what holds up every job, if anything does."""
        if await self._inbox.leader() is None:
            return _NO_COORDINATOR
        return FULL if await self._inbox.is_full() else None

    async def _has_ended(self) -> bool:
        record = await self.record()
        return record.ended_at is not None if record else (await self.status()).ended

    async def _is_final_ending(self, event: Event) -> bool:
        """Return whether the job was not resumed after this event ended it."""
        record = await self.record()
        return record is None or record.ended_at == event.at


def _user() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getuser()
    return None
