"""Keep a long job between a Planner's turns, and fetch only the nodes that may have changed."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from pentabus.shared.events import EVENT
from pentabus.shared.records import ROOT, Snapshot
from pentabus.shared.redis import bus
from pentabus.shared.redis.connection import Connection
from pentabus.shared.redis.outputs import Outputs

_FEW_NODES = 16  # a job of this size is read whole, in one round trip
_MOST_JOBS = 256
_KEEP_SECONDS = 300
_PAGE = 1000


@dataclass(slots=True)
class _Known:
    snapshot: Snapshot
    event: bytes  # every node that was added up to this event is in the snapshot
    expiry: asyncio.TimerHandle


class JobCache:
    def __init__(
        self, redis: Connection, outputs: Outputs, whole: Callable[[str], Awaitable[Snapshot]]
    ) -> None:
        self._redis, self._outputs, self._whole = redis, outputs, whole
        self._jobs: dict[str, _Known] = {}

    async def snapshot(self, job: str) -> Snapshot:
        """Its finished nodes are shared with other turns, and must not be changed."""
        known = self._jobs.get(job)
        updated = await self._redis.retry(self._update, job, known) if known else None
        snapshot, event = updated or (await self._whole(job), b"0")
        self._forget(job)
        if len(snapshot.nodes) > _FEW_NODES:
            if len(self._jobs) >= _MOST_JOBS:
                self._forget(next(iter(self._jobs)))
            expiry = asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._forget, job)
            self._jobs[job] = _Known(snapshot, event, expiry)
        return snapshot

    def close(self) -> None:
        for job in list(self._jobs):
            self._forget(job)

    def _forget(self, job: str) -> None:
        if known := self._jobs.pop(job, None):
            known.expiry.cancel()

    async def _update(self, job: str, known: _Known) -> tuple[Snapshot, bytes] | None:
        """Return None if the job has been resumed or replaced, or Redis has lost some of it."""
        redis, old, event = self._redis, known.snapshot, known.event
        key = redis.keys.events(job)
        if event != b"0" and not await redis.call("XRANGE", key, event, event):
            return None
        done = {path for path, node in old.nodes.items() if node.state.status == "done"}
        paths = {ROOT, *old.nodes}
        while entries := (await redis.read({key: event}, _PAGE, 0)).get(key):
            event = entries[-1][0]
            for _, fields in entries:
                if fields[b"type"] == b"plan.added":
                    paths.update(node["node"] for node in EVENT.decode(fields[b"data"]).data)
        new = await bus.read_nodes(redis, job, paths - done)
        if new is None or (new.record.entry, new.record.resumed_at) != _run_of(old):
            return None
        await self._outputs.fill_snapshot(new)
        nodes = sorted((old.nodes | new.nodes).items(), key=lambda pair: pair[1].definition.order)
        variables = await bus.read_variables(redis, job)
        return replace(new, inputs=old.inputs, nodes=dict(nodes), variables=variables), event


def _run_of(snapshot: Snapshot) -> tuple[str, float | None]:
    return snapshot.record.entry, snapshot.record.resumed_at
