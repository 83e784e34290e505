"""Find the jobs that count as running though they only wait: for a time, an event or a lock."""

from collections.abc import Sequence

from pentabus.shared.plans.workflows import SLEEP
from pentabus.shared.redis.bus import read_snapshots
from pentabus.shared.redis.connection import Connection
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.values import Json

_MOST_WAITS = 3
_MOST_KNOWN = 50_000
# The id of each stream's last event, or false for a large job that has had one within a second.
_LAST_EVENTS = """
local now, ids = redis.call('TIME')[1] * 1000, {}
for i, key in ipairs(KEYS) do
  local last = redis.call('XREVRANGE', key, '+', '-', 'COUNT', 1)[1]
  local busy = last and redis.call('XLEN', key) > 500 and tonumber(last[1]:match('%d+')) > now - 1e3
  ids[i] = last and not busy and last[1] or false
end
return ids"""


class IdleJobs:
    """It reads a job again only after an event."""

    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._known: dict[str, tuple[bytes, list[Json]]] = {}

    async def among(self, ids: Sequence[str]) -> dict[str, list[Json]]:
        """Return those that only wait, each with its first waits."""
        if not ids:
            return {}
        redis, known = self._redis, self._known if len(self._known) < _MOST_KNOWN else {}
        events = await redis.call("EVAL", _LAST_EVENTS, len(ids), *map(redis.keys.events, ids))
        latest = {id: event for id, event in zip(ids, events, strict=True) if event}
        changed = [id for id in latest if id not in known or known[id][0] != latest[id]]
        snapshots = await read_snapshots(redis, changed) if changed else []
        for id, job in zip(changed, snapshots, strict=True):
            known[id] = latest[id], idle_waits(job) if job else []
        self._known = known
        return {id: known[id][1] for id in latest if known[id][1]}


def idle_waits(job: Snapshot) -> list[Json]:
    """What a job waits for, the soonest first. It is empty if any node runs or is queued."""
    nodes = [node for node in (job.root, *job.nodes.values()) if node]
    if any(node.state.attempt or _is_queued(job, node) for node in nodes):
        return []
    waiting = (node for node in nodes if node.state.needs and not _is_deadline(node))
    waits = [wait_of(node) for node in waiting if not node.state.asks_person]
    return sorted(waits, key=lambda wait: wait["until"] or float("inf"))[:_MOST_WAITS]


def wait_of(node: StoredNode) -> dict[str, Json]:
    state, wait = node.state, node.state.wait
    is_timed = state.needs in ("time", "event")
    return {
        "node": node.definition.path or None,
        "needs": "sleep" if state.needs == "time" and state.due_at else state.needs,
        "name": wait and wait.event,
        "until": (state.due_at or (wait and wait.until)) if is_timed else None,
    }


def _is_queued(job: Snapshot, node: StoredNode) -> bool:
    """A workflow's `run` node is pending between its turns, and an item until it has a slot."""
    if node.state.status != "pending" or node.kind == "run":
        return False
    parent = job.nodes.get(node.definition.parent) or job.root
    if not parent or parent.state.status != "running" or parent.definition.node.concurrency:
        return False
    return all(job.nodes[path].state.ended_at for path in node.definition.after or ())


def _is_deadline(node: StoredNode) -> bool:
    return node.action == SLEEP and "deadline" in node.definition.node.input
