"""The SQL archive of ended jobs: `jobs`, a row per node in `task_runs`, and `job_logs`.

The plain columns are for people's own queries. Pentabus reads back the JSON records stored beside
them, which are the ones that Redis held.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from pentabus.agents.memory.archive.database import Database
from pentabus.agents.memory.archive.escaping import plain
from pentabus.agents.memory.archive.search import matches, narrowing
from pentabus.agents.memory.archive.spending import AMOUNTS, FLAGS, By, Spent, spending_rows
from pentabus.shared.events import EVENTS, Event
from pentabus.shared.exchanges import made_whole
from pentabus.shared.messages import Private, Usage
from pentabus.shared.plumbing.codec import Codec, in_bulk
from pentabus.shared.records import JOB_RECORD, NODE_DEF, NODE_STATE, PRIVATE, SPEC, Exchange
from pentabus.shared.result import Result
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot, StoredNode, summary
from pentabus.shared.values import Json, dump, load

if TYPE_CHECKING:
    import sqlalchemy as sa
    from sqlalchemy.sql.compiler import SQLCompiler

_EXCHANGES: Codec[list[Exchange]] = Codec(list[Exchange])
_PER_PAGE = {"events": 1000, "exchanges": 20}


class Logs(NamedTuple):
    """A job's Events and Exchanges, each as JSON."""

    events: Sequence[bytes] = ()
    exchanges: Sequence[bytes] = ()


class Archive:
    """One namespace's ended jobs. Every method blocks, and any thread may call it."""

    def __init__(self, settings: Settings, run: float | None = None) -> None:
        """Of jobs with one id it reads the latest, or the one that was submitted at `run`."""
        self._namespace, self._run = settings.redis.namespace, run
        self._database = Database(settings)

    def save(self, snapshots: Sequence[Snapshot], logs: Sequence[Logs] = ()) -> None:
        """Write jobs in one transaction. Each replaces its earlier copy, as after a resume."""
        with in_bulk():  # nearly every script ends with this import
            import sqlalchemy as sa

            from pentabus.agents.memory.archive.schema import (
                JOB,
                job_logs,
                jobs,
                spending,
                task_runs,
            )

        given = zip(snapshots, logs or [Logs()] * len(snapshots), strict=True)
        latest = {
            (snapshot.record.id, self._namespace, snapshot.record.entry): (snapshot, log)
            for snapshot, log in sorted(given, key=lambda pair: pair[0].record.ended_at or 0)
        }
        known = sa.select(*jobs.primary_key, jobs.c.ended_at).where(
            jobs.c.job_id.in_([key[0] for key in latest])
        )
        with self._database.writing() as db:
            for *columns, ended_at in db.execute(known).all():
                if (key := tuple(columns)) not in latest:
                    continue
                if (ended_at or 0) > (latest[key][0].record.ended_at or 0):
                    del latest[key]  # stale: its worker was paused while the job moved on
                    continue
                for table in (job_logs, task_runs, jobs):
                    db.execute(table.delete().filter_by(**dict(zip(JOB, key, strict=True))))
            rows: dict[sa.Table, list[dict[str, Json]]] = defaultdict(list)
            for key, (snapshot, log) in latest.items():
                job = dict(zip(JOB, key, strict=True))
                rows[jobs].append(job | _job_row(snapshot))
                rows[task_runs] += (job | row for row in _node_rows(snapshot))
                rows[job_logs] += (job | row for row in _log_rows(log))
                rows[spending] += spending_rows(self._namespace, snapshot, *log)
            if entries := {row["entry"] for row in rows[spending]}:
                earlier = spending.delete().where(spending.c.entry.in_(entries))
                db.execute(earlier.filter_by(namespace=self._namespace))
            for table, added in rows.items():
                if added:
                    _insert(db, table, added)

    def result(self, job_id: str) -> Result | None:
        snapshot = self.snapshot(job_id)
        return snapshot.result() if snapshot else None

    def snapshot(self, job_id: str) -> Snapshot | None:
        """Rebuild the latest job that had this id."""
        with self._database.reading() as db:
            if db is None or (key := self._latest(db, job_id)) is None:
                return None
            from pentabus.agents.memory.archive.schema import jobs, readable, task_runs

            query = jobs.select().filter_by(**key).with_only_columns(*readable(db, jobs).values())
            job = db.execute(query).one()
            rows = db.execute(task_runs.select().filter_by(**key).order_by("position"))
            nodes = {row.node_id: _node(row, row.input) for row in rows}
        return Snapshot(
            JOB_RECORD.decode(job.record),
            SPEC.decode(job.spec),
            job.inputs,
            job.private and PRIVATE.decode(job.private),
            _node(job, None) if job.definition else None,
            nodes,
            load(job.variables),
        )

    def events(self, job_id: str) -> list[Event]:
        """The job's events up to its end, with the ids that they had in Redis."""
        return [event for page in self._pages(job_id, "events") for event in EVENTS.decode(page)]

    def exchanges(self, job_id: str) -> list[Exchange]:
        """The job's model requests with their replies, in the order that they ended."""
        pages = self._pages(job_id, "exchanges")
        return made_whole(one for page in pages for one in _EXCHANGES.decode(page))

    def recent(
        self,
        limit: int,
        search: str | None = None,
        status: str | None = None,
        before: float | None = None,
        user: str | None = None,
    ) -> list[Result]:
        """List jobs without their nodes, the last submitted first.

        `search` is words in the id, the goal or the user's name.
        `before` is a time of submission.
        """
        with self._database.reading() as db:
            if db is None:
                return []
            import sqlalchemy as sa

            from pentabus.agents.memory.archive.schema import jobs, readable

            users = readable(db, jobs)["user_name"]
            texts = [jobs.c.job_id, jobs.c.goal, sa.cast(users, sa.Text)]
            query: sa.Select[*tuple[Any, ...]] = sa.select(*texts, jobs.c.record, jobs.c.output)
            query = query.where(jobs.c.namespace == self._namespace)
            for forms in narrowing(search := plain(search or "")):
                holds = (t.icontains(form, autoescape=True) for t in texts for form in forms)
                query = query.where(sa.or_(*holds))
            if user:
                query = query.where(texts[2] == plain(user))
            if status:
                query = query.where(jobs.c.status == plain(status))
            if before is not None:
                query = query.where(jobs.c.submitted_at < before)
            query = query.order_by(jobs.c.submitted_at.desc(), jobs.c.entry.desc())
            query = query if search else query.limit(limit)
            with db.execute(query.execution_options(yield_per=100)) as rows:
                found = (row for row in rows if matches(search, *row[:3]))
                return [
                    summary(JOB_RECORD.decode(record), output).model_copy(
                        update={"goal": goal, "user": name}
                    )
                    for _, goal, name, record, output in islice(found, limit)
                ]

    def spending(self, by: By, since: date | None = None) -> list[Spent]:
        """List days in their order, and anything else with the costliest first."""
        self._database.update()
        with self._database.reading() as db:
            if db is None:
                return []
            import sqlalchemy as sa

            from pentabus.agents.memory.archive.schema import spending

            group = spending.c["user_name" if by == "user" else by]
            query = sa.select(group, *(sa.func.sum(spending.c[name]) for name in AMOUNTS + FLAGS))
            query = query.filter_by(namespace=self._namespace).group_by(group).order_by(group)
            rows = db.execute(query.where(spending.c.day >= str(since or ""))).all()
        found = []
        for name, prompt, completion, cached, usd, estimated, unpriced in rows:
            usage = Usage(int(prompt), int(completion), usd, bool(estimated))
            usage.cached_tokens, usage.unpriced = int(cached), bool(unpriced)
            found.append(Spent(name, usage))
        if by != "day":
            found.sort(key=lambda spent: (spent.usage.usd, spent.usage.tokens), reverse=True)
        return found

    def close(self) -> None:
        self._database.close()

    def _latest(self, db: sa.Connection, job_id: str) -> Mapping[str, str] | None:
        from pentabus.agents.memory.archive.schema import jobs

        key = {"job_id": plain(job_id), "namespace": self._namespace}
        query = jobs.select().filter_by(**key).order_by(jobs.c.submitted_at.desc()).limit(1)
        query = query if self._run is None else query.filter_by(submitted_at=self._run)
        entry = db.scalar(query.with_only_columns(jobs.c.entry))
        return None if entry is None else key | {"entry": entry}

    def _pages(self, job_id: str, kind: str) -> Sequence[str]:
        with self._database.reading(since=2) as db:
            if db is None or (key := self._latest(db, job_id)) is None:
                return []
            from pentabus.agents.memory.archive.schema import job_logs

            query = job_logs.select().filter_by(**key, kind=kind).order_by("page")
            return db.scalars(query.with_only_columns(job_logs.c["items"])).all()


def _insert(db: sa.Connection, table: sa.Table, rows: list[dict[str, Json]]) -> None:
    """Hand the rows straight to the driver: SQLAlchemy would take longer than the database."""
    insert = _compiled_insert(table, db.dialect)
    values = list(map(itemgetter(*insert.positiontup), rows)) if insert.positiontup else rows
    db.exec_driver_sql(str(insert), values)


@lru_cache(maxsize=32)
def _compiled_insert(table: sa.Table, dialect: sa.Dialect) -> SQLCompiler:
    return table.insert().compile(dialect=dialect)


def _job_row(snapshot: Snapshot) -> dict[str, Json]:
    record, root = snapshot.record, snapshot.root
    return {
        "goal": snapshot.spec.goal and plain(snapshot.spec.goal),
        "user_name": snapshot.spec.user and plain(snapshot.spec.user),
        "private": _private(snapshot.private),
        "status": record.status,
        "inputs": snapshot.inputs,
        "output": root and root.output,
        "error": record.error and plain(record.error),
        "submitted_at": record.submitted_at,
        "ended_at": record.ended_at,
        "variables": dump(snapshot.variables),
        "record": JOB_RECORD.encode(record).decode(),
        "spec": SPEC.encode(snapshot.spec).decode(),
        "details": root and root.details,
        "definition": root and NODE_DEF.encode(root.definition).decode(),
        "state": root and NODE_STATE.encode(root.state).decode(),
    }


def _private(private: Private | None) -> str | None:
    """Only a service outlasts the process, so only its tools are of use to a later resume."""
    return PRIVATE.encode(private).decode() if private and private.service else None


def _node_rows(snapshot: Snapshot) -> Iterator[dict[str, Json]]:
    for position, (path, node) in enumerate(snapshot.nodes.items()):
        state = node.state
        yield {
            "position": position,
            "node_id": path,
            "action": plain(node.action),
            "status": state.status,
            "input": state.frozen or node.input or dump(node.definition.node.input),
            "output": node.output,
            "error": state.error and plain(state.error),
            "attempts": state.attempts,
            "worker": state.worker,
            "started_at": state.started_at,
            "ended_at": state.ended_at,
            "details": node.details,
            "definition": NODE_DEF.encode(node.definition).decode(),
            "state": NODE_STATE.encode(state).decode(),
        }


def _log_rows(logs: Logs) -> Iterator[dict[str, Json]]:
    for (kind, size), items in zip(_PER_PAGE.items(), logs, strict=True):
        for page, start in enumerate(range(0, len(items), size)):
            text = b",".join(items[start : start + size]).decode()
            yield {"kind": kind, "page": page, "items": f"[{text}]"}


def _node(row: sa.Row[*tuple[Any, ...]], input: str | None) -> StoredNode:
    definition = NODE_DEF.decode(row.definition)
    resolved = None if input == dump(definition.node.input) else input
    return StoredNode(definition, NODE_STATE.decode(row.state), resolved, row.output, row.details)
