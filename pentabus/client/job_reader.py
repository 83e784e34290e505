"""Read a job's history from Redis or, once it has left Redis, from the SQL archive."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from pentabus.client.records import Records
from pentabus.shared.errors import UnknownJobError
from pentabus.shared.events import Event
from pentabus.shared.records import Exchange, Snapshot
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten

if TYPE_CHECKING:
    from pentabus.agents.memory.archive.job_archive import Archive

T = TypeVar("T")


class JobReader:
    """With no `records`, it reads only the archive. `run` is as for an Archive."""

    def __init__(
        self, settings: Settings, records: Records | None, id: str, run: float | None = None
    ) -> None:
        self._settings, self._records, self._id, self._run = settings, records, id, run

    async def snapshot(self) -> Snapshot:
        held = await self._records.snapshot(self._id) if self._records else None
        if snapshot := held or await self._from_archive(lambda a: a.snapshot(self._id)):
            return snapshot
        where = ", in Redis or" if self._records else ""
        raise UnknownJobError(f'there is no job "{shorten(self._id, 80)}"{where} in the archive')

    async def exchanges(self) -> list[Exchange]:
        if self._records and await self._records.record(self._id):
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

        with closing(Archive(self._settings, self._run)) as archive:
            return await asyncio.to_thread(read, archive)
