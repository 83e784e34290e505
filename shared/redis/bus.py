"""Redis helpers for every process: typed reads of workers, tools, jobs, variables and schedules."""

import os
import secrets
import socket
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

from pentabus.shared.catalog import ToolSpec
from pentabus.shared.messages import TOOLS, WORKER, WorkerInfo
from pentabus.shared.records import JOB_RECORD, SCHEDULE, JobRecord, Schedule, Snapshot
from pentabus.shared.redis.connection import Connection
from pentabus.shared.values import JsonText

GROUP = "workers"
_MOST_WORDS = 2000  # Lua's unpack overflows on longer lists
RedisCommand: TypeAlias = Sequence[bytes | str]


def spread(command: str, key: str, words: Sequence[bytes | str]) -> Iterator[RedisCommand]:
    """Split a command with many arguments into several."""
    for start in range(0, len(words), _MOST_WORDS):
        yield command, key, *words[start : start + _MOST_WORDS]


def process_name(kind: str) -> str:
    """Name a process so that a person can find it, and no later one has the same name."""
    host = socket.gethostname().split(".")[0][:12]
    return f"{kind}-{host}-{os.getpid()}-{secrets.token_hex(2)}".replace(" ", "")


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
    keys = [key for job in jobs for key in (redis.keys.job(job), redis.keys.job_variables(job))]
    hashes = [dict(zip(h[::2], h[1::2], strict=True)) for h in await redis.script("hashes", keys)]
    return [
        Snapshot.decode(fields, variables) if b"job" in fields else None
        for fields, variables in zip(hashes[::2], hashes[1::2], strict=True)
    ]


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
