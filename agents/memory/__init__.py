"""The Memory worker: it writes every ended job to the archive."""

import asyncio

from pentabus.agents.archive import Archive, ArchiveError
from pentabus.agents.attempt import Attempt
from pentabus.shared.errors import describe
from pentabus.shared.messages import Done, Failed, Outcome
from pentabus.shared.records import Snapshot
from pentabus.shared.settings import Settings

_JOBS_PER_TRANSACTION = 500


class Memory:
    """Jobs that arrive while one transaction is being written share the next."""

    def __init__(self, settings: Settings) -> None:
        self._archive = Archive(settings)
        self._waiting: list[tuple[Snapshot, asyncio.Future[Outcome]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def handle(self, attempt: Attempt) -> Outcome:
        snapshot = await attempt.snapshot()
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((snapshot, outcome))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        return await outcome

    async def close(self) -> None:
        if self._writer:
            await self._writer
        self._archive.close()

    async def _write_all(self) -> None:
        while batch := self._waiting[:_JOBS_PER_TRANSACTION]:
            del self._waiting[: len(batch)]
            outcomes = await asyncio.to_thread(self._write, [snapshot for snapshot, _ in batch])
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)

    def _write(self, snapshots: list[Snapshot]) -> list[Outcome]:
        try:
            self._archive.save(snapshots)
        except Exception as error:
            if len(snapshots) > 1 and not isinstance(error, ArchiveError):
                # The fault is in one job's values, and must not keep the others out.
                return [self._write([snapshot])[0] for snapshot in snapshots]
            return [Failed(describe(error), retryable=True)] * len(snapshots)
        return [Done()] * len(snapshots)
