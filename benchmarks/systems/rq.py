"""RQ with `depends_on`: a job's nodes enqueued in bulk, and a worker per core that never forks."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import perf_counter
from uuid import uuid4

from redis import Redis
from rq import Queue, Worker
from rq.job import Job
from rq.queue import EnqueueData

from benchmarks.graphs import Graph
from benchmarks.processes import PATIENCE, BenchmarkError, fresh_processes
from benchmarks.systems import Run
from benchmarks.workloads import Workload


def step(name: str, seconds: float) -> dict[str, str]:
    if seconds:
        time.sleep(seconds)
    return {"node": name}


@dataclass
class Workers:
    queue: Queue

    async def run(self, workload: Workload) -> Run:
        batches = [_prepare(workload.graph, uuid4().hex) for _ in range(workload.jobs)]
        started = perf_counter()
        for batch in batches:
            self._submit(batch)
        for batch in batches:
            self._wait(self._job(batch[-1]), started + PATIENCE)
        seconds = perf_counter() - started
        jobs = [self._job(node) for batch in batches for node in batch]
        return Run(seconds, [result.return_value for job in jobs for result in job.results()])

    def _submit(self, batch: list[EnqueueData]) -> None:
        # The first nodes go last, so that workers do not contend with the rest's registration.
        roots = [
            self.queue.create_job(node.func, node.args, job_id=node.job_id)
            for node in batch
            if not node.depends_on
        ]
        for root in roots:
            root.save()
        self.queue.enqueue_many(node for node in batch if node.depends_on)
        for root in roots:
            self.queue.enqueue_job(root)

    def _wait(self, job: Job, deadline: float) -> None:
        while job.latest_result() is None:
            if perf_counter() > deadline:
                raise BenchmarkError("an RQ job never ended")
            time.sleep(0.02)
            # When two workers release dependants at once, RQ leaves some for its maintenance pass,
            # minutes away. Making that part of the pass here spares it the stall.
            self.queue.ready_job_registry.cleanup()

    def _job(self, node: EnqueueData) -> Job:
        return Job(node.job_id, connection=self.queue.connection)


def _prepare(graph: Graph, job: str) -> list[EnqueueData]:
    return [
        Queue.prepare_data(
            step,
            (node.name, node.seconds),
            job_id=f"{job}-{node.name}",
            depends_on=[f"{job}-{name}" for name in node.after] or None,
        )
        for node in graph.nodes
    ]


@asynccontextmanager
async def start() -> AsyncIterator[Workers]:
    with fresh_processes() as processes:
        url = processes.redis()
        options = ["--url", url, "--worker-class", "rq.worker.SimpleWorker", "--quiet"]
        count = max(2, os.cpu_count() or 0)
        for number in range(count):
            processes.python(f"worker-{number}", "rq.cli", "worker", *options)
        with Redis.from_url(url, socket_timeout=None) as redis:
            processes.wait_until(lambda: Worker.count(redis) == count, "a worker did not start")
            yield Workers(Queue(connection=redis))
