"""Lists of jobs: those in Redis and the archive together, and those that wait for a person.

Pages ask for these every few seconds, so only the rows that are sent become Results.
"""

import asyncio
import time
from collections.abc import Sequence

from pydantic import Field

from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.agents.memory.archive.search import matches
from pentabus.client import AsyncClient
from pentabus.client.idle import IdleJobs
from pentabus.client.locks import blocked, note_for
from pentabus.shared.errors import PentabusError
from pentabus.shared.plumbing.validation import Strict
from pentabus.shared.result import JobStatus, Result
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.values import Json, shorten, shown

_LONGEST_TEXT = 500
_BATCH = 256
_INBOX_JOBS = 50


class Search(Strict):
    search: str = Field(default="", max_length=500)
    status: JobStatus | None = None
    user: str | None = None
    before: float | None = None
    offset: int = Field(default=0, ge=0, le=100_000)
    limit: int = Field(default=50, ge=1, le=1000)


async def find_jobs(client: AsyncClient, archive: Archive, idle: IdleJobs, query: Search) -> Json:
    """A running job that only waits has `waits`, and is found among the waiting ones."""
    search, status, before, user = query.search.strip(), query.status, query.before, query.user
    end, held = query.offset + query.limit, await client.records.jobs(ended=True)
    wanted = {status, "running"} if status == "waiting" else {status}
    matching = [
        job
        for job in sorted(held, key=lambda job: (job.submitted_at, job.entry), reverse=True)
        if (not status or job.status in wanted) and (before is None or job.submitted_at < before)
    ]
    found: list[Result] = []
    waits: dict[str, list[Json]] = {}
    step = _BATCH if search or user else min(end + 1, _BATCH)
    for start in range(0, len(matching), step):
        some = await client.records.with_goals(matching[start : start + step])
        some = [j for j in some if user in (None, j.user) and matches(search, j.id, j.goal, j.user)]
        waits |= await idle.among([job.id for job in some if job.status == "running"])
        found += (j for j in some if status in (None, "waiting" if j.id in waits else j.status))
        if len(found) > end:
            break

    # If a job is in both, Redis is newer: the job may have been resumed since it was archived.
    known, note = {(job.id, job.submitted_at) for job in held}, None
    most = end + 1 + sum(job.resumed_at is not None for job in held)
    try:
        older = await asyncio.to_thread(archive.recent, most, search, status, before, user)
    except PentabusError as error:
        older, note = [], str(error)
    found += (job for job in older if (job.id, job.submitted_at) not in known)
    found.sort(key=lambda job: job.submitted_at or 0, reverse=True)
    page = found[query.offset : end]
    locked = blocked(await client.records.holds()) if any(not j.ended for j in page) else {}
    for job in (job for job in page if not job.ended and job.id in locked):
        job.note = note_for(job.id, locked[job.id]) or job.note
    jobs = [
        row(job, () if job.ended else waits.get(job.id, ()))
        | {"archived": (job.id, job.submitted_at) not in known}
        for job in page
    ]
    return {"jobs": jobs, "more": len(found) > end, "note": note, "now": time.time()}


def row(job: Result, waits: Sequence[Json] = ()) -> Json:
    is_early = any(wait["node"] is None and wait["until"] for wait in waits)  # its note is stale
    texts = {"goal": job.goal, "error": job.error, "note": None if is_early else job.note}
    fields = job.model_dump(
        include={"id", "status", "submitted_at", "ended_at", "usage", "failures"}
    )
    fields |= {"user": job.user, "waits": waits}
    return fields | {name: text and shorten(text, _LONGEST_TEXT) for name, text in texts.items()}


async def read_inbox(client: AsyncClient) -> Json:
    """Return the pending approvals and questions of the jobs that have waited longest."""
    records = [record for record in await client.records.jobs() if record.status == "waiting"]
    records.sort(key=lambda record: (record.paused_at, record.id))
    oldest = records[:_INBOX_JOBS]
    snapshots = await asyncio.gather(*(client.records.snapshot(r.id) for r in oldest))
    requests = [request for each in snapshots if each for request in requests_of(each)]
    more = len(requests) > _BATCH or len(records) > _INBOX_JOBS
    return {"requests": requests[:_BATCH], "more": more}


def _is_one_call(node: StoredNode) -> bool:
    has_action = node.definition.node.action is not None
    return node.kind in ("work", "check") and has_action and not node.state.group


def requests_of(snapshot: Snapshot) -> list[Json]:
    goal = snapshot.spec.goal
    return [
        {
            "job": snapshot.record.id,
            "run": snapshot.record.submitted_at,
            "user": snapshot.spec.user,
            "goal": goal and shorten(goal, _LONGEST_TEXT),
            "node": path,
            "action": node.action,
            "input": shown(node.arguments),
            "needs": state.needs,
            "editable": state.needs == "approval" and _is_one_call(node),
            "reason": state.wait.message or state.wait.approval,
            "since": state.waited[-1].since if state.waited else None,
            "expires_at": state.expires_at,
        }
        for path, node in snapshot.nodes.items()
        if (state := node.state).asks_person and state.wait
    ]
