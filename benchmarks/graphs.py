"""Graphs of nodes that do nothing but sleep, in a form that every system can translate."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import count
from pathlib import Path
from typing import TypeAlias


@dataclass(frozen=True)
class Node:
    name: str
    seconds: float = 0
    after: tuple[str, ...] = ()


Branch: TypeAlias = Sequence[Node]  # nodes in a row
Stage: TypeAlias = Sequence[Branch]  # branches side by side; all end before the next stage starts
Outline: TypeAlias = list[list[list[str]]]  # stages, by the names of their nodes


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: Sequence[Node]
    stages: Sequence[Stage] = ()  # the same nodes, for systems that compose; a real graph has none

    @cached_property
    def critical_path(self) -> float:
        """The seconds that the graph would take with no overhead at all."""
        nodes = {node.name: node for node in self.nodes}
        ends: dict[str, float] = {}
        for name in TopologicalSorter({n.name: n.after for n in self.nodes}).static_order():
            start = max((ends[parent] for parent in nodes[name].after), default=0)
            ends[name] = start + nodes[name].seconds
        return max(ends.values())


def chain(length: int) -> Graph:
    return _staged([[0] * length])


def fan(width: int) -> Graph:
    return _staged([[0]], [[0]] * width, [[0]])


def sleepers(width: int, seconds: float) -> Graph:
    return _staged([[seconds]] * width)


def skew(long: float) -> Graph:
    """Two branches whose slow nodes are at opposite ends, which punishes running in lockstep."""
    short = [long / 10] * 3
    return _staged([[long, *short], [*short, long]], [[0]])


def recorded(file: Path, critical_path: float) -> Graph:
    """Read `{"tasks": [{"id", "parents", "seconds"}]}`, and scale its times to a critical path."""
    tasks = json.loads(file.read_bytes())["tasks"]
    names = {task["id"]: f"n{number}" for number, task in enumerate(tasks)}
    nodes = [
        Node(names[task["id"]], task["seconds"], tuple(names[id] for id in task["parents"]))
        for task in tasks
    ]
    scale = critical_path / Graph(nodes).critical_path
    return Graph([replace(node, seconds=node.seconds * scale) for node in nodes])


def outline_of(graph: Graph) -> Outline:
    return [[[node.name for node in branch] for branch in stage] for stage in graph.stages]


async def walk(outline: Outline, step: Callable[[str], Awaitable[object]]) -> list[object]:
    """Run a graph as a workflow's code would: a loop for a branch, and `gather` for a stage."""

    async def follow(branch: list[str]) -> list[object]:
        return [await step(name) for name in branch]

    outputs: list[object] = []
    for stage in outline:
        for branch in await asyncio.gather(*map(follow, stage)):
            outputs += branch
    return outputs


def _staged(*outline: Sequence[Sequence[float]]) -> Graph:
    """Build a graph from its stages, in which each branch is given as its nodes' seconds."""
    numbers = count()
    stages: list[Stage] = []
    for branches in outline:
        ends = tuple(branch[-1].name for branch in stages[-1]) if stages else ()
        stage = []
        for times in branches:
            branch: list[Node] = []
            for seconds in times:
                after = (branch[-1].name,) if branch else ends
                branch.append(Node(f"n{next(numbers)}", seconds, after))
            stage.append(branch)
        stages.append(stage)
    return Graph([node for stage in stages for branch in stage for node in branch], stages)
