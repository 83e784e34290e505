"""Find archived jobs by user, id or age, and delete them in short transactions."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from pentabus.agents.memory.archive.database import Database
from pentabus.agents.memory.archive.escaping import plain
from pentabus.shared.settings import Settings

_AT_ONCE = 200


class Run(NamedTuple):
    """One of the jobs that have had an id."""

    job: str
    entry: str
    user: str | None


class Eraser:
    def __init__(self, settings: Settings) -> None:
        self._namespace = settings.redis.namespace
        self.database = Database(settings)

    async def runs(self, *, user: str | None = None, jobs: Sequence[str] = ()) -> list[Run]:
        """List a user's jobs, or those with one of the ids. The last submitted comes last."""
        return await asyncio.to_thread(self._find, user, jobs, None)

    async def delete(self, runs: Sequence[Run]) -> None:
        """After each transaction it waits as long again, so that other writers get their turn."""
        for start in range(0, len(runs), _AT_ONCE):
            began = time.monotonic()
            await asyncio.to_thread(self._delete, runs[start : start + _AT_ONCE])
            await asyncio.sleep(min(time.monotonic() - began, 1))

    async def delete_ended(self, before: float) -> None:
        while runs := await asyncio.to_thread(self._find, None, (), before):
            await self.delete(runs)

    async def disown_spending(self, user: str) -> None:
        """The money was spent, so it stays in the totals."""
        await asyncio.to_thread(self._disown, user)

    def close(self) -> None:
        self.database.close()

    def _find(self, user: str | None, ids: Sequence[str], before: float | None) -> list[Run]:
        self.database.update()
        with self.database.reading() as db:
            if db is None:
                return []
            from pentabus.agents.memory.archive.schema import jobs

            query = jobs.select().filter_by(namespace=self._namespace)
            query = query.with_only_columns(jobs.c.job_id, jobs.c.entry, jobs.c.user_name)
            if before is not None:
                query = query.where(jobs.c.ended_at < before).limit(_AT_ONCE)
            else:
                whose = jobs.c.user_name == plain(user) if user else jobs.c.job_id.in_(ids)
                query = query.where(whose).order_by(jobs.c.submitted_at)
            return [Run(*row) for row in db.execute(query)]

    def _delete(self, runs: Sequence[Run]) -> None:
        import sqlalchemy as sa

        from pentabus.agents.memory.archive.schema import job_logs, jobs, task_runs

        key: dict[str, object] = {"job_id": sa.bindparam("job"), "entry": sa.bindparam("place")}
        values = [{"job": run.job, "place": run.entry} for run in runs]
        with self.database.writing() as db:
            for table in (job_logs, task_runs, jobs):
                db.execute(table.delete().filter_by(namespace=self._namespace, **key), values)

    def _disown(self, user: str) -> None:
        if self.database.exists():
            from pentabus.agents.memory.archive.schema import spending

            own = {"namespace": self._namespace, "user_name": plain(user)}
            with self.database.writing() as db:
                db.execute(spending.update().filter_by(**own).values(user_name=None))
