"""`Records`: front ends' access to stored jobs, model exchanges, conversations and locks."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pentabus.client.tails import Tails
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.errors import BusError, UnknownJobError
from pentabus.shared.events import EVENT, EVENTS, Event
from pentabus.shared.exchanges import all_shortened, made_whole
from pentabus.shared.handles import has_handles
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.batcher import Batcher
from pentabus.shared.records import (
    EXCHANGE,
    HOLD,
    LESSON,
    NODE_DEF,
    PRIVATE,
    SPEC,
    Exchange,
    Hold,
    JobRecord,
)
from pentabus.shared.redis import bus
from pentabus.shared.redis.connection import Connection
from pentabus.shared.redis.outputs import LARGEST_INLINE, Outputs
from pentabus.shared.result import Result, UnreadNodes
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot, published, summary
from pentabus.shared.values import Json, dump, load

_OWN_FIELDS = (b"job", b"spec", b"d:", b"s:", b"o:")  # of a job, without its nodes
_BATCH = 256
_FEED_PAGE = 20
_UNCLAIMED_SECONDS = 3600
# Atomic, since a message leaves these keys only in the commit that adds what follows from it.
_IN_FLIGHT = """
return redis.call('XLEN', KEYS[1]) + redis.call('XLEN', KEYS[2]) + redis.call('ZCARD', KEYS[3])"""
_ADD_EVENTS = """
for i = 1, #ARGV, 3 do
  redis.call('XADD', KEYS[1], ARGV[i], 'type', ARGV[i + 1], 'data', ARGV[i + 2])
end"""


class Records:
    def __init__(self, redis: Connection, settings: Settings) -> None:
        self._outputs = Outputs(redis, settings)
        self._redis, self._keys = redis, redis.keys
        self._records = Batcher(partial(bus.read_records, redis))
        self._snapshots = Batcher(partial(bus.read_jobs, redis))
        self.tails = Tails(redis)
        self._live: Batcher[str, int] = Batcher(
            lambda ids: redis.call("SMISMEMBER", redis.keys.live, *ids)
        )
        self._status: Event | None = None
        self._searched = "-"  # how far the feed has been searched for a status

    def close(self) -> None:
        self._records.close()
        self._snapshots.close()
        self._live.close()
        self.tails.close()

    async def record(self, id: str) -> JobRecord | None:
        return await self._records.add(id)

    async def is_live(self, id: str) -> bool:
        """Say whether a Coordinator still holds the job."""
        return bool(await self._live.add(id))

    async def snapshot(self, id: str) -> Snapshot | None:
        stored = await self._snapshots.add(id)
        try:
            return stored and await self._outputs.fill_snapshot(Snapshot.decode(*stored))
        except UnknownJobError:
            return None

    async def with_node(self, id: str, path: str) -> Snapshot | None:
        """Read a job with only one of its nodes."""
        snapshot = await bus.read_nodes(self._redis, id, [path])
        return snapshot and await self._outputs.fill_snapshot(snapshot)

    async def ending(self, id: str) -> Result | None:
        """The result of a job that has ended, if Redis holds it and all of its outputs inline."""
        if not (stored := await self._snapshots.add(id)):
            return None
        fields, variables = stored
        if any(has_handles(text.decode()) for name, text in fields.items() if name[:2] == b"o:"):
            return None
        own = {name: fields[name] for name in _OWN_FIELDS if name in fields}
        result = Snapshot.decode(own, variables).result()
        result.nodes = UnreadNodes.of(lambda: Snapshot.decode(fields, {}).result().nodes)
        return result if result.ended else None

    async def exchanges(self, id: str) -> list[Exchange]:
        texts = await bus.read_exchanges(self._redis, id)
        return made_whole(map(EXCHANGE.decode, texts))

    async def served_by(self, id: str) -> str | None:
        """Return the private queue of the process that serves a job, if one does."""
        stored = await self._redis.call("HGET", self._keys.job(id), "private")
        return PRIVATE.decode(stored).queue if stored else None

    async def lessons(self, queue: str) -> list[str]:
        """Return the unfinished jobs that distil conversations on a private queue."""
        live = (id.decode() for id in await self._redis.call("SMEMBERS", self._keys.live))
        return [id for id in live if id.startswith(LESSON) and await self.served_by(id) == queue]

    async def tool_of(self, id: str, path: str) -> ToolSpec | None:
        node, private = await self._redis.call("HMGET", self._keys.job(id), f"d:{path}", "private")
        own = {tool.name: tool for tool in PRIVATE.decode(private).tools} if private else {}
        action = (node and NODE_DEF.decode(node).node.action) or ""
        return own.get(action) or (await bus.read_catalog(self._redis) or {}).get(action)

    async def jobs(self, *, ended: bool = False) -> list[JobRecord]:
        """Return the jobs that a Coordinator holds, and with `ended` also those that ended last."""
        redis, keys = self._redis, self._keys
        names = set(await redis.call("SMEMBERS", keys.live))
        if ended:
            names.update(f[b"job"] for _, f in await redis.call("XRANGE", keys.endings, "-", "+"))
        ids = [name.decode() for name in names]
        records: list[JobRecord] = []
        for start in range(0, len(ids), _BATCH):
            records += filter(None, await bus.read_records(redis, ids[start : start + _BATCH]))
        return records

    async def with_goals(self, records: Sequence[JobRecord]) -> list[Result]:
        jobs = list(map(summary, records))
        specs = await self._redis.script("fields", [self._keys.job(j.id) for j in jobs], ["spec"])
        for job, spec in zip(jobs, specs, strict=True):
            if submitted := spec and SPEC.decode(spec):
                job.goal, job.user = submitted.goal, submitted.user
        return jobs

    async def conversation(self, user: str | None, name: str, last: int = 0) -> list[Json]:
        """Return a conversation's last turns, or all of them."""
        texts = await self._redis.call("LRANGE", self._keys.conversation(name, user), -last, -1)
        return [load(text) for text in texts]

    async def holds(self) -> list[Hold]:
        return [HOLD.decode(text) for text in await self._redis.call("HVALS", self._keys.locks)]

    async def running(self) -> Counter[str]:
        """Count the running attempts by worker."""
        leases = await self._redis.call("ZRANGE", self._keys.leases, 0, -1)
        return Counter(lease.decode().partition(" ")[2] for lease in leases)

    async def in_flight(self) -> int:
        """Count the unread inbox entries and reports, and the attempts that hold a lease."""
        keys = self._keys
        count = await self._redis.call("EVAL", _IN_FLIGHT, 3, keys.inbox, keys.reports, keys.leases)
        return int(count)

    async def fleet_status(self) -> Event | None:
        """Find the latest `fleet.status` event. Only the Coordinator knows its queues' lengths."""
        end, newest, words = "+", None, (self._searched, "COUNT", _FEED_PAGE)
        while entries := await self._redis.call("XREVRANGE", self._keys.feed, end, *words):
            newest, end = newest or entries[0][0], f"({entries[-1][0].decode()}"
            texts = (f[b"events"] for _, f in entries if b'"fleet.status"' in f[b"events"])
            found = (e for text in texts for e in EVENTS.decode(text) if e.type == "fleet.status")
            if latest := next(found, None):
                self._status = latest
                break
        if newest:
            self._searched = f"({newest.decode()}"
        return self._status

    async def rewrite_log(self) -> None:
        """Redis's append-only file holds all that was ever written, until it is rewritten."""
        with suppress(BusError):  # fakeredis has no such file
            await self._redis.call("BGREWRITEAOF")
            states = "aof_rewrite_in_progress", "aof_rewrite_scheduled"
            while any(map((await self._redis.call("INFO")).get, states)):
                await asyncio.sleep(0.05)

    async def now(self) -> float:
        seconds, micros = await self._redis.call("TIME")
        return float(seconds + micros / 1e6)

    async def add_conversation(self, job: JobSpec, turns: list[Json], days: float) -> None:
        key = self._keys.conversation(job.conversation or "", job.user)
        for command in bus.spread("RPUSH", key, [dump(turn) for turn in turns]):
            await self._redis.call(*command)
        await self._redis.call("EXPIRE", key, 1 + int(days * 86_400))

    async def add_job(self, job: Snapshot, exchanges: list[Exchange], events: list[Event]) -> None:
        """Store an ended job that no Coordinator has seen. It expires unless it is resumed."""
        keys, id = self._keys, job.record.id
        variables = [word for pair in job.variables.items() for word in pair]
        await self._redis.call("HSET", keys.job(id), "o:inputs", job.inputs)
        await self._redis.call("EXPIRE", keys.job(id), _UNCLAIMED_SECONDS)
        job = replace(job, nodes=dict(job.nodes))
        for path, node in job.nodes.items():
            if node.kind == "work" and node.output and len(node.output) > LARGEST_INLINE:
                handle = await self._outputs.put(id, job.record.entry, node.output)
                job.nodes[path] = replace(node, output=handle)
        *fields, _, record = job.encode()
        stored = [*map(EXCHANGE.encode, all_shortened(exchanges))]
        entries = [(e.id or "*", e.type, EVENT.encode(replace(e, id=None))) for e in events]
        for start in range(0, len(entries), _BATCH):
            words = (word for entry in entries[start : start + _BATCH] for word in entry)
            await self._redis.call("EVAL", _ADD_EVENTS, 1, keys.events(id), *words)
        for command in (
            *bus.spread("HSET", keys.job(id), fields),
            *bus.spread("HSET", keys.job_variables(id), variables),
            *bus.spread("RPUSH", keys.exchanges(id), stored),
            *(("EXPIRE", key, str(_UNCLAIMED_SECONDS)) for key in keys.of_job(id)),
            ("HSET", keys.job(id), "job", record),  # last, since it makes the job visible
        ):
            await self._redis.call(*command)

    async def restore(self, job: Snapshot, exchanges: list[Exchange], events: list[Event]) -> None:
        """Put an archived job back. Clients take turns, or one could undo another's resume."""
        redis, id = self._redis, job.record.id
        job.record.strays = job.record.deferred = None  # they had ended before it left Redis
        while not await redis.call("SET", self._keys.restoring(id), 1, "NX", "EX", 60):
            await asyncio.sleep(0.05)
        try:
            if await self.record(id) is None:
                await redis.call("DEL", *self._keys.of_job(id))
                await self.add_job(job, exchanges, events)
        finally:
            await redis.call("DEL", self._keys.restoring(id))

    async def published(self, id: str) -> dict[str, Json]:
        return published(await bus.read_variables(self._redis, id))
