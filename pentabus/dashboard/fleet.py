"""The fleet as it stands: workers, queues, locks, variables, schedules and spending."""

import time
from collections import Counter

from pentabus.client.async_client import AsyncClient
from pentabus.dashboard.listing import held_jobs, row, with_goals
from pentabus.shared.events import EVENTS, Event
from pentabus.shared.messages import Usage
from pentabus.shared.records import HOLD, lock_names
from pentabus.shared.values import Json

_FEED_PAGE = 20
_COSTLIEST = 5
_LONGEST_LINE = 20


class FleetReader:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._figures: Event | None = None
        self._searched = "-"  # the feed is searched up to here

    async def read(self) -> Json:
        client = self._client
        leader, figures = await client.leader(), await self._latest_figures()
        return {
            "now": time.time(),
            "coordinator": leader,
            "workers": await self._workers(),
            "figures": {"at": figures.at, **figures.data} if figures and leader else None,
            "locks": await self._locks(),
            "variables": await client.variables(),
            "schedules": await client.schedules(),
            "spending": await self._spending(),
        }

    async def _latest_figures(self) -> Event | None:
        """Only the Coordinator knows how long its queues are. Find where it last said so."""
        redis, end, newest = self._client.redis, "+", None
        words = (self._searched, "COUNT", _FEED_PAGE)
        while entries := await redis.call("XREVRANGE", redis.keys.feed, end, *words):
            newest, end = newest or entries[0][0], f"({entries[-1][0].decode()}"
            texts = (f[b"events"] for _, f in entries if b'"fleet.status"' in f[b"events"])
            found = (e for text in texts for e in EVENTS.decode(text) if e.type == "fleet.status")
            if latest := next(found, None):
                self._figures = latest
                break
        if newest:
            self._searched = f"({newest.decode()}"
        return self._figures

    async def _workers(self) -> Json:
        redis = self._client.redis
        leases = await redis.call("ZRANGE", redis.keys.leases, 0, -1)
        running = Counter(lease.decode().partition(" ")[2] for lease in leases)
        return [
            {"name": w.name, "roles": w.roles, "slots": w.slots, "running": running[w.name]}
            for w in sorted(await self._client.workers(), key=lambda worker: worker.name)
        ]

    async def _locks(self) -> Json:
        redis = self._client.redis
        locks: dict[str, dict[str, Json]] = {}
        holds = map(HOLD.decode, await redis.call("HVALS", redis.keys.locks))
        for hold in sorted(holds, key=lambda hold: hold.place):
            for name, shared in {lock_names([c])[0]: c.shared for c in hold.claims}.items():
                empty: dict[str, Json] = {"name": name, "holders": [], "waiters": [], "waiting": 0}
                lock = locks.setdefault(name, empty)
                entry = {"job": hold.job, "node": hold.path or None, "shared": shared}
                if hold.fencing is not None:
                    lock["holders"].append(entry | {"fencing": hold.fencing})
                    continue
                lock["waiting"] += 1
                if lock["waiting"] <= _LONGEST_LINE:
                    lock["waiters"].append(entry)
        return [locks[name] for name in sorted(locks)]

    async def _spending(self) -> Json:
        jobs = await held_jobs(self._client, ended=True)
        spent = [(job.usage, job) for job in jobs if job.usage and job.usage.tokens]
        spent.sort(key=lambda pair: (pair[0].usd, pair[0].tokens), reverse=True)
        costliest = await with_goals(self._client, [job for _, job in spent[:_COSTLIEST]])
        return {
            "jobs": len(jobs),
            "usage": sum((usage for usage, _ in spent), Usage()),
            "costliest": list(map(row, costliest)),
        }
