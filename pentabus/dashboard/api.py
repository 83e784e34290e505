"""The JSON API. docs/dashboard.md lists its routes."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import date
from typing import TypeAlias

from pydantic import Field
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.agents.memory.archive.spending import By
from pentabus.client import AsyncClient
from pentabus.client.async_job import AsyncJob
from pentabus.client.idle import IdleJobs
from pentabus.client.job_commands import command_models
from pentabus.client.job_reader import JobReader
from pentabus.client.locks import explain_locks
from pentabus.client.tails import position
from pentabus.dashboard import listing
from pentabus.dashboard.fleet import read_fleet
from pentabus.dashboard.outline import UnknownNodeError, detail, outline
from pentabus.dashboard.stream import as_sse, frame
from pentabus.dashboard.transcript import transcript
from pentabus.fleet import check_for_fleet
from pentabus.shared.documents import parse_document
from pentabus.shared.errors import BusError, InputError, PentabusError, UnknownJobError
from pentabus.shared.events import Event
from pentabus.shared.jobs import parse_job
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.records import ROOT
from pentabus.shared.values import Json, dump

Endpoint: TypeAlias = Callable[[Request], Awaitable[Json]]

_SSE = "text/event-stream"
_STATUS_SECONDS = 4  # less than the page waits, so that it learns which server is silent


class _Cursor(Strict):
    after: str | None = Field(default=None, pattern=r"^[0-9]{1,19}(-[0-9]{1,19})?$")


class _Run(Strict):
    run: float | None = None  # the time of submission, for an id that was used more than once


class _Part(_Run):
    agent: str = ROOT
    limit: int = Field(default=500, ge=1)


class _Spend(Strict):
    by: By = "user"
    since: date | None = None


_COMMANDS = command_models(_Run, by=(str, Field("dashboard", min_length=1, max_length=200)))


class Api:
    def __init__(self, client: AsyncClient) -> None:
        self.stopping = asyncio.Event()  # ends the streams of events
        self._client = client
        self._archive = Archive(client.settings)
        self._idle = IdleJobs(client.redis)
        routes: dict[str, Endpoint] = {
            "GET /status": self._status,
            "GET /fleet": lambda _: read_fleet(client, self._idle),
            "GET /spend": self._spend,
            "GET /inbox": lambda _: listing.read_inbox(client),
            "GET /events": self._fleet_events,
            "GET /receipts/{entry}": self._receipt,
            "GET /jobs": self._jobs,
            "POST /jobs": self._submit,
            "GET /jobs/{id}": lambda request: self._job(request).status(),
            "GET /jobs/{id}/graph": self._graph,
            "GET /jobs/{id}/nodes/{path}": self._node,
            "GET /jobs/{id}/transcript": self._transcript,
            "GET /jobs/{id}/events": self._job_events,
            "POST /jobs/{id}/{command}": self._command,
        }
        self.app = Starlette(
            routes=[_route(name, endpoint) for name, endpoint in routes.items()],
            exception_handlers=dict.fromkeys(
                (PentabusError, HTTPException, ClientDisconnect), _error_response
            ),
        )

    def close(self) -> None:
        self._archive.close()

    async def _status(self, request: Request) -> Json:
        client = self._client
        try:
            async with asyncio.timeout(_STATUS_SECONDS):
                leader, records = await client.leader(), await client.records.jobs()
        except TimeoutError:
            raise BusError(f"Redis at {client.redis.address} does not answer") from None
        counts = Counter(record.status for record in records)
        return {
            "namespace": client.settings.redis.namespace,
            "coordinator": leader,
            "running": counts["running"],
            "waiting": counts["waiting"],
            "requests": sum(r.asking or 1 for r in records if r.status == "waiting"),
            "agents": list(dict.fromkeys(["default", *client.settings.agents])),
        }

    async def _jobs(self, request: Request) -> Json:
        query = validate(listing.Search, _query(request))
        return await listing.find_jobs(self._client, self._archive, self._idle, query)

    async def _spend(self, request: Request) -> Json:
        query = validate(_Spend, dict(request.query_params))
        found = await asyncio.to_thread(self._archive.spending, query.by, query.since)
        return [spent.as_json(query.by) for spent in found]

    async def _submit(self, request: Request) -> Response:
        client, limits = self._client, self._client.settings.limits
        job = parse_job(await self._body(request), limits)
        await check_for_fleet(client, job)
        held = await client.records.record(job.id) if job.id else None
        if not job.id and (id := request.query_params.get("id")):  # a repeat then runs once
            job.id = validate(JobSpec, {"id": id}).id
        more = {"existing": True} if held and not held.refused else {}
        return _json({"id": (await client.submit(job)).id, **more}, 202)

    async def _graph(self, request: Request) -> Json:
        job, reader = self._job(request), self._reader(request)
        latest = None if await reader.is_in_redis() else await job.status()
        if latest and not (latest.submitted_at or reader.run):  # it is in the inbox still
            return listing.row(latest) | {"nodes": [], "critical_path": [], "requests": []}
        snapshot = await reader.snapshot()
        await explain_locks(self._client.records, snapshot)
        archived = bool(latest) and not await reader.is_in_redis()  # it may just have come
        replaced = bool(latest and latest.submitted_at != snapshot.record.submitted_at)
        return outline(snapshot) | {"archived": archived, "replaced": replaced}

    async def _node(self, request: Request) -> Json:
        reader, path = self._reader(request), request.path_params["path"]
        limits = self._client.settings.limits
        return detail(await reader.snapshot(), path, await reader.exchanges(), limits)

    async def _transcript(self, request: Request) -> Json:
        job, records = await self._reader(request).snapshot(), self._client.records
        name = job.spec.conversation
        before = await records.conversation(job.spec.user, name) if name else []
        part = validate(_Part, _query(request))
        return transcript(job, part.agent, before, part.limit, self._client.settings.limits)

    async def _job_events(self, request: Request) -> Response:
        job, reader = self._job(request), self._reader(request)
        given = request.headers.get("last-event-id") or request.query_params.get("after")
        after = validate(_Cursor, {"after": given or None}).after
        # `status` refuses an unknown job before the stream opens.
        over = not await reader.is_in_redis() and (reader.run or (await job.status()).ended)
        if not over or await reader.is_in_redis():
            return self._stream(job.of_run(reader.run).events(after))
        events = await reader.archived_events()
        text = b"".join(frame(e) for e in events if position(e.id or "0") > position(after or "0"))
        return Response(text, 200 if text else 204, media_type=_SSE)

    async def _fleet_events(self, request: Request) -> Response:
        return self._stream(self._client.watch())

    async def _command(self, request: Request) -> Json:
        job, body = self._job(request), await self._body(request) or {}
        if not await job.record():
            await job.status()  # refuses an unknown job
        if (command := request.path_params["command"]) not in _COMMANDS:
            raise HTTPException(404, f"the commands are {', '.join(_COMMANDS)}")
        given = validate(_COMMANDS[command], body).model_dump(exclude_none=True)
        job = job.of_run(given.pop("run", None))
        match command:
            case "cancel":
                await job.cancel(**given)
            case "resume":
                await job.resume(**given)
            case "approve":
                await job.approve(**given)
            case "reject":
                await job.reject(**given)
            case "answer":
                await job.answer(**given)
            case "signal":
                await job.signal(given["name"], body.get("value"), id=given.get("key"))
            case "steer":
                await job.steer(**given)
        more = {"receipt": job.unconfirmed} if job.unconfirmed else {}
        return {"id": job.id, "queued": bool(more), **more}

    async def _receipt(self, request: Request) -> Json:
        entry = validate(_Cursor, {"after": request.path_params["entry"]}).after
        queued, error = await self._client.receipt(entry or "")
        return {"queued": queued, "refusal": error}

    def _reader(self, request: Request) -> JobReader:
        run = validate(_Run, {"run": request.query_params.get("run") or None}).run
        return JobReader(self._client.settings, self._client.records, self._job(request).id, run)

    def _job(self, request: Request) -> AsyncJob:
        return self._client.job(request.path_params["id"])

    def _stream(self, events: AsyncIterator[Event]) -> Response:
        return StreamingResponse(as_sse(events, self.stopping), media_type=_SSE)

    async def _body(self, request: Request) -> Json:
        limits, data = self._client.settings.limits, bytearray()
        async for chunk in request.stream():
            data += chunk
            if len(data) > limits.job_bytes:
                raise HTTPException(413, limits.exceeded("the body is too large", "job_bytes"))
        return parse_document(bytes(data), limits)


def _route(name: str, endpoint: Endpoint) -> Route:
    async def respond(request: Request) -> Response:
        answer = await endpoint(request)
        return answer if isinstance(answer, Response) else _json(answer)

    method, path = name.split()
    return Route(path, respond, methods=[method])


def _query(request: Request) -> dict[str, str]:
    return {name: value for name, value in request.query_params.items() if value}


def _json(value: Json, status: int = 200) -> Response:
    return Response(dump(value), status, media_type="application/json")


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    if isinstance(error, UnknownJobError | UnknownNodeError):
        return _json({"error": str(error)}, 404)
    return _json({"error": str(error)}, 400 if isinstance(error, InputError) else 503)
