"""The SQL tables, and the migrations that lead to them. Importing this imports SQLAlchemy.

Users' values are JSON in text columns: a JSON column would round long integers or refuse a NUL.
A change to a released table needs a migration that alters it, and the older migrations must go on
creating it as it was.
"""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from pentabus.agents.memory.archive.backfill import fill_users_and_spending
from pentabus.agents.memory.text.words import terms, words

JOB = ("job_id", "namespace", "entry")  # an id may be reused once its job has left Redis
SCOPE = ("namespace", "user_name", "agent")


def _columns(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]


def _widened(first: sa.Table, *added: sa.Column[Any]) -> sa.Table:
    """Return a table as it is now."""
    table = first.to_metadata(_schema)
    for column in added:
        table.append_column(column)
    return table


def _since(format: int, kind: Any, name: str) -> sa.Column[Any]:
    return sa.Column(name, kind, info={"since": format})


def readable(db: sa.Connection, table: sa.Table) -> dict[str, sa.ColumnElement[Any]]:
    """A table's columns. Reading never migrates, so those that the database lacks are null."""
    lacking = [c.name for c in table.c if c.info.get("since", 0) > db.info["format"]]
    return {c.name: sa.null().label(c.name) if c.name in lacking else c for c in table.c}


_schema, _as_created = sa.MetaData(), sa.MetaData()
version = sa.Table("pentabus_format", _schema, *_columns(sa.Integer, "version"))
_first_jobs = sa.Table(
    "jobs",
    _as_created,
    *_columns(sa.Text, "job_id namespace entry goal status inputs output error"),
    *_columns(sa.Double, "submitted_at ended_at"),
    *_columns(sa.Text, "variables record spec details definition state"),
    sa.PrimaryKeyConstraint(*JOB),
    sa.Index("jobs_by_end", "namespace", "ended_at"),
)
jobs = _widened(_first_jobs, _since(3, sa.Text, "user_name"), _since(3, sa.Text, "private"))
task_runs = sa.Table(
    "task_runs",
    _schema,
    *_columns(sa.Text, "job_id node_id action status input output error worker"),
    *_columns(sa.Integer, "attempts position"),
    *_columns(sa.Double, "started_at ended_at"),
    *_columns(sa.Text, "namespace entry details definition state"),
    sa.PrimaryKeyConstraint(*JOB, "position"),
)
job_logs = sa.Table(
    "job_logs",
    _schema,
    *_columns(sa.Text, "job_id namespace entry kind"),  # events or exchanges
    *_columns(sa.Integer, "page"),
    *_columns(sa.Text, "items"),  # a JSON array
    sa.PrimaryKeyConstraint(*JOB, "kind", "page"),
)
spending = sa.Table(  # it holds none of a job's content, and outlasts the job
    "spending",
    _schema,
    *_columns(sa.Text, "namespace entry day user_name agent model"),
    *_columns(sa.BigInteger, "prompt_tokens completion_tokens cached_tokens"),
    *_columns(sa.Double, "usd"),
    *_columns(sa.Integer, "estimated unpriced"),
    sa.Index("spending_by_job", "namespace", "entry"),
    sa.Index("spending_by_day", "namespace", "day"),
)
_first_memories = sa.Table(
    "memories",
    _as_created,
    *_columns(sa.Text, "namespace user_name agent id text category topic job_id superseded_by"),
    *_columns(sa.Double, "said_at"),
    *_columns(sa.BigInteger, "revision"),  # of its scope, when the row last changed
    *_columns(sa.Text, "embedder"),
    *_columns(sa.LargeBinary, "vector"),  # a unit vector, as little-endian float32
    sa.PrimaryKeyConstraint(*SCOPE, "id"),
    sa.Index("memories_by_revision", *SCOPE, "revision"),
    sa.Index("memories_by_topic", *SCOPE, "topic"),
)
memories = _widened(
    _first_memories, _since(3, sa.Text, "source"), _since(4, sa.LargeBinary, "terms")
)
memory_scopes = sa.Table(
    "memory_scopes",
    _schema,
    *_columns(sa.Text, "namespace user_name agent epoch"),  # a deletion starts a new epoch
    *_columns(sa.BigInteger, "revision"),
    sa.PrimaryKeyConstraint(*SCOPE),
)


def _archive(db: sa.Connection) -> None:
    for table in (version, _first_jobs, task_runs):
        table.create(db)  # not `checkfirst`: a table of the same name would be somebody else's
    db.execute(version.insert().values(version=0))


def _logs_and_memories(db: sa.Connection) -> None:
    for table in (job_logs, _first_memories, memory_scopes):
        table.create(db)
    db.execute(sa.text("CREATE INDEX jobs_by_submission ON jobs (namespace, submitted_at)"))


def _users_and_spending(db: sa.Connection) -> None:
    for table, column in (("jobs", "user_name"), ("jobs", "private"), ("memories", "source")):
        db.execute(sa.text(f"ALTER TABLE {table} ADD COLUMN {column} TEXT"))
    spending.create(db)
    fill_users_and_spending(db, spending)
    db.execute(sa.text("CREATE INDEX jobs_by_user ON jobs (namespace, user_name)"))


def _terms_of_memories(db: sa.Connection) -> None:
    kind = memories.c.terms.type.compile(db.dialect)
    db.execute(sa.text(f"ALTER TABLE memories ADD COLUMN terms {kind}"))
    key: dict[str, Any] = {name: sa.bindparam(f"old_{name}") for name in (*SCOPE, "id")}
    rows = db.execute(sa.select(memories.c.text, *memories.primary_key)).all()
    names = [parameter.key for parameter in key.values()]
    if changes := [dict(zip(names, own, strict=True), terms=terms(words(t))) for t, *own in rows]:
        db.execute(memories.update().filter_by(**key), changes)


# The migration at index n leads from format n to n + 1.
MIGRATIONS: tuple[Callable[[sa.Connection], None], ...] = (
    _archive,
    _logs_and_memories,
    _users_and_spending,
    _terms_of_memories,
)
