"""Redis helpers for every process: typed reads of workers, tools, jobs, variables and schedules."""

import os
import secrets
import socket
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

from pentabus.shared.catalog import ToolSpec
from pentabus.shared.messages import TOOLS, WORKER, WorkerInfo
from pentabus.shared.records import JOB_RECORD, NODE_DEF, SCHEDULE, JobRecord, Schedule
from pentabus.shared.redis.connection import Connection
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import JsonText

GROUP = "workers"
_MOST_WORDS = 2000  # Lua's unpack overflows on longer lists
_MOST_FIELDS = 4000  # of a hash that is read in one call
_MOST_BYTES = 8 * 1024 * 1024
_PAGE_FIELDS = 1000
_PAGE_EXCHANGES = 50
RedisCommand: TypeAlias = Sequence[bytes | str]
Hash: TypeAlias = dict[bytes, bytes]


def spread(command: str, key: str, words: Sequence[bytes | str]) -> Iterator[RedisCommand]:
    """Split a command with many arguments into several."""
    for start in range(0, len(words), _MOST_WORDS):
        yield command, key, *words[start : start + _MOST_WORDS]


def process_name(kind: str) -> str:
    """Name a process so that a person can find it, and no later one has the same name."""
    return _name_start(kind, os.getpid()) + secrets.token_hex(2)


def _name_start(kind: str, pid: int) -> str:
    host = socket.gethostname().split(".")[0][:12]
    return f"{kind}-{host}-{pid}-".replace(" ", "")


async def bury(redis: Connection, role: str, pid: int) -> None:
    """Say that a worker of this host has died, so that its work need not wait for a lease."""
    keys = [redis.keys.leases, redis.keys.worker_leases]
    await redis.script("bury", keys, [_name_start(role, pid)])


async def read_workers(redis: Connection) -> list[WorkerInfo]:
    listed = await redis.script("roster", [redis.keys.workers, redis.keys.worker_leases])
    return [WORKER.decode(worker) for worker in listed]


async def read_catalog(redis: Connection) -> dict[str, ToolSpec] | None:
    """Return the published tools, or None if no Executor has published any yet."""
    queues = await redis.call("HGETALL", redis.keys.tools)
    if not queues:
        return None
    served: Collection[str] = ()
    if len(queues) > 1:
        served = {queue for worker in await read_workers(redis) for queue in worker.slots}
    # A tool that has moved is still listed under its old queue; the one that is served wins.
    order = sorted(queues, key=lambda queue: queue.decode() in served)
    return {tool.name: tool for queue in order for tool in TOOLS.decode(queues[queue])}


async def read_snapshots(redis: Connection, jobs: Sequence[str]) -> list[Snapshot | None]:
    return [stored and Snapshot.decode(*stored) for stored in await read_jobs(redis, jobs)]


async def read_jobs(redis: Connection, jobs: Sequence[str]) -> list[tuple[Hash, Hash] | None]:
    """Return each job's fields and variables, as they are stored."""
    keys = [key for job in jobs for key in (redis.keys.job(job), redis.keys.job_variables(job))]
    read = await redis.script("hashes", keys, [_MOST_FIELDS, _MOST_BYTES])
    hashes = [
        dict(zip(words[::2], words[1::2], strict=True)) if words != 0 else await _scan(redis, key)
        for key, words in zip(keys, read, strict=True)
    ]
    return [
        (fields, variables) if b"job" in fields else None
        for fields, variables in zip(hashes[::2], hashes[1::2], strict=True)
    ]


async def read_nodes(redis: Connection, job: str, paths: Collection[str]) -> Snapshot | None:
    """Read a job with only these of its nodes, and without its inputs and variables."""
    names = [b"job", b"spec", b"private"]
    names += (f"{kind}:{path}".encode() for path in paths for kind in "sdiox")  # state first
    fields = await read_fields(redis, job, names)
    return Snapshot.decode(fields, {}) if b"job" in fields else None


async def read_fields(redis: Connection, job: str, names: list[bytes]) -> dict[bytes, bytes]:
    fields: dict[bytes, bytes] = {}
    for start in range(0, len(names), _PAGE_FIELDS):
        page = names[start : start + _PAGE_FIELDS]
        texts = await redis.call("HMGET", redis.keys.job(job), *page)
        fields |= {name: text for name, text in zip(page, texts, strict=True) if text}
    return fields


async def _scan(redis: Connection, key: str) -> dict[bytes, bytes]:
    """Read a large hash in pages."""
    record = await redis.call("HGET", key, "job")  # first: once it has ended, so have the nodes
    fields: dict[bytes, bytes] = {}
    cursor = 0
    while True:
        cursor, page = await redis.call("HSCAN", key, cursor, "COUNT", _PAGE_FIELDS)
        fields |= page
        if not cursor:
            break
    if record is None or b"spec" not in fields:  # it holds variables
        return fields
    latest = await redis.call("HGET", key, "job")
    if latest is None:  # it has expired
        return {}
    if latest != record or JOB_RECORD.decode(record).ended_at is None:
        await _complete(redis, key, fields)
    return fields | {b"job": record}


async def _complete(redis: Connection, key: str, fields: dict[bytes, bytes]) -> None:
    """A scan can miss what is written during it. Fetch such outputs, and leave out such nodes."""
    nodes = [NODE_DEF.decode(text) for name, text in fields.items() if name[:2] == b"d:"]
    if len(nodes) <= max(node.order for node in nodes):  # there is a gap
        for node in sorted(nodes, key=lambda node: node.order):
            needed = (f"d:{path}".encode() for path in (node.parent, *(node.after or ())))
            if not all(name in fields for name in needed):
                del fields[f"d:{node.path}".encode()]
    done = (n[2:] for n, text in fields.items() if n[:2] == b"s:" and b'"status":"done"' in text)
    names = [b"o:" + path for path in done if b"o:" + path not in fields]
    for start in range(0, len(names), _PAGE_FIELDS):
        page = names[start : start + _PAGE_FIELDS]
        outputs = await redis.call("HMGET", key, *page)
        fields |= {name: text for name, text in zip(page, outputs, strict=True) if text}


async def read_exchanges(redis: Connection, job: str) -> list[bytes]:
    texts: list[bytes] = []
    key = redis.keys.exchanges(job)
    while page := await redis.call("LRANGE", key, len(texts), len(texts) + _PAGE_EXCHANGES - 1):
        texts += page
    return texts


async def read_records(redis: Connection, jobs: Sequence[str]) -> list[JobRecord | None]:
    texts = await redis.script("fields", [redis.keys.job(job) for job in jobs], ["job"])
    return [JOB_RECORD.decode(text) if text else None for text in texts]


async def read_variables(redis: Connection, job: str | None = None) -> dict[str, JsonText]:
    """Return a job's variables, or the fleet's."""
    key = redis.keys.variables if job is None else redis.keys.job_variables(job)
    return await read_hash(redis, key)


async def read_hash(redis: Connection, key: str) -> dict[str, str]:
    fields = await redis.call("HGETALL", key)
    return {name.decode(): value.decode() for name, value in fields.items()}


async def read_schedules(redis: Connection) -> list[Schedule]:
    texts = await redis.call("HVALS", redis.keys.schedules)
    return sorted(map(SCHEDULE.decode, texts), key=lambda schedule: schedule.name)
