"""DBOS, in this process, with async steps. Its database is SQLite, which is its default, or the
PostgreSQL that BENCHMARK_POSTGRES_URL names."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter

from dbos import DBOS

from benchmarks.graphs import Outline, outline_of, walk
from benchmarks.processes import fresh_processes
from benchmarks.systems import Run
from benchmarks.workloads import Workload


@DBOS.step()
async def step(name: str) -> dict[str, str]:
    return {"node": name}


@DBOS.workflow()
async def steps(outline: Outline) -> list[object]:
    return await walk(outline, step)


class Dbos:
    async def run(self, workload: Workload) -> Run:
        outline, started = outline_of(workload.graph), perf_counter()
        results = await asyncio.gather(*(steps(outline) for _ in range(workload.jobs)))
        return Run(perf_counter() - started, [output for one in results for output in one])


@asynccontextmanager
async def start() -> AsyncIterator[Dbos]:
    with fresh_processes() as processes:
        url = os.environ.get("BENCHMARK_POSTGRES_URL") or f"sqlite:///{processes.folder}/dbos.db"
        DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "WARNING"})
        await asyncio.to_thread(DBOS.launch)
        try:
            yield Dbos()
        finally:
            await asyncio.to_thread(DBOS.destroy)
