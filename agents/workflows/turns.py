"""Take a workflow's turns. Its code stays in memory between them, and is replayed if it is not."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from pentabus.agents.attempt import Attempt
from pentabus.agents.tools.toolbox import Tool
from pentabus.agents.tools.toolbox.results import encode
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.agents.workflows.definition import Workflow
from pentabus.agents.workflows.instance import Instance
from pentabus.agents.workflows.kept import Kept, Place
from pentabus.shared.errors import UnknownJobError
from pentabus.shared.messages import Done, Expand, Failed, Outcome, Wait, epoch_of
from pentabus.shared.plans.workflows import (
    ONCE,
    PROGRAM,
    FlowState,
    FlowTurn,
    StepResult,
    history_field,
)
from pentabus.shared.records import NodeDef, step_result
from pentabus.shared.redis import bus
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json, shorten

_SECONDS_A_STEP = 0.01  # of a replay, on top of a turn's timeout
_LONGEST_ERROR = 20_000


class Workflows:
    def __init__(self, settings: Settings, tools: Mapping[str, Tool]) -> None:
        self._settings, self._tools, self._secrets = settings, tools, Secrets(settings)
        self._kept = Kept()

    def close(self) -> None:
        self._kept.close()

    async def start(self, attempt: Attempt, tool: Workflow, given: Json) -> Outcome:
        assignment, limits = attempt.assignment, self._settings.limits
        timeout = assignment.node.timeout or tool.options.timeout
        state = FlowState(time.time(), attempt.idempotency_key, tool.name != PROGRAM, timeout)
        state.nested, state.upgraded_at = assignment.trusted, 0
        state.started_at += assignment.skipped
        text = encode(given := tool.with_defaults(given, limits), limits, "the input")
        await attempt.start(resolved=None if given == assignment.node.input else text)
        async with self._kept.use(attempt, assignment.path, 0) as place:
            self._kept.discard(place)
            instance = self.instance(attempt, tool, given, state)
            turn = await self._turn(attempt, place, instance, state, (), ())
        if isinstance(turn, Failed):
            return turn
        if turn.ending and turn.ending.how == "returned" and not turn.published:
            return Done(turn.ending.text)
        if turn.ending and turn.ending.how == "raised" and not turn.published:
            return Failed(turn.ending.text)
        turn.start, turn.input = state, text
        return Expand(turn=turn)

    async def go_on(self, attempt: Attempt, tool: Workflow, state: FlowState) -> Outcome:
        """An instance that took the last turn needs only the news that came with the assignment."""
        path, news = attempt.assignment.path.rpartition(".")[0], attempt.assignment.news
        async with self._kept.use(attempt, path, state.runs) as place:
            if (instance := self._current(attempt, place, state)) and news is not None:
                turn = await self._turn(attempt, place, instance, state, (), news)
            elif attempt.behind:  # Redis does not hold this history yet
                return Wait()
            else:
                if place.instance is None:
                    await attempt.start()  # so that a crash in the replay is counted
                turn = await self._replay(attempt, place, tool, state, state.heard)
        if isinstance(turn, Failed):
            return turn
        if attempt.assignment.steps and not attempt.started:
            turn.runs_on = self._where_to_run(turn)
        return Expand(turn=turn)

    def _where_to_run(self, turn: FlowTurn) -> Literal["loop", "thread"] | None:
        if len(turn.steps) != 1 or turn.dropped or turn.ending:
            return None
        if (action := turn.steps[0].node.action) == ONCE:
            return "loop"
        tool = self._tools.get(action or "")
        if tool is None or tool.spec.queue != "executor":
            return None
        return "thread" if tool.spec.threaded else "loop"

    async def once(self, attempt: Attempt, tool: Workflow, state: FlowState) -> Tool | Outcome:
        """Find the function of a `flow.once`. Only the workflow's code has it."""
        path, _, id = attempt.assignment.path.rpartition(".")
        async with self._kept.use(attempt, path, state.runs) as place:
            self._current(attempt, place, state)
            if place.instance is None or not (found := place.instance.once(id)):
                if attempt.behind:
                    return Wait()
                turn = await self._replay(attempt, place, tool, state, state.told)
                if isinstance(turn, Failed):
                    return turn
                instance = place.instance
                in_step = instance and instance.journal.position == state.told
                place.token = state.token if in_step else None
                found = instance.once(id) if instance else None
        return found or Failed("its workflow no longer waits for it", cause="escalated")

    def instance(self, attempt: Attempt, tool: Workflow, given: Json, state: FlowState) -> Instance:
        job, lent, limits = attempt.assignment.job, attempt.caller.variables, self._settings.limits
        variables = None if lent is None else lent.copy()
        return Instance(job, tool, given, state, self._tools, limits, variables)

    def _current(self, attempt: Attempt, place: Place, state: FlowState) -> Instance | None:
        """Return the kept instance if it took the last turn. Drop one that may have gone astray."""
        instance = place.instance
        took_last = state.token and place.token == state.token
        if instance and took_last and instance.journal.position == state.told:
            instance.confirm()
            place.line = attempt.behind
            return instance
        if attempt.behind:
            return None
        failed_over = place.epoch != epoch_of(attempt.assignment.token)  # data may have been lost
        is_ahead = place.line and not place.line.is_settled
        if instance and (failed_over or is_ahead or instance.contradicts(state)):
            self._kept.discard(place)
        return None

    async def _replay(
        self, attempt: Attempt, place: Place, tool: Workflow, state: FlowState, end: int
    ) -> FlowTurn | Failed:
        """Take a turn that ends at this position, with what the instance lacks read from Redis."""
        path, instance = attempt.assignment.path.rpartition(".")[0], place.instance
        position, known = (instance.journal.position, instance.known) if instance else (0, 0)
        heard = await _history(attempt, path, range(position + 1, end + 1))
        made = [f"{path}.{state.step_id(number)}" for number in range(known + 1, state.made + 1)]
        nodes = (await _read(attempt, {*heard, *made, *[path] * (instance is None)})).nodes
        instance = instance or self.instance(attempt, tool, nodes[path].arguments, state)
        recorded = [nodes[step].definition for step in made]
        news = [step_result(step, nodes[step].state, nodes[step].output) for step in heard]
        return await self._turn(attempt, place, instance, state, recorded, news)

    async def _turn(
        self,
        attempt: Attempt,
        place: Place,
        instance: Instance,
        state: FlowState,
        recorded: Sequence[NodeDef],
        news: Sequence[StepResult],
    ) -> FlowTurn | Failed:
        seconds = self._settings.toolbox.timeout_seconds + len(news) * _SECONDS_A_STEP
        token, secrets = attempt.assignment.token, self._secrets
        place.token, place.epoch = None, epoch_of(token)
        work = partial(instance.turn, state, recorded, news)
        turn = await self._kept.run(place, instance, work, seconds)
        place.token = token
        if isinstance(turn, Failed):
            self._kept.discard(place)
            turn.error = secrets.text(turn.error)
            return turn
        turn.published = {name: secrets.json(value) for name, value in turn.published.items()}
        if ending := turn.ending:
            self._kept.discard(place)
            if ending.how == "returned":
                ending.text = secrets.json(ending.text)
            elif ending.how == "raised":
                ending.text = shorten(secrets.text(ending.text), _LONGEST_ERROR)
        return turn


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
