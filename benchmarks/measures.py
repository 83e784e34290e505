"""Measures of Pentabus alone, each on fresh processes. To add one, list it in MEASURES."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from statistics import median
from time import perf_counter
from typing import NamedTuple, TypeAlias

from benchmarks import graphs
from benchmarks.graphs import Graph
from benchmarks.processes import PATIENCE, BenchmarkError
from benchmarks.systems import Run
from benchmarks.systems.pentabus import MEMBERS, Fleet, job_for, start
from benchmarks.targets import Verdict, ratio
from benchmarks.timing import number, time_once, verify, warm_up
from benchmarks.workloads import AS_CODE, PENTABUS, Sizes, Workload, many

Measure: TypeAlias = Callable[[Sizes, int], AsyncIterator[Verdict]]

_CALLS = 20
_MIB = 1024 * 1024
_NOISE = 1.25  # two runs of the same thing can differ by this much


class _Cost(NamedTuple):
    seconds: float
    coordinator_mib: float
    redis_mib: float


async def wide(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    both = [graphs.fan(size - 2) for size in (sizes.small_graph, sizes.large_graph)]
    # In turns, so that a machine whose speed drifts treats both alike.
    runs = [[await _cost_once(graph) for graph in both] for _ in range(repeats)]
    small, large = (_median(list(costs)) for costs in zip(*runs, strict=True))
    for verdict in _growth("wide", sizes, small, large):
        yield verdict


async def deep(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    small = await _cost(graphs.chain(sizes.small_graph), repeats)
    large = await _cost(graphs.chain(sizes.large_graph), 1)  # the longest run of all, by far
    for verdict in _growth("deep (the larger run once)", sizes, small, large):
        yield verdict


async def steps(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    """Time a workflow's steps in a row, and ten times as many."""
    async with _warm_fleet() as fleet:
        times = []
        for length in (sizes.chain * 10, sizes.chain):
            workload = Workload("steps", graphs.chain(length), variant=AS_CODE)
            times.append(median([await time_once(fleet, workload) for _ in range(repeats)]))
    measure = f"a workflow of {sizes.chain * 10:,} steps against {sizes.chain:,}: time"
    yield ratio(measure, times[0], times[1], "s", "at most", 12)


async def endless(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    """Compare the memory of a workflow that continues as new, late in its life and early."""
    total, samples = sizes.endless_steps, []
    async with _warm_fleet() as fleet:
        started = perf_counter()
        job = await fleet.client.submit([{"id": "w", "action": "poller", "input": {"left": total}}])
        while not (samples and (record := await job.record()) and record.ended_at):
            await asyncio.sleep(min(total / 1e4, 0.5))
            processes = (_resident(fleet, name) for name in ("coordinator", "executor"))
            samples.append((*processes, await _redis_memory(fleet, "used_memory")))
        seconds, result = perf_counter() - started, await job.wait()
    if result.output != total:
        raise BenchmarkError(f"the poller is {result.status}: {result.error or result.output}")
    measure, fifth = f"a workflow of {total:,} steps in {number(seconds)} s", len(samples) // 5 + 1
    for at, name in enumerate(("the Coordinator", "the Executor", "Redis")):
        early, late = (max(one[at] for one in part) for part in (samples[:fifth], samples[-fifth:]))
        what = f"{measure}: {name}'s memory in the last fifth, against the first"
        yield ratio(what, late, early, "MiB", "at most", _NOISE)


async def behind(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    """Time a small job that is submitted the moment a huge one is in the inbox."""
    huge = Workload("huge", graphs.fan(sizes.large_graph - 2))
    small = Workload("small", graphs.chain(3))
    times = []
    async with _warm_fleet() as fleet:
        for _ in range(repeats):
            started = perf_counter()
            ahead = await fleet.client.submit(job_for(huge.graph))
            times.append(await time_once(fleet, small))
            outputs = await fleet.settle([await ahead.wait(PATIENCE)])
            verify(huge, Run(perf_counter() - started, outputs))
    measure = f"a 3-node job behind one of {sizes.large_graph:,}"
    yield Verdict(measure, f"slowest run {number(max(times))} s", median(times), "at most", 1, " s")


async def waiting(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    """Run `many` before and after a crowd of jobs has come to wait for approval."""
    workload, crowd = many(sizes), f"{sizes.waiting_jobs:,} jobs waiting"
    async with _warm_fleet() as fleet:
        alone = median([await time_once(fleet, workload) for _ in range(repeats)])
        await _park(fleet, sizes.waiting_jobs)
        held = await fleet.client.redis.call("ZCARD", fleet.client.redis.keys.leases)
        crowded = median([await time_once(fleet, workload) for _ in range(repeats)])
    yield Verdict(f"{crowd}: worker slots held", "leases in Redis", held, "at most", 0, "")
    yield ratio(f"{crowd}: many, against none waiting", crowded, alone, "s", "at most", _NOISE)


async def rest(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    """Watch a fleet that has done a little work, and now has none."""
    async with _warm_fleet() as fleet:

        def cpu_seconds(*names: str) -> float:
            return sum(sum(fleet.processes[name].cpu_times()[:2]) for name in names)

        started, ours, redis = perf_counter(), cpu_seconds(*MEMBERS), cpu_seconds("redis")
        await asyncio.sleep(sizes.idle_seconds)
        percent = 100 / (perf_counter() - started)
        ours, redis = cpu_seconds(*MEMBERS) - ours, cpu_seconds("redis") - redis
        memory = {name: _resident(fleet, name) for name in ("coordinator", "executor")}
    for name, mib in memory.items():
        yield Verdict(
            f"at rest: the {name.title()}'s memory", "resident", mib, "at most", 70, " MiB"
        )
    figures = f"{len(MEMBERS)} processes; Redis adds {number(redis * percent)}%"
    yield Verdict("at rest: the fleet's share of a core", figures, ours * percent, "under", 2, "%")


async def isolated(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    """Time a chain of `def` calls in threads, and the same chain with `isolation: process`."""
    workload, each = Workload("isolated", graphs.chain(_CALLS)), []
    async with _warm_fleet() as fleet:
        fleet.processes.python("isolated", "pentabus", "worker", "--role", "isolated")
        fleet.processes.expect("isolated", "ready (pid")
        for action in ("plain_step", "isolated_step"):
            times = []
            for _ in range(1 + repeats):  # the first only warms up
                started = perf_counter()
                result = await fleet.complete(job_for(workload.graph, action))
                times.append(perf_counter() - started)
                verify(workload, Run(times[-1], await fleet.settle([result])))
            each.append(median(times[1:]) * 1000 / _CALLS)
    plain, apart = each
    figures = f"{number(apart)} against {number(plain)} ms"
    yield Verdict(
        "an isolated call, over a plain one", figures, apart - plain, "at most", 100, " ms"
    )


async def rows(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    """Time a for_each whose children all read the inputs, and one whose children are approved."""
    async with _warm_fleet() as fleet:
        for shape, approval in (("that read the inputs", False), ("each approved", True)):
            small, large = [
                median([await _time_rows(fleet, count, approval) for _ in range(repeats)])
                for count in (sizes.rows // 10, sizes.rows)
            ]
            measure = f"{sizes.rows:,} rows against {sizes.rows // 10:,}, {shape}: time"
            yield ratio(measure, large, small, "s", "at most", 12)


async def outputs(sizes: Sizes, repeats: int) -> AsyncIterator[Verdict]:
    """Run and archive one job of large outputs, and watch Redis and the Coordinator."""
    nodes = [
        {"id": f"n{n}", "action": "bulky_step", "input": {"name": str(n), "size": 1_000_000}}
        for n in range(sizes.large_outputs)
    ]
    async with _warm_fleet() as fleet:
        job = await fleet.client.submit(nodes)
        silence = memory = 0.0
        record = None
        while not (record and record.archived):
            started = perf_counter()
            record = await job.record()
            silence = max(silence, perf_counter() - started)
            memory = max(memory, _resident(fleet, "coordinator"))
            await asyncio.sleep(0.005)
        if record.status != "done":
            raise BenchmarkError(f"the job of large outputs is {record.status}: {record.error}")
    measure = f"{sizes.large_outputs} outputs of 1 MB, up to the archive"
    yield Verdict(f"{measure}: Redis's longest silence", "one run", silence, "under", 1, " s")
    yield Verdict(f"{measure}: the Coordinator's memory", "peak", memory, "under", 150, " MiB")


MEASURES: Mapping[str, Measure] = {
    "wide": wide,
    "deep": deep,
    "steps": steps,
    "endless": endless,
    "behind": behind,
    "waiting": waiting,
    "rest": rest,
    "isolated": isolated,
    "rows": rows,
    "outputs": outputs,
}


@asynccontextmanager
async def _warm_fleet() -> AsyncIterator[Fleet]:
    async with start() as fleet:
        await warm_up(fleet, PENTABUS)
        yield fleet


def _growth(shape: str, sizes: Sizes, small: _Cost, large: _Cost) -> list[Verdict]:
    measure = f"{sizes.large_graph:,} nodes against {sizes.small_graph:,}, {shape}"
    parts = (("time", "s"), ("the Coordinator's growth", "MiB"), ("Redis's growth", "MiB"))
    return [
        ratio(f"{measure}: {part}", ours, base, unit, "at most", 12)
        for (part, unit), ours, base in zip(parts, large, small, strict=True)
    ]


async def _cost(graph: Graph, repeats: int) -> _Cost:
    return _median([await _cost_once(graph) for _ in range(repeats)])


def _median(costs: list[_Cost]) -> _Cost:
    return _Cost(*map(median, zip(*costs, strict=True)))


async def _cost_once(graph: Graph) -> _Cost:
    """Run one job, and see how far memory peaks above where it stood, up to the job's archiving."""
    async with _warm_fleet() as fleet:
        redis = await _redis_memory(fleet, "used_memory")
        samples = [_resident(fleet, "coordinator")]
        running = asyncio.create_task(time_once(fleet, Workload("growth", graph)))
        while not running.done():
            await asyncio.wait([running], timeout=0.05)
            samples.append(_resident(fleet, "coordinator"))
        peak = await _redis_memory(fleet, "used_memory_peak")
        return _Cost(running.result(), max(samples) - samples[0], peak - redis)


async def _time_rows(fleet: Fleet, count: int, approval: bool) -> float:
    inputs = {"currency": "EUR", "rows": [{"number": n, "payee": f"p{n}"} for n in range(count)]}
    node = {"id": "n", "action": "step", "input": {"name": "${{ inputs.currency }}"}}
    node |= {"for_each": "${{ inputs.rows }}", "approval": approval}
    started = perf_counter()
    job = await fleet.client.submit({"plan": [node], "inputs": inputs})
    async with asyncio.TaskGroup() as approvals:
        slots = asyncio.Semaphore(50)

        async def approve(path: str) -> None:
            async with slots:
                await job.approve(path)

        async for event in job.events():
            if event.type == "node.waiting" and event.node:
                approvals.create_task(approve(event.node))
    seconds = perf_counter() - started
    await fleet.settle([await job.wait(PATIENCE)])
    return seconds


async def _park(fleet: Fleet, count: int) -> None:
    """Submit jobs that need approval, and return once every one of them waits for it."""
    document = job_for(graphs.chain(1), approval=True)
    jobs = [await fleet.client.submit(document) for _ in range(count)]
    async with asyncio.timeout(PATIENCE):
        for job in jobs:
            while (record := await job.record()) is None or record.status == "running":
                await asyncio.sleep(0.05)
            if record.status != "waiting":
                raise BenchmarkError(f"a job that should wait is {record.status}: {record.error}")


def _resident(fleet: Fleet, name: str) -> float:
    return fleet.processes[name].memory_info().rss / _MIB


async def _redis_memory(fleet: Fleet, field: str) -> float:
    info = await fleet.client.redis.call("INFO", "memory")
    return int(info[field]) / _MIB
