"""Read a job's history from Redis or, once it has left Redis, from the SQL archive."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from pentabus.client.records import Records
from pentabus.shared.errors import UnknownJobError
from pentabus.shared.events import Event
from pentabus.shared.records import Exchange
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import shorten

if TYPE_CHECKING:
    from pentabus.agents.memory.archive.job_archive import Archive

T = TypeVar("T")


class JobReader:
    """Of jobs with one id it reads the latest, or the one that was submitted at `run`.

    With no `records`, it reads only the archive.
    """

    def __init__(
        self, settings: Settings, records: Records | None, id: str, run: float | None = None
    ) -> None:
        self._settings, self._records, self._id, self.run = settings, records, id, run

    async def snapshot(self) -> Snapshot:
        held = await self._records.snapshot(self._id) if self._records else None
        if held and self.run in (None, held.record.submitted_at):
            return held
        if snapshot := await self._from_archive(lambda archive: archive.snapshot(self._id)):
            return snapshot
        if held:
            raise UnknownJobError(f'this job was not kept; its id "{self._id}" belongs to another')
        where = ", in Redis or" if self._records else ""
        raise UnknownJobError(f'there is no job "{shorten(self._id, 80)}"{where} in the archive')

    async def is_in_redis(self) -> bool:
        record = await self._records.record(self._id) if self._records else None
        return record is not None and self.run in (None, record.submitted_at)

    async def exchanges(self) -> list[Exchange]:
        if self._records and await self.is_in_redis():
            return await self._records.exchanges(self._id)
        return await self._from_archive(lambda archive: archive.exchanges(self._id))

    async def archived_events(self) -> list[Event]:
        return await self._from_archive(lambda archive: archive.events(self._id))

    async def restore(self) -> bool:
        """Bring the job back into Redis, and say whether the archive had it."""
        snapshot = await self._from_archive(lambda archive: archive.snapshot(self._id))
        if not (snapshot and self._records):
            return False
        exchanges = await self._from_archive(lambda archive: archive.exchanges(self._id))
        await self._records.restore(snapshot, exchanges, await self.archived_events())
        return True

    async def _from_archive(self, read: Callable[["Archive"], T]) -> T:
        from pentabus.agents.memory.archive.job_archive import (
            Archive,  # SQLAlchemy is slow to import
        )

        with closing(Archive(self._settings, self.run)) as archive:
            return await asyncio.to_thread(read, archive)
