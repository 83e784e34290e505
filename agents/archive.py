"""The SQL archive of ended jobs: `jobs`, and a row per node in `task_runs`.

A job is known by its id, its namespace and its inbox entry, since an id may be used again once
Redis has let go of it. Users' values are JSON in text columns: a JSON column would round long
integers or refuse a NUL. The plain columns are for people's queries; Pentabus reads back the
records beside them, which are those that Redis held.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pentabus.shared.errors import PentabusError, SettingsError
from pentabus.shared.records import (
    JOB_RECORD,
    NODE_DEF,
    NODE_STATE,
    SPEC,
    Snapshot,
    StoredNode,
    summary,
)
from pentabus.shared.result import Result
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump, load

if TYPE_CHECKING:
    import sqlalchemy as sa

FORMAT = 1
_KEY = ("job_id", "namespace", "entry")
_BUSY_SECONDS = 30
_CREATION_LOCK = 0x70656E7461  # any number that all of PostgreSQL's clients agree on


class ArchiveError(PentabusError):
    """The database cannot be reached or used. The operator must see to it."""


class _Tables(NamedTuple):
    format: sa.Table
    jobs: sa.Table
    task_runs: sa.Table


class Archive:
    """One namespace's part of the database. Every method blocks, and any thread may call it."""

    def __init__(self, settings: Settings) -> None:
        self._namespace = settings.redis.namespace
        self._created = False
        self._file: Path | None = settings.state_folder / "pentabus.db"  # none on a server
        self._url: sa.URL | None = None
        if settings.memory.url:
            self._url = url = _parse_url(settings.memory.url)
            on_disk = url.get_backend_name() == "sqlite"
            self._file = settings.folder / str(url.database) if on_disk else None

    def save(self, snapshots: Sequence[Snapshot]) -> None:
        """Write jobs in one transaction. Each replaces its earlier self, as after a resume."""
        import sqlalchemy as sa

        jobs, task_runs = self._tables.jobs, self._tables.task_runs
        latest = {
            (snapshot.record.id, self._namespace, snapshot.record.entry): snapshot
            for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.record.ended_at or 0)
        }
        known = sa.select(*jobs.primary_key, jobs.c.ended_at).where(
            jobs.c.job_id.in_([key[0] for key in latest])
        )
        if not self._created or (self._file and not self._file.exists()):
            self._create()
        with self._transaction(write=True) as db:
            self._check_format(db)
            for *columns, ended_at in db.execute(known).all():
                if (key := tuple(columns)) not in latest:
                    continue
                if (ended_at or 0) > (latest[key].record.ended_at or 0):
                    del latest[key]  # from a worker that was paused while the job moved on
                    continue
                for table in (task_runs, jobs):
                    db.execute(table.delete().filter_by(**dict(zip(_KEY, key, strict=True))))
            if latest:
                db.execute(jobs.insert(), [self._job_row(each) for each in latest.values()])
            if rows := [row for each in latest.values() for row in self._node_rows(each)]:
                db.execute(task_runs.insert(), rows)

    def result(self, job_id: str) -> Result | None:
        snapshot = self.snapshot(job_id)
        return snapshot.result() if snapshot else None

    def snapshot(self, job_id: str) -> Snapshot | None:
        """Rebuild the latest job that had this id."""
        with self._reading() as db:
            if db is None:
                return None
            jobs, task_runs = self._tables.jobs, self._tables.task_runs
            key = {"job_id": job_id, "namespace": self._namespace}
            latest = jobs.select().filter_by(**key).order_by(jobs.c.submitted_at.desc()).limit(1)
            if (job := db.execute(latest).first()) is None:
                return None
            rows = task_runs.select().filter_by(**key, entry=job.entry).order_by("position")
            nodes = {row.node_id: _node(row, row.input) for row in db.execute(rows)}
        return Snapshot(
            JOB_RECORD.decode(job.record),
            SPEC.decode(job.spec),
            job.inputs,
            None,
            _node(job, None) if job.definition else None,
            nodes,
            load(job.variables),
        )

    def recent(self, limit: int) -> list[Result]:
        """Return the jobs that ended last, the latest first, without their nodes."""
        with self._reading() as db:
            if db is None:
                return []
            jobs = self._tables.jobs
            query = jobs.select().filter_by(namespace=self._namespace)
            query = query.with_only_columns(jobs.c.record, jobs.c.output)
            rows = db.execute(query.order_by(jobs.c.ended_at.desc()).limit(limit))
            return [summary(JOB_RECORD.decode(row.record), row.output) for row in rows]

    def close(self) -> None:
        if "_engine" in vars(self):
            self._engine.dispose()

    def _job_row(self, snapshot: Snapshot) -> dict[str, Json]:
        record, root = snapshot.record, snapshot.root
        return {
            "job_id": record.id,
            "namespace": self._namespace,
            "entry": record.entry,
            "goal": _plain(snapshot.spec.goal),
            "status": record.status,
            "inputs": snapshot.inputs,
            "output": root and root.output,
            "error": _plain(record.error),
            "submitted_at": record.submitted_at,
            "ended_at": record.ended_at,
            "variables": dump(snapshot.variables),
            "record": JOB_RECORD.encode(record).decode(),
            "spec": SPEC.encode(snapshot.spec).decode(),
            "details": root and root.details,
            "definition": root and NODE_DEF.encode(root.definition).decode(),
            "state": root and NODE_STATE.encode(root.state).decode(),
        }

    def _node_rows(self, snapshot: Snapshot) -> Iterator[dict[str, Json]]:
        for position, (path, node) in enumerate(snapshot.nodes.items()):
            state = node.state
            yield {
                "job_id": snapshot.record.id,
                "namespace": self._namespace,
                "entry": snapshot.record.entry,
                "position": position,
                "node_id": path,
                "action": _plain(node.action),
                "status": state.status,
                "input": state.frozen or node.input or dump(node.definition.node.input),
                "output": node.output,
                "error": _plain(state.error),
                "attempts": state.attempts,
                "worker": state.worker,
                "started_at": state.started_at,
                "ended_at": state.ended_at,
                "details": node.details,
                "definition": NODE_DEF.encode(node.definition).decode(),
                "state": NODE_STATE.encode(state).decode(),
            }

    def _create(self) -> None:
        """Make the tables if they are missing. Other processes may be doing the same."""
        import sqlalchemy as sa

        self.close()  # an open connection would go on writing to a file that has been deleted
        with self._in_turn(), self._transaction(write=True) as db:
            if db.dialect.name == "postgresql":
                db.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
            if not sa.inspect(db).has_table(self._tables.format.name):
                # Not `checkfirst`: a table of the same name would be somebody else's.
                self._tables.format.metadata.create_all(db, checkfirst=False)
                db.execute(self._tables.format.insert().values(version=FORMAT))
        self._created = True

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """Put SQLite in WAL mode under a file lock: of two that try at once, it fails one."""
        from filelock import FileLock

        if self._file is None:
            yield
            return
        with self._explained():
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._file}.lock", timeout=_BUSY_SECONDS):
                with self._engine.connect() as db:
                    db.exec_driver_sql("PRAGMA journal_mode=WAL")
                yield

    def _check_format(self, db: sa.Connection) -> None:
        version = db.execute(self._tables.format.select()).scalar_one()
        if version > FORMAT:
            raise ArchiveError(
                f"the archive {self._name} has format {version}, and this Pentabus knows only "
                f"format {FORMAT}; upgrade Pentabus, or set memory.url to another database"
            )

    @contextmanager
    def _reading(self) -> Iterator[sa.Connection | None]:
        """Give a connection, or None if nothing was ever archived. This creates nothing."""
        if self._file and not self._file.exists():
            yield None
            return
        import sqlalchemy as sa

        with self._transaction(write=False) as db:
            if sa.inspect(db).has_table(self._tables.format.name):
                self._check_format(db)
                yield db
            else:
                yield None

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.begin() as db:
            if self._file:  # sqlite3 would begin only at the first write, after the reads
                db.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the database's faults into ArchiveError, but not its refusal of a value."""
        import sqlalchemy as sa

        try:
            yield
        except (sa.exc.DataError, sa.exc.IntegrityError):
            raise
        except (sa.exc.DBAPIError, OSError) as error:
            self._created = False
            cause = " ".join(str(getattr(error, "orig", error)).split())
            raise ArchiveError(f"cannot use the archive {self._name}: {cause}") from None

    @property
    def _name(self) -> str:
        return str(self._file or (self._url and self._url.set(query={})))  # with no password

    @cached_property
    def _engine(self) -> sa.Engine:
        import sqlalchemy as sa

        if self._url and not self._file:
            return sa.create_engine(self._url, hide_parameters=True, pool_pre_ping=True)
        url = (self._url or sa.URL.create("sqlite")).set(database=str(self._file))
        return sa.create_engine(url, hide_parameters=True, connect_args={"timeout": _BUSY_SECONDS})

    @cached_property
    def _tables(self) -> _Tables:
        import sqlalchemy as sa

        def columns(kind: Any, names: str) -> list[sa.Column[Any]]:
            return [sa.Column(name, kind) for name in names.split()]

        schema = sa.MetaData()
        return _Tables(
            sa.Table("pentabus_format", schema, *columns(sa.Integer, "version")),
            sa.Table(
                "jobs",
                schema,
                *columns(sa.Text, "job_id namespace entry goal status inputs output error"),
                *columns(sa.Double, "submitted_at ended_at"),
                *columns(sa.Text, "variables record spec details definition state"),
                sa.PrimaryKeyConstraint(*_KEY),
                sa.Index("jobs_by_end", "namespace", "ended_at"),
            ),
            sa.Table(
                "task_runs",
                schema,
                *columns(sa.Text, "job_id node_id action status input output error worker"),
                *columns(sa.Integer, "attempts position"),
                *columns(sa.Double, "started_at ended_at"),
                *columns(sa.Text, "namespace entry details definition state"),
                sa.PrimaryKeyConstraint(*_KEY, "position"),
            ),
        )


def _parse_url(text: str) -> sa.URL:
    import sqlalchemy as sa

    try:
        url = sa.make_url(text)
        url.get_dialect().import_dbapi()
    except (sa.exc.ArgumentError, ValueError):
        examples = "sqlite:///jobs.db or postgresql://user:password@host/name"
        raise SettingsError(f"memory.url must be a database URL, such as {examples}") from None
    except ImportError as error:
        raise SettingsError(f"memory.url needs the driver {error.name}; install it") from None
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise SettingsError("memory.url must name a file; to keep a job out, set `archive: false`")
    return url


def _node(row: sa.Row[*tuple[Any, ...]], input: str | None) -> StoredNode:
    definition = NODE_DEF.decode(row.definition)
    resolved = None if input == dump(definition.node.input) else input
    return StoredNode(definition, NODE_STATE.decode(row.state), resolved, row.output, row.details)


def _plain(text: str | None) -> str | None:
    """Spell out NUL, which PostgreSQL's text cannot hold. The JSON records keep it exactly."""
    return text and text.replace("\0", "\\0")
