"""A worker's Redis client. Its calls are idempotent, and are retried through an outage."""

import asyncio
import math
import time
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from typing import TypeAlias

from pentabus.agents.runtime.conversation_cache import ConversationCache
from pentabus.agents.runtime.job_cache import JobCache
from pentabus.agents.runtime.reports import Item, Reports, items_of
from pentabus.agents.runtime.value_cache import Key, ValueCache
from pentabus.shared.catalog import ISOLATED, Catalog, ToolSpec
from pentabus.shared.errors import BusError, UnknownJobError
from pentabus.shared.messages import (
    ASSIGNMENT,
    MESSAGE,
    TOOLS,
    WORKER,
    Assignment,
    Message,
    Started,
    WorkerInfo,
)
from pentabus.shared.plumbing.batcher import Batcher
from pentabus.shared.plumbing.clients import Clients
from pentabus.shared.records import JobRecord
from pentabus.shared.redis import bus
from pentabus.shared.redis.bus import GROUP
from pentabus.shared.redis.connection import Connection, Word, log
from pentabus.shared.redis.outputs import Outputs
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json, JsonText, load

_NodeKey: TypeAlias = tuple[str, str]  # a job's id and a node's path


class BusClient:
    def __init__(self, settings: Settings, info: WorkerInfo, tools: Sequence[ToolSpec]) -> None:
        self.redis = Connection(settings.redis)
        self.stored = Outputs(self.redis, settings)
        self.values = ValueCache(self._fetch_value)
        self.jobs = JobCache(self.redis, self.stored, self.snapshot)
        self.conversations = ConversationCache(self.redis)
        self.clients = Clients()
        self.info = info
        self.per_user = settings.budget.per_user
        self._tools = tools
        self._lease_ms = round(self.redis.lease * 1000)
        self._read_to: dict[str, bytes] = {}  # by queue; the next report trims up to this id
        self._rejoined_at = -math.inf
        self._starts = Batcher(self._send_starts)
        self._freeing = Batcher(partial(self._send_starts, even_when_full=True))
        self.reports = Reports(self.redis, info.name, copied=True)
        self._reports = Batcher(self._send_reports)
        self._outputs = Batcher(self._fetch_outputs)
        self._snapshots: Batcher[str, Snapshot | None] = Batcher(self._fetch_snapshots)

    async def announce(self) -> None:
        """Publish the worker's slots and tools, and create its queues' consumer groups."""
        by_queue: dict[str, list[ToolSpec]] = {}
        self.info.tools = sha256(TOOLS.encode(list(self._tools))).hexdigest()[:16]
        # One that drains has no slots, and must not put its tools in place of its successor's.
        if "executor" in self.info.roles and not self.info.private and self.info.slots:
            by_queue["executor"] = []
            for tool in self._tools:
                # The Executor's list is always rewritten, so a removed isolated tool disappears.
                listed = "executor" if tool.queue == ISOLATED else tool.queue
                by_queue.setdefault(listed, []).append(tool)
        pairs = [word for queue, tools in by_queue.items() for word in (queue, TOOLS.encode(tools))]
        await self.redis.retry(self._update_roster, WORKER.encode(self.info), pairs)

    async def rejoin(self) -> None:
        """Announce the worker again. Each reader and the heartbeat may call this, so warn once."""
        if time.monotonic() > self._rejoined_at + self.redis.lease:
            text = "Redis has forgotten %s or its queues (a long pause, or lost data); rejoining"
            log.warning(text, self.info.name)
        self._rejoined_at = time.monotonic()
        await self.announce()

    async def leave(self, queues: Sequence[str]) -> None:
        """Take the worker off the roster, and delete the keys that only it used."""
        keys = self.redis.keys
        await self._update_roster(b"", [])
        own = [keys.queue(queue) for queue in queues if self.info.private]
        await self.redis.call("DEL", keys.signals(self.info.name), *own)

    async def close(self) -> None:
        for batcher in (self._starts, self._freeing, self._reports, self._outputs, self._snapshots):
            batcher.close()
        self.values.close()
        self.jobs.close()
        self.conversations.close()
        await self.clients.close()
        await self.redis.close()

    async def read(self, queue: str, count: int, block: float) -> list[Assignment]:
        entries = await self.redis.retry(self._read, self.redis.keys.queue(queue), count, block)
        assignments = []
        for entry, fields in entries:
            try:
                assignments.append(ASSIGNMENT.decode(fields[b"node"]))
            except (KeyError, ValueError):
                log.warning("entry %s of queue %s is no assignment; skipped", entry.decode(), queue)
        return assignments

    def start(
        self, started: Started, then: Sequence[Message] = (), *, frees_memory: bool = False
    ) -> asyncio.Future[int]:
        """Record a start, and `then` with it. The future says whether the token was still valid."""
        text = b",".join(map(MESSAGE.encode, (started, *then)))
        starts = self._freeing if frees_memory else self._starts
        return starts.add((started.token, text), len(text))

    def send(self, message: Message) -> asyncio.Future[bool]:
        return self.send_row(items_of(message))

    def send_row(self, items: list[Item]) -> asyncio.Future[bool]:
        return self._reports.add(items, sum(len(text) for _, _, text in items))

    async def variables(self, job: str) -> dict[str, Json]:
        """The value of `vars`: the job's variables, and the fleet's under `fleet`."""
        own, fleet = [
            await self.redis.retry(bus.read_variables, self.redis, j) for j in (job, None)
        ]
        scope = {name: load(value) for name, value in own.items()}
        return scope | {"fleet": {name: load(value) for name, value in fleet.items()}}

    async def snapshot(self, job: str) -> Snapshot:
        snapshot = await self._snapshots.add(job)
        if snapshot is None:
            raise UnknownJobError(f'Redis no longer holds the job "{job}"')
        return await self.redis.retry(self.stored.fill_snapshot, snapshot)

    async def record(self, job: str) -> JobRecord | None:
        return (await self.redis.retry(bus.read_records, self.redis, [job]))[0]

    async def secrets(self, job: str) -> dict[str, str] | None:
        """Return None once the job has ended."""
        text = await self.redis.retry(self.redis.call, "GET", self.redis.keys.secrets(job))
        return dict(load(text)) if text else None

    async def catalog(self) -> Catalog:
        return await self.redis.retry(bus.read_catalog, self.redis) or {}

    async def _update_roster(self, info: bytes, tools: list[Word]) -> None:
        keys = self.redis.keys
        queues = map(keys.queue, self.info.slots)
        await self.redis.script(
            "announce",
            [keys.workers, keys.worker_leases, keys.reports, keys.tools, *queues],
            [self.info.name, info, self._lease_ms, *tools],
        )

    async def _read(
        self, key: str, count: int, block: float
    ) -> list[tuple[bytes, dict[bytes, bytes]]]:
        # NOACK and one consumer name: leases track who holds what, not the group's pending list.
        words = ("GROUP", GROUP, "any", "COUNT", count, "BLOCK", round(block * 1000), "NOACK")
        try:
            streams = await self.redis.call("XREADGROUP", *words, "STREAMS", key, ">", block=block)
        except BusError as error:
            if "NOGROUP" not in str(error) and "UNBLOCKED the stream" not in str(error):
                raise
            if self.info.slots:
                await self.rejoin()
            return []
        entries: list[tuple[bytes, dict[bytes, bytes]]] = streams[0][1] if streams else []
        if entries:
            milliseconds, number = entries[-1][0].split(b"-")
            self._read_to[key] = b"%s-%d" % (milliseconds, int(number) + 1)
        return entries

    async def _send_starts(
        self, starts: list[tuple[str, bytes]], even_when_full: bool = False
    ) -> list[int]:
        redis = self.redis
        arguments = [self.info.name, self._lease_ms, *(word for start in starts for word in start)]
        keys = [redis.keys.leases, redis.keys.reports, *[redis.keys.workers] * even_when_full]
        accepted: list[int] = await redis.retry(redis.copied_script, "start", keys, arguments)
        return accepted

    async def _send_reports(self, rows: list[list[Item]]) -> list[bool]:
        read_to, self._read_to = self._read_to, {}
        return await self.reports.send(rows, read_to)

    async def _fetch_snapshots(self, jobs: list[str]) -> list[Snapshot | None]:
        distinct = list(dict.fromkeys(jobs))  # the agents of one team all ask at once
        read = await self.redis.retry(bus.read_snapshots, self.redis, distinct)
        found = dict(zip(distinct, read, strict=True))
        return [found[job] for job in jobs]

    async def _fetch_value(self, key: Key) -> JsonText:
        job, entry, _, _, path = key
        text = (await self._outputs.add((job, path))).decode()
        return await self.redis.retry(self.stored.fill, job, entry, text)

    async def _fetch_outputs(self, nodes: list[_NodeKey]) -> list[bytes]:
        redis = self.redis
        by_job: dict[str, list[str]] = {}
        for job, path in dict.fromkeys(nodes):
            by_job.setdefault(job, []).append(path)
        found: dict[_NodeKey, bytes] = {}
        for job, paths in by_job.items():
            names = (f"o:{path}" for path in paths)
            outputs = await redis.retry(redis.call, "HMGET", redis.keys.job(job), *names)
            # An output is missing only if Redis lost the job, and then the attempt cannot start.
            found |= {(job, p): output or b"null" for p, output in zip(paths, outputs, strict=True)}
        return [found[node] for node in nodes]
