"""The systems under test. Each is imported only when chosen, and says how it is configured."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from benchmarks.workloads import CELERY, DBOS, DURABLE, PENTABUS, RQ, Workload


@dataclass(frozen=True)
class Run:
    seconds: float  # from before the first submission until the last job's result is in hand
    outputs: Sequence[object]  # what every node returned, gathered after the clock has stopped


class System(Protocol):
    async def run(self, workload: Workload) -> Run: ...


def start(name: str) -> AbstractAsyncContextManager[System]:
    if name == PENTABUS:
        from benchmarks.systems import pentabus

        return pentabus.start()
    if name == CELERY:
        from benchmarks.systems import celery

        return celery.start()
    if name == DBOS:
        from benchmarks.systems import dbos

        return dbos.start()
    if name == RQ:
        from benchmarks.systems import rq

        return rq.start()
    from benchmarks.systems import langgraph

    return langgraph.start(durable=name == DURABLE)
