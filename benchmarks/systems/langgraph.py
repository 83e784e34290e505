"""LangGraph, in this process: with a checkpoint in SQLite before every step, or with none.

Nodes are async, and a wide stage fans out with `Send`, as its docs advise. The state holds only the
latest output, so that checkpoints stay small. Compiling a graph counts as start-up.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from time import perf_counter
from typing import Annotated, Any, TypeAlias, TypedDict
from uuid import uuid4

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from benchmarks.graphs import Branch, Node, Stage
from benchmarks.processes import fresh_processes
from benchmarks.systems import Run
from benchmarks.workloads import SUBGRAPHS, Workload


class State(TypedDict):
    node: Annotated[str, lambda old, new: new]


Builder: TypeAlias = StateGraph[State, None, State, State]


class LangGraph:
    def __init__(self, saver: AsyncSqliteSaver | None) -> None:
        self._saver = saver
        self._outputs: list[State] = []

    async def run(self, workload: Workload) -> Run:
        graph = self._build(workload).compile(checkpointer=self._saver)
        options: dict[str, Any] = {"durability": "sync"} if self._saver else {}
        self._outputs = []
        started = perf_counter()
        await asyncio.gather(
            *(
                graph.ainvoke({"node": ""}, {"configurable": {"thread_id": uuid4().hex}}, **options)
                for _ in range(workload.jobs)
            )
        )
        return Run(perf_counter() - started, self._outputs)

    def _build(self, workload: Workload) -> Builder:
        builder, ends = StateGraph(State), [START]
        for stage in workload.graph.stages:
            if len(stage) > 1 and all(len(branch) == 1 for branch in stage):
                ends = [self._add_fan(builder, stage, ends)]
            else:
                add = self._add_subgraph if workload.variant == SUBGRAPHS else self._add_branch
                ends = [add(builder, branch, ends) for branch in stage]
        return builder

    # Each of the next three adds nodes after those named, and returns the name of the last.

    def _add_fan(self, builder: Builder, stage: Stage, after: list[str]) -> str:
        name, (source,) = stage[0][0].name, after

        async def send(state: State) -> list[Send]:
            return [Send(name, {"name": node.name, "seconds": node.seconds}) for (node,) in stage]

        async def receive(state: Any) -> State:
            return await self._step(Node(**state), state)

        builder.add_node(name, receive)
        builder.add_conditional_edges(source, send, [name])
        return name

    def _add_branch(self, builder: Builder, branch: Branch, after: list[str]) -> str:
        for node in branch:
            builder.add_node(node.name, partial(self._step, node))
            _link(builder, after, node.name)
            after = [node.name]
        return branch[-1].name

    def _add_subgraph(self, builder: Builder, branch: Branch, after: list[str]) -> str:
        if len(branch) == 1:
            return self._add_branch(builder, branch, after)
        inner = StateGraph(State)
        name = self._add_branch(inner, branch, [START])
        builder.add_node(name, inner.compile())
        _link(builder, after, name)
        return name

    async def _step(self, node: Node, state: State) -> State:
        if node.seconds:
            await asyncio.sleep(node.seconds)
        self._outputs.append(output := State(node=node.name))
        return output


def _link(builder: Builder, after: list[str], name: str) -> None:
    builder.add_edge(after if len(after) > 1 else after[0], name)  # a list waits for all of them


@asynccontextmanager
async def start(durable: bool) -> AsyncIterator[LangGraph]:
    if not durable:
        yield LangGraph(None)
        return
    with fresh_processes() as processes:
        async with AsyncSqliteSaver.from_conn_string(str(processes.folder / "saved.db")) as saver:
            yield LangGraph(saver)
