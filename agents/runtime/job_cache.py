"""Keep a job between a Planner's turns, and fetch only the nodes that its events have named.

So a node that has not ended may lack a change that has no event.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from pentabus.agents.runtime.recent import Recent
from pentabus.shared.errors import UnknownJobError
from pentabus.shared.plumbing.batcher import Batcher
from pentabus.shared.records import JOB_RECORD, ROOT, private_in
from pentabus.shared.redis.connection import Connection
from pentabus.shared.redis.outputs import Outputs
from pentabus.shared.snapshot import Snapshot, decode_nodes

_MOST_FIELDS = 4000
_MOST_BYTES = 8 * 1024 * 1024
_NODE_BYTES = 500

_Since: TypeAlias = tuple[str, bytes]  # a job's id, and the last event that we have had


@dataclass(slots=True)
class KeptJob:
    """It is shared with other attempts, so only `notes` may be changed."""

    snapshot: Snapshot
    event: bytes
    size: int
    # What was worked out from its ended nodes. It is emptied if one of those changes.
    notes: dict[Hashable, Any] = field(default_factory=dict)


@dataclass(slots=True)
class _Read:
    event: bytes
    is_change: bool = False
    fields: dict[bytes, bytes] | None = None  # none if the job is too large for one read
    variables: dict[bytes, bytes] = field(default_factory=dict)
    job: KeptJob | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class JobCache:
    def __init__(
        self, redis: Connection, outputs: Outputs, in_pages: Callable[[str], Awaitable[Snapshot]]
    ) -> None:
        self._redis, self._outputs, self._in_pages = redis, outputs, in_pages
        self._jobs = Recent[KeptJob]()
        self._reads = Batcher(self._read)

    async def get(self, id: str) -> KeptJob:
        old = self._jobs.get(id)
        read = await self._reads.add((id, old.event if old else b""))
        async with read.lock:  # those who asked together share it
            read.job = read.job or await self._built(id, old, read)
        if read.job is None:
            self.forget(id)
            return await self.get(id)
        self._jobs.put(id, read.job, read.job.size)
        return read.job

    def has(self, id: str) -> bool:
        return self._jobs.get(id) is not None

    def forget(self, id: str) -> None:
        self._jobs.drop(id)

    def close(self) -> None:
        self._reads.close()
        self._jobs.close()

    async def _built(self, id: str, old: KeptJob | None, read: _Read) -> KeptJob | None:
        if read.fields is None:
            snapshot = await self._in_pages(id)
        elif b"job" not in read.fields:
            self.forget(id)
            raise UnknownJobError(f'Redis no longer holds the job "{id}"')
        elif old and read.is_change:
            return await self._changed(old, read, read.fields)
        else:
            snapshot = Snapshot.decode(read.fields, read.variables)
            await self._redis.retry(self._outputs.fill_snapshot, snapshot)
        return KeptJob(snapshot, read.event, len(snapshot.inputs) + _size(snapshot))

    async def _changed(
        self, old: KeptJob, read: _Read, fields: dict[bytes, bytes]
    ) -> KeptJob | None:
        """Return None unless nodes were only added at the end, or moved on towards theirs."""
        known, nodes = old.snapshot, decode_nodes(fields)
        new = replace(
            known,
            record=JOB_RECORD.decode(fields[b"job"]),
            private=private_in(fields),
            root=nodes.pop(ROOT, None),
            nodes=nodes,
            variables={name.decode(): value.decode() for name, value in read.variables.items()},
        )
        last = next(reversed(known.nodes.values())).definition.order if known.nodes else 0
        for path, node in nodes.items():
            if (before := known.nodes.get(path)) is None:
                if node.definition.order <= last:
                    return None
            elif before.state.ended_at not in (None, node.state.ended_at):
                return None
        if (new.record.entry, new.record.resumed_at) != (
            known.record.entry,
            known.record.resumed_at,
        ):
            return None
        await self._redis.retry(self._outputs.fill_snapshot, new)
        size, new.nodes = old.size + _size(new), known.nodes | nodes
        return KeptJob(new, read.event, size, old.notes)

    async def _read(self, asked: list[_Since]) -> list[_Read]:
        distinct = list(dict.fromkeys(asked))  # the agents of one team all ask at once
        redis, keys = self._redis, self._redis.keys
        names = [k(id) for id, _ in distinct for k in (keys.job, keys.job_variables, keys.events)]
        arguments = [_MOST_FIELDS, _MOST_BYTES, *(event for _, event in distinct)]
        replies = await redis.retry(redis.script, "changes", names, arguments)
        reads = dict(zip(distinct, map(_as_read, replies), strict=True))
        return [reads[since] for since in asked]


def _as_read(reply: list[Any]) -> _Read:
    if len(reply) == 1:
        return _Read(reply[0])
    event, is_change, fields, variables = reply
    return _Read(event, bool(is_change), _as_dict(fields), _as_dict(variables))


def _as_dict(words: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(words[::2], words[1::2], strict=True))


def _size(snapshot: Snapshot) -> int:
    nodes = snapshot.nodes.values()
    return sum(_NODE_BYTES + len(node.output or "") + len(node.details or "") for node in nodes)
