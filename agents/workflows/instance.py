"""One run of a workflow's code in this process, fed with its history one result at a time."""

import asyncio
import inspect
import json
import traceback
from collections import defaultdict, deque
from collections.abc import Sequence
from contextvars import Context
from functools import partial
from pathlib import Path

from pentabus.agents.toolbox.results import encode
from pentabus.agents.workflows.definition import Workflow
from pentabus.agents.workflows.flow import CallFailed, Flow, Step
from pentabus.agents.workflows.loop import NOT_DURABLE
from pentabus.shared.errors import InputError, describe
from pentabus.shared.messages import Done, Expand, Failed
from pentabus.shared.plan import Node
from pentabus.shared.plans.flows import PROGRAM, FlowState, FlowTurn, NewStep, StepResult, step_id
from pentabus.shared.records import NodeDef
from pentabus.shared.values import Json, dump, load, shorten

_REMEDY = "Put the old code back, restart the workers, and resume the job"
_CLOSING_ROUNDS = 20  # for `finally` blocks that go on awaiting


class _ChangedError(Exception):
    """The code does not make the calls that were recorded."""


class Instance:
    """Its methods run the user's code, so call them on a thread, and one at a time."""

    def __init__(self, tool: Workflow, given: Json, flow: Flow, variables: Context | None) -> None:
        self.position = 0  # how much of the history the code has seen
        self.known = 0  # how many of the recorded steps it has been checked against
        self.token: str | None = None  # of its last turn, which may not have been committed
        self._tool, self._given, self._flow, self._variables = tool, given, flow, variables
        self._main: asyncio.Task[Json] | None = None
        self._new: list[Step] = []  # asked for, and not known to be recorded
        self._open: dict[str, Step] = {}  # recorded, by id
        self._dropped: dict[str, int] = {}
        self._last: str | None = None  # the id of the step that it heard of last

    def confirm(self) -> None:
        """Its last turn was committed."""
        for step in self._new:
            self._adopt(step, step.node.id)
        self._new, self._dropped = [], {}

    def turn(
        self,
        state: FlowState,
        recorded: Sequence[NodeDef],
        news: Sequence[StepResult],
        run_functions: bool = True,
    ) -> Done | Failed | Expand:
        """`recorded` are the steps past `known`, and `news` is the history past `position`."""
        waiting: defaultdict[int, list[NodeDef]] = defaultdict(list)
        for definition in recorded:
            waiting[definition.round].append(definition)
        try:
            main = self._main = self._main or self._begin()
            self._recognise(waiting, state)
            for result in news:
                if main.done():
                    break
                self._hear(result)
                if self.position <= state.told:
                    self._recognise(waiting, state)
            for definition in (one for listed in waiting.values() for one in listed):
                raise _ChangedError(_changed(definition, None))
            return self._ending(main) if main.done() else self._next(state, run_functions)
        except _ChangedError as error:
            raised = main.done() and not main.cancelled() and main.exception()
            ending = self._ending(main) if raised else None
            cause = f", as it raised {ending.error}" if isinstance(ending, Failed) else ""
            return Failed(f"{error}{cause}. {_REMEDY}", cause="escalated")
        except InputError as error:
            return Failed(str(error))

    def close(self) -> None:
        """Unwind the code. Whatever it still asks for is not sent."""
        loop, self._flow._closed = self._flow._loop, True
        for _ in range(_CLOSING_ROUNDS):
            if not loop.tasks:
                break
            for task in list(loop.tasks):
                task.cancel()
            loop.settle()

    def _begin(self) -> asyncio.Task[Json]:
        begun = self._tool.begin(self._flow, self._tool.signature.bind(self._given))
        main = self._flow._loop.create_task(begun, context=self._variables)
        self._settle()
        return main

    def _hear(self, result: StepResult) -> None:
        loop, self._last = self._flow._loop, result.id
        self.position, loop.now = self.position + 1, max(loop.now, result.at)
        self._dropped.pop(result.id, None)
        if (step := self._open.pop(result.id, None)) and not step.future.done():
            if result.output is None:
                action, error = step.node.action or "", result.error or ""
                step.future.set_exception(CallFailed(action, error, result.interrupted))
            else:
                step.future.set_result(load(result.output))
            self._settle()

    def _settle(self) -> None:
        self._flow._loop.settle()
        asked, self._flow._asked = self._flow._asked, []
        for step in asked:
            if not step.future.cancelled():
                step.position, step.after = self.position, self._last
                step.future.add_done_callback(partial(self._note_end, step))
                self._new.append(step)

    def _note_end(self, step: Step, future: asyncio.Future[Json]) -> None:
        if future.cancelled():
            step.dropped_at = self.position
            if self._open.get(id := step.node.id) is step:
                self._dropped[self._open.pop(id).node.id] = self.position

    def _adopt(self, step: Step, id: str) -> None:
        step.node.id, self.known = id, self.known + 1
        if step.dropped_at is None:
            self._open[id] = step
        else:
            self._dropped[id] = step.dropped_at

    def _recognise(self, waiting: dict[int, list[NodeDef]], state: FlowState) -> None:
        """Pair the code's calls with the recorded ones. Those of one moment may be in any order."""
        if not state.made:  # it is the first turn
            return
        calls: defaultdict[tuple[int, str], deque[Step]] = defaultdict(deque)
        for step in (step for step in self._new if step.position <= state.told):
            calls[step.position, _call(step.node)].append(step)
        self._new = [step for step in self._new if step.position > state.told]
        lacking = []
        for position in {self.position, *(position for position, _ in calls)} & waiting.keys():
            for definition in waiting.pop(position):
                if equal := calls.get((position, _call(definition.node))):
                    self._adopt(equal.popleft(), definition.node.id)
                else:
                    lacking.append(definition)
        extra = next((step for steps in calls.values() for step in steps), None)
        if lacking or extra:
            raise _ChangedError(_changed(lacking[0] if lacking else None, extra))

    def _next(self, state: FlowState, run_functions: bool) -> Expand | Failed:
        if not (self._new or self._open):
            return Failed(NOT_DURABLE.format(what="what it waits for now"))
        turn = FlowTurn(dropped=dict(self._dropped), told=self.position)
        for number, step in enumerate(self._new, state.made + 1):
            step.node.id = step_id(number)
            turn.steps.append(new := NewStep(step.node, step.position, step.after))
            if step.dropped_at is not None:
                turn.dropped[step.node.id] = step.dropped_at
            elif step.function and run_functions:
                self._run_once(step, new)
        return Expand(turn=turn)

    def _run_once(self, step: Step, new: NewStep) -> None:
        assert step.function
        try:
            output = step.function()
            output = asyncio.run(output) if inspect.iscoroutine(output) else output
            new.output = encode(output, self._flow._limits)
        except Exception as error:
            new.error = describe(error)

    def _ending(self, main: asyncio.Task[Json]) -> Done | Failed:
        if main.cancelled():
            return Failed("its code was cancelled from inside")
        if (error := main.exception()) is None:
            return Done(encode(main.result(), self._flow._limits))
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = describe(error)
        if "attached to a different loop" in text:
            text = NOT_DURABLE.format(what="a future of another event loop")
        own = getattr(inspect.getmodule(self._tool), "__file__", None)
        own = None if self._tool.name == PROGRAM else own  # its error names the program's line
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == own]
        return Failed(f"{text} ({Path(own).name}, line {lines[-1]})" if own and lines else text)


def _call(node: Node) -> str:
    return json.dumps([node.action, node.input], sort_keys=True)


def _changed(recorded: NodeDef | None, step: Step | None) -> str:
    def shown(made: NodeDef | Step | None) -> str:
        return shorten(f"{made.node.action} {dump(made.node.input)}", 500) if made else "no call"

    place = recorded.node.id if recorded else f"after {(step and step.after) or 'the start'}"
    return (
        f"its code no longer makes the recorded calls. {place} was "
        f"{shown(recorded)}, and is now {shown(step)}"
    )
