"""Take a workflow's turns. Its code stays in memory between them, and is replayed if it is not."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial

from pentabus.agents.attempt import Attempt
from pentabus.agents.toolbox import Tool
from pentabus.agents.toolbox.results import encode
from pentabus.agents.toolbox.threads import Threads
from pentabus.agents.workflows.definition import Workflow
from pentabus.agents.workflows.flow import Flow
from pentabus.agents.workflows.instance import Instance
from pentabus.shared.errors import UnknownJobError, describe
from pentabus.shared.messages import Expand, Failed, Outcome, epoch_of
from pentabus.shared.plans.flows import PROGRAM, FlowState, StepResult, history_field, step_id
from pentabus.shared.records import Snapshot, StoredNode
from pentabus.shared.redis import bus
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json

_MOST_KEPT = 2000
_THREADS = 8
_SECONDS_A_STEP = 0.01  # of a replay, on top of a turn's timeout

_Key = tuple[str, str, float | None, str]  # job, inbox entry, time of its last resume, and path


class Workflows:
    def __init__(self, settings: Settings, tools: Mapping[str, Tool]) -> None:
        self._settings, self._tools = settings, tools
        self._threads = Threads(_THREADS)
        self._kept: dict[_Key, Instance] = {}  # the one that has waited longest is first

    def close(self) -> None:
        for instance in self._kept.values():
            self._discard(instance)
        self._threads.close()

    async def start(self, attempt: Attempt, tool: Workflow, given: Json) -> Outcome:
        assignment = attempt.assignment
        timeout = assignment.node.timeout or tool.options.timeout
        state = FlowState(time.time(), attempt.idempotency_key, tool.name != PROGRAM, timeout)
        text = encode(given, self._settings.limits, "the input")
        await attempt.start(resolved=None if given == assignment.node.input else text)
        instance = self.instance(attempt, tool, given, state)
        turn = partial(instance.turn, state, (), ())
        outcome = await self._run(attempt, assignment.path, instance, turn, 0)
        if isinstance(outcome, Expand) and outcome.turn:
            outcome.turn.start, outcome.turn.input = state, text
        return outcome

    async def go_on(self, attempt: Attempt, tool: Workflow, state: FlowState) -> Outcome:
        """An instance that took the last turn needs only the news that came with the assignment."""
        path, news = attempt.assignment.path.rpartition(".")[0], attempt.assignment.news
        instance = self._kept.pop(_key(attempt, path), None)
        if instance and instance.token == state.token:
            instance.confirm()
            if news is not None:
                turn = partial(instance.turn, state, (), news)
                return await self._run(attempt, path, instance, turn, len(news))
        elif instance and epoch_of(instance.token or "0") != epoch_of(attempt.assignment.token):
            self._discard(instance)  # a failover may have lost some of what it has seen
            instance = None
        if instance is None:
            await attempt.start()  # so that a long replay keeps its lease, and a crash is counted
        position, known = (instance.position, instance.known) if instance else (0, 0)
        heard = await _history(attempt, path, range(position + 1, state.heard + 1))
        made = [f"{path}.{step_id(number)}" for number in range(known + 1, state.made + 1)]
        nodes = (await _read(attempt, {*heard, *made, *[path] * (instance is None)})).nodes
        instance = instance or self.instance(attempt, tool, nodes[path].arguments, state)
        recorded = [nodes[step].definition for step in made]
        turn = partial(instance.turn, state, recorded, [result_of(nodes[step]) for step in heard])
        return await self._run(attempt, path, instance, turn, len(heard))

    def instance(self, attempt: Attempt, tool: Workflow, given: Json, state: FlowState) -> Instance:
        flow = Flow(attempt.assignment.job, state, self._tools, self._settings.limits)
        lent = attempt.caller.variables
        return Instance(tool, given, flow, None if lent is None else lent.copy())

    async def _run(
        self,
        attempt: Attempt,
        path: str,
        instance: Instance,
        turn: Callable[[], Outcome],
        steps: int,
    ) -> Outcome:
        seconds = self._settings.toolbox.timeout_seconds + steps * _SECONDS_A_STEP
        try:
            async with self._threads.slots, asyncio.timeout(seconds):
                outcome = await self._threads.run(partial(_guarded, instance, turn))
        except TimeoutError:
            return Failed(f"its code ran for {seconds:g} s without awaiting a step")
        if isinstance(outcome, Expand):
            instance.token = attempt.assignment.token
            if older := self._kept.pop(key := _key(attempt, path), None):
                self._discard(older)
            self._kept[key] = instance
            if len(self._kept) > _MOST_KEPT:
                self._discard(self._kept.pop(next(iter(self._kept))))
        return outcome

    def _discard(self, instance: Instance) -> None:
        self._threads.run(partial(_guarded, instance, partial(Failed, "discarded")))


def result_of(step: StoredNode) -> StepResult:
    own = step.state
    output = step.output if own.status == "done" else None
    interrupted = own.status == "interrupted"
    return StepResult(step.definition.node.id, own.ended_at or 0, output, own.error, interrupted)


def _guarded(instance: Instance, turn: Callable[[], Outcome]) -> Outcome:
    try:
        outcome = turn()
        if not isinstance(outcome, Expand):
            instance.close()
    except BaseException as error:  # such as a SystemExit, which must not end the worker
        return Failed(describe(error))
    return outcome


def _key(attempt: Attempt, path: str) -> _Key:
    assignment = attempt.assignment
    return assignment.job, assignment.entry, assignment.resumed_at, path


async def _history(attempt: Attempt, path: str, positions: range) -> list[str]:
    """Return the paths of the steps at these positions."""
    redis, names = attempt.link.redis, [history_field(path, n).encode() for n in positions]
    ids = await redis.retry(bus.read_fields, redis, attempt.assignment.job, names)
    return [f"{path}.{ids[name].decode()}" for name in names]


async def _read(attempt: Attempt, paths: set[str]) -> Snapshot:
    redis, job = attempt.link.redis, attempt.assignment.job
    if (snapshot := await redis.retry(bus.read_nodes, redis, job, paths)) is None:
        raise UnknownJobError(f'Redis no longer holds the job "{job}"')
    return await redis.retry(attempt.link.stored.fill_snapshot, snapshot)
