"""Run a fleet through faults while jobs keep arriving, and gather the evidence afterwards."""

import asyncio
import math
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from pentabus.client import AsyncClient
from pentabus.client.job_reader import JobReader
from pentabus.shared.errors import InputError, UnknownJobError
from pentabus.shared.events import EVENT
from tests.chaos.audit import Evidence, JobFacts, audit, by_node, crowds
from tests.chaos.rig import DURABLE, drop_connections
from tests.chaos.workload import RESOURCES, make_order

FLEET = [("coordinator",)] * 2 + [("executor",)] * 3 + [("planner", "evaluator", "memory")]
FAULTS = {  # how many in each round of 20
    ("SIGKILL", "executor"): 3,
    ("SIGSTOP", "executor"): 3,
    ("SIGTERM", "executor"): 1,
    ("SIGKILL", "coordinator"): 3,
    ("SIGSTOP", "coordinator"): 2,
    ("SIGKILL", "memory"): 1,
    ("SIGSTOP", "memory"): 1,
    ("dropped connections", "redis"): 2,
    ("SIGKILL", "redis"): 2,
    ("SIGSTOP", "redis"): 1,
    ("maxmemory", "redis"): 1,
}
DRAIN = {"drain_seconds": 0.1}  # so that a SIGTERM hands calls back
PATIENCE = 30  # seconds with no job ending, after which the rest count as stuck


@dataclass
class Phase:
    """What one phase found."""

    figures: dict = field(default_factory=dict)
    violations: dict = field(default_factory=dict)
    losses: dict = field(default_factory=dict)  # by Redis itself


class Driver:
    def __init__(self, rig, random, lease):
        self.rig, self.random, self.lease = rig, random, lease
        self.orders = {}
        self.accepted = {}  # job -> when Redis acknowledged it
        self.faults = Counter()
        self.under_load = 0
        self.hurt = set()  # processes that are frozen or starting
        self.ended = []  # processes that the driver killed

    async def storm(self, jobs, faults):
        """Every fault but a failover, on a Redis that syncs each write. Nothing may be lost."""
        self.server = self.rig.server(*DURABLE)
        self.redis = self.server
        kinds = []
        while len(kinds) < faults:
            first = self.random.sample(list(FAULTS), len(FAULTS))  # a short run sees every kind
            rest = [kind for kind, count in FAULTS.items() for _ in range(count - 1)]
            kinds += first + self.random.sample(rest, len(rest))
        async with self._fleet(self.server.url):
            async with asyncio.TaskGroup() as self.tasks:
                for number, kind in enumerate(kinds[:faults], 1):
                    await self._inject(*kind, share=jobs * number // faults)
                await self._submit(jobs)
            return self._judge(await self._gather())

    async def failover(self, jobs):
        """Cut the replica off, so that Redis surely loses writes, and then kill the primary."""
        primary, replica, sentinel = self.rig.sentinel()
        async with self._fleet(sentinel.url):
            async with asyncio.TaskGroup() as self.tasks:
                await self._submit(jobs * 4 // 10, pause=0.05)
                await self._load()
                # Whatever was acknowledged by now is on the replica.
                since = time.monotonic()
                primary.admin.set("mark", 1)
                await _until(lambda: replica.admin.get("mark"))
                replica.admin.config_set("masterauth", "cut off")
                primary.admin.client_kill_filter(_type="replica")
                await self._submit(jobs // 2, pause=0.5 / max(jobs // 10, 1))
                self.under_load += await self._load(patience=0.1)
                offset = primary.admin.info("replication")["master_repl_offset"]
                self.rig.kill(primary)
                lost = offset - replica.admin.info("replication")["master_repl_offset"]
                self.faults["Sentinel failover"] += 1
                await _until(lambda: replica.admin.info("replication")["role"] == "master")
                promoted = time.monotonic()
                await self._submit(jobs, pause=0.02)
            evidence = await self._gather()
        losses = set_apart(evidence, self.accepted, since, promoted)
        phase = self._judge(evidence)
        phase.losses = {"bytes that the replica never got": lost, **losses}
        return phase

    async def safe_failover(self, jobs):
        """The same failover with `redis.replicas: 1`. Nothing may be lost, or done twice."""
        primary, replica, sentinel = self.rig.sentinel()
        async with self._fleet(sentinel.url, replicas=1):
            async with asyncio.TaskGroup() as self.tasks:
                self.tasks.create_task(self._submit(jobs, pause=0.05))
                await _until(lambda: len(self.accepted) >= jobs * 4 // 10)
                self.under_load += await self._load()
                replica.admin.config_set("masterauth", "cut off")
                primary.admin.client_kill_filter(_type="replica")
                await asyncio.sleep(0.5)
                self.rig.kill(primary)
                self.faults["Sentinel failover"] += 1
                await _until(lambda: replica.admin.info("replication")["role"] == "master")
                await asyncio.to_thread(self.rig.replicated, replica)
            return self._judge(await self._gather())

    def _fleet(self, url, **redis):
        self.rig.configure(url, lease=self.lease, resources=RESOURCES, redis=redis, workers=DRAIN)
        self.fleet = [p.ready() for p in [self.rig.launch(*roles) for roles in FLEET]]
        self.client = AsyncClient(settings=self.rig.settings)
        self.retry = self.client.redis.retry
        return self.client

    async def _submit(self, total, pause=0.0):
        while (number := len(self.orders)) < total:
            order = self.orders[f"j{number}"] = make_order(self.random, f"j{number}")
            job = await self.retry(self.client.submit, order.job)
            self.accepted[job.id] = time.monotonic()
            if order.events:
                self.tasks.create_task(self._signal(job, order.events))
            if order.cancel:
                self.tasks.create_task(self._cancel(job, self.random.uniform(0, 0.6)))
            await asyncio.sleep(pause)

    async def _signal(self, job, count):
        """Like a webhook's sender, send again what a failover may have lost. Each counts once."""
        with suppress(InputError):  # it is done, or a failover lost the job
            for _ in range(PATIENCE * 2):
                for number in range(count):
                    name = "odd" if number % 2 else "even"
                    await self.retry(partial(job.signal, name, number, id=str(number)))
                await asyncio.sleep(0.5)
                if (await self.retry(job.status)).ended:
                    return

    async def _cancel(self, job, delay):
        await asyncio.sleep(delay)
        with suppress(InputError):  # a failover lost the job
            await self.retry(job.cancel)

    async def _load(self, patience=None):
        """Wait until a tool starts or ends, and say whether one did."""
        path = self.rig.ledger.path
        size = path.stat().st_size
        with suppress(TimeoutError):
            async with asyncio.timeout(patience or 3 * self.lease):
                await _until(lambda: path.stat().st_size > size)
        return path.stat().st_size > size

    async def _inject(self, fault, target, share):
        await _until(lambda: self._candidates(target))
        await self._submit(share, pause=0.04)
        self.under_load += await self._load()
        await asyncio.sleep(self.random.uniform(0, 0.05))
        leader = await self.retry(self.client.leader) or ""
        candidates = self._candidates(target)
        victim = candidates[int(self.random.random() * len(candidates))]
        victim = next((p for p in candidates if f"-{p.pid}-" in leader), victim)
        self.faults[fault if fault.startswith("dropped") else f"{fault} {target}"] += 1
        if fault == "dropped connections":
            drop_connections(self.server)
            return
        self.hurt.add(victim)
        if fault == "SIGKILL":
            self.rig.kill(victim)
            self.tasks.create_task(self._replace(victim, self.random.uniform(0, self.lease)))
        elif fault == "SIGTERM":
            self.tasks.create_task(self._stop(victim))
        elif fault == "maxmemory":
            self.server.admin.config_set("maxmemory", 1)
            self.tasks.create_task(self._free(victim, self.random.uniform(0.2, 2.5) * self.lease))
        else:
            self.rig.freeze(victim)
            self.tasks.create_task(self._thaw(victim, self.random.uniform(0.2, 2.5) * self.lease))

    def _candidates(self, target):
        """Those that are well. Faults overlap, but one Executor is left to keep up the load."""
        if target == "redis":
            return [] if self.redis in self.hurt else [self.redis]
        well = [p for p in self.fleet if target in p.args and p not in self.hurt]
        return well if len(well) > (target == "executor") else []

    async def _replace(self, victim, delay):
        await asyncio.sleep(delay)
        fresh = self.rig.again(victim)
        await asyncio.to_thread(fresh.ready)
        self.ended.append(victim)
        if victim is self.redis:
            self.redis = fresh
        else:
            self.fleet[self.fleet.index(victim)] = fresh

    async def _stop(self, victim):
        victim.terminate()
        await asyncio.to_thread(victim.wait)
        self.rig.ledger.write("killed", pid=victim.pid)
        await self._replace(victim, 0)

    async def _free(self, victim, delay):
        await asyncio.sleep(delay)
        self.server.admin.config_set("maxmemory", 0)
        self.hurt.remove(victim)

    async def _thaw(self, victim, delay):
        await asyncio.sleep(delay)
        self.rig.thaw(victim)
        self.hurt.remove(victim)

    async def _leftovers(self):
        keys = self.rig.keys
        counts = {keys.inbox: "XLEN", keys.reports: "XLEN", keys.live: "SCARD"}
        counts |= {keys.leases: "ZCARD", keys.locks: "HLEN"}
        return {key: await self.retry(self.client.redis.call, c, key) for key, c in counts.items()}

    async def _gather(self):
        ledger, least, deadline = self.rig.ledger, math.inf, 0
        while True:
            leftovers = await self._leftovers()
            if (left := sum(leftovers.values())) < least:
                least, deadline = left, time.monotonic() + PATIENCE
            if not left or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
        since, freezes = {}, []
        for entry in ledger.entries("frozen", "thawed"):
            if entry["kind"] == "frozen":
                since[entry["pid"]] = entry["at"]
            else:
                freezes.append((entry["pid"], since[entry["pid"]], entry["at"]))
        jobs = {id: await self.retry(self._facts, id) for id in self.orders}
        counters = await self.retry(self.client.variables)
        return Evidence(ledger.calls(), jobs, counters, leftovers, freezes, self.lease)

    async def _facts(self, id):
        client, order = self.client, self.orders[id]
        job, history = client.job(id), JobReader(client.settings, client.records, id)
        held = await job.record()
        if not (held or self.faults["maxmemory redis"]):  # a full Redis lets archived jobs go
            return JobFacts("missing", order.calls)
        try:
            snapshot = await history.snapshot()
        except UnknownJobError:
            return JobFacts("missing", order.calls)
        result = snapshot.result()
        facts = JobFacts(result.status, order.calls, order.cancel)
        for path, node in result.nodes.items():
            if node.status == "done" and isinstance(node.output, str):
                facts.outputs[path] = node.output.strip()
            elif node.status in ("failed", "interrupted"):
                facts.errors[path] = node.error
        if result.ended:
            entries = await client.redis.call("XRANGE", self.rig.keys.events(id), "-", "+")
            events = [EVENT.decode(fields[b"data"]) for _, fields in entries]
            events = events or await history.archived_events()
            facts.events = [(event.type, event.node) for event in events]
        facts.counter = int(snapshot.variables.get("calls", 0))
        return facts

    def _judge(self, evidence):
        statuses = Counter(job.status for job in evidence.jobs.values())
        events = Counter(type for job in evidence.jobs.values() for type, _ in job.events)
        figures = {
            "jobs": len(self.orders),
            **{f"  {status}": statuses[status] for status in ("done", "cancelled", "failed")},
            "faults": self.faults.total(),
            **{f"  {fault}": count for fault, count in sorted(self.faults.items())},
            "  of all these, while tools ran": self.under_load,
            "tool calls": len(evidence.calls),
            "  committed": len(evidence.committed),
            "  repeats of idempotent ones": len(evidence.calls) - len(by_node(evidence.calls)),
            "nodes interrupted": events["node.interrupted"],
            "overlaps at a lock": sum(1 for _ in crowds(evidence)),
        }
        crashed = [p for p in self.fleet if p.poll() is not None]
        crashed += [p for p in self.ended if p.returncode not in (0, -signal.SIGKILL)]
        crashed += [p for p in self.fleet + self.ended if "Traceback" in p.output]
        crashes = [_last_words(process) for process in dict.fromkeys(crashed)]
        return Phase(figures, audit(evidence) | {"processes that crashed": crashes})


def set_apart(evidence, accepted, since, until):
    """Take what Redis acknowledged and then forgot out of the evidence, and count it."""
    vanished = [
        id
        for id, job in evidence.jobs.items()
        if job.status == "missing" and since < accepted[id] < until
    ]
    for id in vanished:
        del evidence.jobs[id]
    before = audit(evidence)
    kept = [c for c in evidence.calls if c.id in evidence.committed or not since < c.start < until]
    forgotten, evidence.calls = len(evidence.calls) - len(kept), kept
    after = audit(evidence)
    return {
        "accepted jobs lost": len(vanished),
        "calls forgotten": forgotten,
        **{
            name: len(before[name]) - len(after[name])
            for name in ("effects started twice", "locks held by two")
        },
    }


def _last_words(process):
    output = process.output
    start = output.find("Traceback") - 200 if "Traceback" in output else len(output) - 2000
    return f"{' '.join(process.args[4:])}: {output[max(start, 0) :][:5000]}"


async def _until(condition):
    while not condition():
        await asyncio.sleep(0.005)
