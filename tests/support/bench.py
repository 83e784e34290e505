"""An Executor with no bus behind it: what an attempt would send is only recorded."""

import asyncio
from concurrent.futures import Future
from types import SimpleNamespace

from pentabus.agents.attempt import Attempt
from pentabus.agents.executor.handler import Executor
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.shared.configuration import settings_from
from pentabus.shared.messages import Assignment, Done, Failed
from pentabus.shared.plan import Node
from pentabus.shared.values import dump, load


class RecordedAttempt(Attempt):
    def __init__(self, assignment, bench):
        super().__init__(assignment, None, None)
        self.bench = bench

    async def start(self, **fields):
        self.bench.starts.append(SimpleNamespace(**fields))

    def watch(self, task, tool, seconds):
        pass

    def emit(self, type, text=None, data=None):
        self.bench.notes.append(SimpleNamespace(text=text, data=data))

    def variable(self, scope, name):
        future = Future()
        future.set_result(self.bench.committed.get((scope, name)))
        return future


class Bench:
    def __init__(self, folder, tools=(), **sections):
        self.settings = settings_from(sections, folder)
        self.executor = Executor(self.settings, Toolbox(self.settings, tools))
        self.starts, self.notes, self.committed = [], [], {}

    def attempt(self, node, scope=None, path="n", **fields):
        values = {name: dump(value) for name, value in (scope or {}).items()}
        node = Node.model_validate({"id": "n", **node})
        assignment = Assignment(
            "1", "j", "1-0", path, node, uses=list(values), values=values, **fields
        )
        return RecordedAttempt(assignment, self)

    async def handle(self, node, scope=None, **fields):
        return await self.executor.handle(self.attempt(node, scope, **fields))

    def begin(self, node):
        attempt = self.attempt(node)
        return attempt, asyncio.create_task(self.executor.handle(attempt))

    async def output(self, action, **arguments):
        outcome = await self.handle({"action": action, "input": arguments})
        assert isinstance(outcome, Done), outcome
        return load(outcome.output)

    async def error(self, action, **arguments):
        outcome = await self.handle({"action": action, "input": arguments})
        assert isinstance(outcome, Failed), outcome
        return outcome.error
