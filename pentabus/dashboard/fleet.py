"""Read the fleet's current workers, queues, locks, variables, schedules and spending."""

import time

from pentabus.client import AsyncClient
from pentabus.client.idle import IdleJobs
from pentabus.dashboard.listing import row
from pentabus.shared.messages import Usage
from pentabus.shared.records import Hold, lock_names
from pentabus.shared.values import Json

_COSTLIEST = 5
_MOST_WAITERS = 20


async def read_fleet(client: AsyncClient, idle: IdleJobs) -> Json:
    leader, status = await client.leader(), await client.records.fleet_status()
    running = await client.records.running()
    return {
        "now": time.time(),
        "coordinator": leader,
        "workers": [
            {"name": w.name, "roles": w.roles, "slots": w.slots, "running": running[w.name]}
            for w in sorted(await client.workers(), key=lambda worker: worker.name)
        ],
        "figures": {"at": status.at, **status.data} if status and leader else None,
        "locks": _locks(await client.records.holds()),
        "variables": await client.variables(),
        "schedules": await client.schedules(),
        "spending": await _spending(client, idle),
    }


def _locks(holds: list[Hold]) -> Json:
    locks: dict[str, dict[str, Json]] = {}
    for hold in sorted(holds, key=lambda hold: hold.place):
        for name, shared in {lock_names([c])[0]: c.shared for c in hold.claims}.items():
            empty: dict[str, Json] = {"name": name, "holders": [], "waiters": [], "waiting": 0}
            lock = locks.setdefault(name, empty)
            entry = {"job": hold.job, "node": hold.path or None, "shared": shared}
            if hold.fencing is not None:
                lock["holders"].append(entry | {"fencing": hold.fencing})
                continue
            lock["waiting"] += 1
            if lock["waiting"] <= _MOST_WAITERS:
                lock["waiters"].append(entry)
    return [locks[name] for name in sorted(locks)]


async def _spending(client: AsyncClient, idle: IdleJobs) -> Json:
    jobs = await client.records.jobs(ended=True)
    spent = [(job.usage, job) for job in jobs if job.usage and job.usage.tokens]
    spent.sort(key=lambda pair: (pair[0].usd, pair[0].tokens), reverse=True)
    costliest = await client.records.with_goals([job for _, job in spent[:_COSTLIEST]])
    waits = await idle.among([job.id for job in costliest if job.status == "running"])
    return {
        "jobs": len(jobs),
        "usage": sum((usage for usage, _ in spent), Usage()),
        "unfinished": sum((usage for usage, job in spent if not job.ended_at), Usage()),
        "costliest": [row(job, waits.get(job.id, ())) for job in costliest],
    }
