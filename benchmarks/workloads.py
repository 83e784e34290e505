"""What is run, at what size, and by which systems."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from benchmarks import graphs
from benchmarks.graphs import Graph

PENTABUS, DURABLE, IN_MEMORY, CELERY, RQ, DBOS = (
    "pentabus",
    "langgraph",
    "langgraph-memory",
    "celery",
    "rq",
    "dbos",
)
SYSTEMS = {
    PENTABUS: "Pentabus",
    DURABLE: "LangGraph, durable",
    IN_MEMORY: "LangGraph, in memory",
    CELERY: "Celery",
    RQ: "RQ",
    DBOS: "DBOS",
}
WORKLOADS = ("chain", "fan", "many", "wait", "skew", "real")


@dataclass(frozen=True)
class Sizes:
    chain: int = 200
    fan: int = 1000
    jobs: int = 200
    sleepers: int = 500
    sleep_seconds: float = 1
    real_seconds: float = 4
    small_graph: int = 2000
    large_graph: int = 20_000
    waiting_jobs: int = 10_000
    idle_seconds: float = 10
    rows: int = 4000
    large_outputs: int = 300  # of a megabyte each
    endless_steps: int = 100_000


FULL = Sizes()
TINY = Sizes(
    chain=5,
    fan=10,
    jobs=4,
    sleepers=5,
    sleep_seconds=0.02,
    real_seconds=0.1,
    small_graph=5,
    large_graph=50,
    waiting_jobs=5,
    idle_seconds=0.1,
    rows=20,
    large_outputs=2,
    endless_steps=200,
)


@dataclass(frozen=True)
class Workload:
    name: str
    graph: Graph
    unit: Literal["ms a hop", "nodes/s", "s"] = "s"
    jobs: int = 1  # copies of the graph, submitted at once
    variant: str = ""  # it gets a row of its own
    note: str = ""  # it shares a row with the others of its name, and differs in this
    systems: Sequence[str] = (PENTABUS, DURABLE, IN_MEMORY, CELERY, RQ)

    @property
    def label(self) -> str:
        return f"{self.name}, {self.variant}" if self.variant else self.name

    def figure(self, seconds: float) -> float:
        """Turn the time of one run into the workload's unit."""
        nodes = self.jobs * len(self.graph.nodes)
        return {"ms a hop": 1000 * seconds / nodes, "nodes/s": nodes / seconds, "s": seconds}[
            self.unit
        ]


AS_CODE = "as a workflow"
PLAIN_DEF = "plain def tool"
SUBGRAPHS = "branches as subgraphs"


def many(sizes: Sizes) -> Workload:
    return Workload("many", graphs.fan(8), "nodes/s", sizes.jobs)


def synthetic(sizes: Sizes) -> Iterator[Workload]:
    # An RQ worker runs one job at a time, and RQ checks all of a join's parents as each one ends.
    all_but_rq = [PENTABUS, DURABLE, IN_MEMORY, CELERY]
    narrow = sizes.fan // 5
    fan, skew = graphs.fan(sizes.fan), graphs.skew(sizes.sleep_seconds)

    yield (chain := Workload("chain", graphs.chain(sizes.chain), "ms a hop"))
    yield Workload("fan", fan, "nodes/s", systems=all_but_rq)
    yield Workload("fan", graphs.fan(narrow), "nodes/s", note=f"{narrow} wide", systems=[RQ])
    yield Workload("fan", fan, "nodes/s", variant=PLAIN_DEF, systems=[PENTABUS])
    yield many(sizes)
    for workload in (chain, Workload("fan", fan, "nodes/s"), many(sizes)):
        yield replace(workload, variant=AS_CODE, systems=[PENTABUS, DBOS])
    yield Workload("wait", graphs.sleepers(sizes.sleepers, sizes.sleep_seconds), systems=all_but_rq)
    yield Workload("skew", skew)
    yield Workload("skew", skew, variant=SUBGRAPHS, systems=[DURABLE, IN_MEMORY])


def real(sizes: Sizes, folder: Path) -> Iterator[Workload]:
    for file in sorted(folder.glob("*.json")):
        graph = graphs.recorded(file, sizes.real_seconds)
        variant = f"{file.stem.partition('-')[0]} ({len(graph.nodes):,} nodes)"
        yield Workload("real", graph, variant=variant, systems=[PENTABUS])
