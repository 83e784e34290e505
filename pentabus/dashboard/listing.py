"""Lists of jobs: those in Redis and the archive together, and those that wait for a person."""

import asyncio
from collections.abc import Sequence

from pentabus.agents.archive import Archive
from pentabus.client import AsyncClient
from pentabus.shared.errors import PentabusError
from pentabus.shared.records import SPEC, JobRecord, Snapshot
from pentabus.shared.result import Result
from pentabus.shared.values import Json, shorten

_LONGEST_TEXT = 500
_SPECS_AT_ONCE = 256
_INBOX_JOBS = 50


async def find_jobs(
    client: AsyncClient,
    archive: Archive,
    limit: int,
    search: str,
    status: str | None,
    before: float | None,
) -> Json:
    held = await client.jobs()
    matching = [
        job
        for job in reversed(held)
        if status in (None, job.status) and (before is None or _submitted(job) < before)
    ]
    found: list[Result] = []
    step = _SPECS_AT_ONCE if search else min(limit + 1, _SPECS_AT_ONCE)
    for start in range(0, len(matching), step):
        some = await add_goals(client, matching[start : start + step])
        found += (j for j in some if search.lower() in f"{j.id}\n{j.goal or ''}".lower())
        if len(found) > limit:
            break

    # Of a job that is in both, Redis has the later word: it may have been resumed.
    known, note = {job.id for job in held}, None
    stale = len(held) - len(matching)
    try:
        older = await asyncio.to_thread(archive.recent, limit + 1 + stale, search, status, before)
    except PentabusError as error:
        older, note = [], str(error)
    for job in older:
        if job.id not in known:
            known.add(job.id)
            found.append(job)
    found.sort(key=_submitted, reverse=True)
    return {"jobs": list(map(row, found[:limit])), "more": len(found) > limit, "note": note}


async def add_goals(client: AsyncClient, jobs: Sequence[Result]) -> Sequence[Result]:
    if jobs:
        specs = await client.redis.script("specs", [client.redis.keys.job(j.id) for j in jobs])
        for job, spec in zip(jobs, specs, strict=True):
            job.goal = SPEC.decode(spec).goal if spec else None
    return jobs


def row(job: Result) -> Json:
    texts = {"goal": job.goal, "error": job.error, "note": job.note}
    fields = job.model_dump(include={"id", "status", "submitted_at", "ended_at", "usage"})
    return fields | {name: text and shorten(text, _LONGEST_TEXT) for name, text in texts.items()}


async def unfinished(client: AsyncClient) -> list[JobRecord]:
    ids = await client.redis.call("SMEMBERS", client.redis.keys.live)
    records = await asyncio.gather(*(client.records.add(id.decode()) for id in ids))
    return [record for record in records if record and record.ended_at is None]


async def read_inbox(client: AsyncClient) -> Json:
    """The calls and questions of the jobs that have waited longest."""
    records = [record for record in await unfinished(client) if record.status == "waiting"]
    records.sort(key=lambda record: (record.paused_at, record.id))
    snapshots = await asyncio.gather(*(client.snapshots.add(r.id) for r in records[:_INBOX_JOBS]))
    requests = [request for each in snapshots if each for request in requests_of(each)]
    return {"requests": requests, "more": max(0, len(records) - _INBOX_JOBS)}


def requests_of(snapshot: Snapshot) -> list[Json]:
    goal = snapshot.spec.goal
    return [
        {
            "job": snapshot.record.id,
            "goal": goal and shorten(goal, _LONGEST_TEXT),
            "node": path,
            "action": node.action,
            "input": node.arguments,
            "needs": state.needs,
            "reason": state.wait.message or state.wait.approval,
            "since": state.waited[-1].since if state.waited else None,
            "expires_at": state.expires_at,
        }
        for path, node in snapshot.nodes.items()
        if (state := node.state).asks_person and state.wait
    ]


def _submitted(job: Result) -> float:
    return job.submitted_at or 0
