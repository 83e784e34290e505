"""Work out the user and the spending of the jobs that were archived before format 3."""

from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from pentabus.agents.memory.archive.escaping import plain
from pentabus.agents.memory.archive.spending import spending_rows
from pentabus.shared.records import JOB_RECORD, NODE_DEF, NODE_STATE, SPEC
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.users import LOCAL_USER
from pentabus.shared.values import dump, load

_OF_JOB = "WHERE job_id = :job_id AND namespace = :namespace AND entry = :entry"
_TO_READ = """SELECT job_id, namespace, entry FROM jobs
    WHERE spec LIKE '%"user"%' OR record LIKE '%"usage"%'"""


def fill_users_and_spending(db: sa.Connection, spending: sa.Table) -> None:
    set_user = "UPDATE jobs SET user_name = :name"
    db.execute(sa.text(set_user), {"name": LOCAL_USER})  # as was that of a job that named none
    for key in map(dict, db.execute(sa.text(_TO_READ)).mappings().all()):
        job = _read_outline(db, key)
        job.spec.user = job.spec.user or LOCAL_USER
        db.execute(sa.text(f"{set_user} {_OF_JOB}"), key | {"name": plain(job.spec.user)})
        logs = _read_log(db, key, "events"), _read_log(db, key, "exchanges")
        if rows := list(spending_rows(key["namespace"], job, *logs)):
            db.execute(spending.insert(), rows)


def _read_outline(db: sa.Connection, key: Mapping[str, Any]) -> Snapshot:
    """Read a job without its inputs and outputs."""
    columns = "SELECT definition, state"
    job = db.execute(sa.text(f"{columns}, record, spec FROM jobs {_OF_JOB}"), key).one()
    rows = db.execute(sa.text(f"{columns} FROM task_runs {_OF_JOB}"), key).all()
    stored = (row[:2] for row in (job, *rows) if row.definition)
    found = (StoredNode(NODE_DEF.decode(own), NODE_STATE.decode(state)) for own, state in stored)
    nodes = {node.definition.path: node for node in found}
    record, spec = JOB_RECORD.decode(job.record), SPEC.decode(job.spec)
    return Snapshot(record, spec, "{}", None, nodes.pop("", None), nodes, {})


def _read_log(db: sa.Connection, key: Mapping[str, Any], kind: str) -> Iterator[bytes]:
    query = sa.text(f"SELECT items FROM job_logs {_OF_JOB} AND kind = :kind ORDER BY page")
    for page in db.scalars(query, {**key, "kind": kind}).all():
        yield from (dump(item).encode() for item in load(page))
