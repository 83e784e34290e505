"""Pentabus with its default settings: a Coordinator and a worker per role, each a process."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import perf_counter

from benchmarks.graphs import Graph, outline_of
from benchmarks.processes import PATIENCE, BenchmarkError, Processes, fresh_processes
from benchmarks.systems import Run
from benchmarks.workloads import AS_CODE, PLAIN_DEF, Workload
from pentabus.client import AsyncClient
from pentabus.shared.configuration import load_settings
from pentabus.shared.messages import ROLES
from pentabus.shared.result import Result
from pentabus.shared.values import Json

MEMBERS = ("coordinator", *ROLES)


@dataclass
class Fleet:
    client: AsyncClient
    processes: Processes

    async def run(self, workload: Workload) -> Run:
        job = job_for(workload.graph, "plain_step" if workload.variant == PLAIN_DEF else "step")
        if workload.variant == AS_CODE:
            given = {"outline": outline_of(workload.graph)}
            job = {"plan": [{"id": "w", "action": "steps", "input": given}]}
        started = perf_counter()
        results = await asyncio.gather(*(self.complete(job) for _ in range(workload.jobs)))
        seconds, outputs = perf_counter() - started, await self.settle(results)
        if workload.variant == AS_CODE:
            outputs = [output for result in results for output in result.output]
        return Run(seconds, outputs)

    async def complete(self, job: dict[str, Json]) -> Result:
        return await (await self.client.submit(job)).wait(PATIENCE)

    async def settle(self, results: Sequence[Result]) -> list[object]:
        """Let the archive catch up, so that the next run starts clean. Return the outputs."""
        for result in results:
            if result.status != "done":
                raise BenchmarkError(f"a job ended as {result.status}: {result.error}")
            if not await self.client.job(result.id).archived(PATIENCE):
                raise BenchmarkError("a job was never archived")
        return [node.output for result in results for node in result.nodes.values()]


def job_for(graph: Graph, action: str = "step", **fields: Json) -> dict[str, Json]:
    """Write a graph as a job. The `fields` go on every node."""
    plan = [
        {
            "id": node.name,
            "action": action,
            "input": {"name": node.name, **({"seconds": node.seconds} if node.seconds else {})},
            "depends_on": list(node.after),
            **fields,
        }
        for node in graph.nodes
    ]
    return {"plan": plan}


@asynccontextmanager
async def start(**sections: Json) -> AsyncIterator[Fleet]:
    with fresh_processes() as processes:
        settings = {"redis": {"url": processes.redis()}, "toolbox": {"modules": "benchmarks.tools"}}
        (processes.folder / "pentabus.yaml").write_text(json.dumps(settings | sections))
        processes.python("coordinator", "pentabus", "coordinator")
        for role in ROLES:
            processes.python(role, "pentabus", "worker", "--role", role)
        for member in MEMBERS:
            processes.expect(member, "ready (pid")
        async with AsyncClient(settings=load_settings(processes.folder)) as client:
            yield Fleet(client, processes)
