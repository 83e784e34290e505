"""Celery's canvas, with Redis as broker and result backend.

As its guide to optimizing advises, short and long tasks have a worker each: a prefork pool with a
process per core and a deep prefetch, and a gevent pool for the tasks that sleep. Signatures are
immutable, so no result travels to the next task.
"""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter
from uuid import uuid4

from celery import Celery, Signature, chain, group  # type: ignore[import-untyped]

from benchmarks.graphs import Graph, Node
from benchmarks.processes import PATIENCE, fresh_processes
from benchmarks.systems import Run
from benchmarks.workloads import Workload

_POOLS = {
    "short": ["--pool", "prefork", "--prefetch-multiplier", "128"],
    "long": ["--pool", "gevent", "--concurrency", "1000"],
}

app = Celery("benchmark")
app.conf.update(worker_disable_rate_limits=True, worker_enable_remote_control=False)


@app.task  # type: ignore[untyped-decorator]
def step(name: str, seconds: float) -> dict[str, str]:
    if seconds:
        time.sleep(seconds)
    return {"node": name}


class Canvas:
    async def run(self, workload: Workload) -> Run:
        jobs = [uuid4().hex for _ in range(workload.jobs)]
        canvases = [_canvas(workload.graph, job) for job in jobs]
        started = perf_counter()
        for result in [canvas.apply_async() for canvas in canvases]:
            result.get(timeout=PATIENCE, interval=0.01)  # by default a group may sleep for 0.5 s
        seconds = perf_counter() - started
        ids = [f"{job}-{node.name}" for job in jobs for node in workload.graph.nodes]
        return Run(seconds, [app.backend.get_task_meta(id)["result"] for id in ids])


def _canvas(graph: Graph, job: str) -> Signature:
    def task(node: Node) -> Signature:
        queue = "long" if node.seconds else "short"
        return step.si(node.name, node.seconds).set(task_id=f"{job}-{node.name}", queue=queue)

    def join(kind: type[Signature], parts: list[Signature]) -> Signature:
        return kind(*parts) if len(parts) > 1 else parts[0]

    stages = [[join(chain, [*map(task, branch)]) for branch in stage] for stage in graph.stages]
    return join(chain, [join(group, stage) for stage in stages])


@asynccontextmanager
async def start() -> AsyncIterator[Canvas]:
    with fresh_processes() as processes:
        url = processes.redis()
        app.conf.update(broker_url=url, result_backend=url)
        celery = ["--app", __name__, "--broker", url, "--result-backend", url]
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        for queue, pool in _POOLS.items():
            processes.python(queue, "celery", *celery, "worker", "--queues", queue, *pool, *quiet)
        for queue in _POOLS:
            processes.expect(queue, "[queues]")
        try:
            yield Canvas()
        finally:
            # A result unsubscribes when it is collected, and would retry for ever with Redis gone.
            app.backend.result_consumer.stop()
            app.backend.result_consumer._pubsub = None
            app.close()
