"""One run of a workflow's code in this process, fed with its history one result at a time."""

import inspect
import traceback
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextvars import Context
from pathlib import Path

from pentabus.agents.tools.toolbox import Tool
from pentabus.agents.tools.toolbox.results import encode
from pentabus.agents.workflows import matching
from pentabus.agents.workflows.definition import Workflow
from pentabus.agents.workflows.event_task import EventTask, watch
from pentabus.agents.workflows.flow import CallFailed, ContinueAsNew, Flow
from pentabus.agents.workflows.journal import Step
from pentabus.agents.workflows.loop import NOT_DURABLE, FlowTask
from pentabus.shared.errors import InputError, describe
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Failed
from pentabus.shared.plans.workflows import (
    CANCEL,
    ONCE,
    PROGRAM,
    Ending,
    FlowState,
    FlowTurn,
    NewStep,
    StepResult,
)
from pentabus.shared.records import NodeDef
from pentabus.shared.values import Json, dump, load

_REMEDY = "Put the old code back, restart the workers, and resume the job"
_CLOSING_ROUNDS = 20  # for `finally` blocks that go on awaiting
_CLOSING_CALLBACKS = 100  # for each task


class _ChangedError(Exception):
    """The code does not make the calls that were recorded."""


class Instance:
    """Its methods run the user's code, so call them on a thread, and one at a time."""

    def __init__(
        self,
        job: str,
        tool: Workflow,
        given: Json,
        state: FlowState,
        tools: Mapping[str, Tool],
        limits: Limits,
        variables: Context | None = None,
    ) -> None:
        self._flow = Flow(job, state, tools, limits)
        self.journal = self._flow._journal
        self.known = 0  # how many of the recorded steps it has been checked against
        self._tool, self._given, self._limits, self._variables = tool, given, limits, variables
        self._main: FlowTask | None = None
        self._new: list[Step] = []  # asked for, and not known to be recorded
        self._swept: set[FlowTask] = set()
        self._continued: BaseException | None = None  # raised by a task that nothing awaits

    def confirm(self) -> None:
        """Its last turn was committed."""
        for step in self._new:
            self._adopt(step, step.node.id)
        self._new = []

    def contradicts(self, state: FlowState) -> bool:
        """Say whether it has taken a patch in a turn that other code has since taken without."""
        taken = ((name, at) for name, at in self.journal.patches.items() if at is not None)
        return any(at <= state.told and name not in state.patches for name, at in taken)

    def turn(
        self, state: FlowState, recorded: Sequence[NodeDef], news: Sequence[StepResult]
    ) -> FlowTurn | Failed:
        """`recorded` are the steps past `known`, and `news` is the history past its position."""
        self.journal.state = state
        waiting: defaultdict[int, list[NodeDef]] = defaultdict(list)
        for definition in recorded:
            waiting[definition.round].append(definition)
        try:
            self._main = self._main or self._begin()
            self._settle()
            self._recognise(waiting)
            for result in news:
                if self._finished:
                    break
                self._hear(result)
                self._recognise(waiting)
            for definition in (one for listed in waiting.values() for one in listed):
                raise _ChangedError(matching.difference(definition.node.id, definition.node, None))
            return self._next(state)
        except _ChangedError as error:
            ending = self._ending() if self._main and self._main.done() else None
            cause = f", as it raised {ending.text}" if ending and ending.how == "raised" else ""
            return Failed(f"{error}{cause}. {_REMEDY}", cause="escalated")
        except InputError as error:
            return Failed(str(error))

    def once(self, id: str) -> Tool | None:
        """Return the function of an open `flow.once`, as a tool. This runs none of the code."""
        if (step := self.journal.open.get(id)) is None or step.function is None:
            return None
        return Tool(*step.function, name=ONCE, idempotent=True, retry=0)

    def close(self) -> None:
        """Unwind the code, and free its values. Whatever it still asks for is not sent."""
        journal, loop = self.journal, self.journal.loop
        journal.closed, loop.allowance = True, _CLOSING_CALLBACKS * (len(loop.tasks) + 1)
        try:
            for _ in range(_CLOSING_ROUNDS if loop.tasks else 0):
                for task in list(loop.tasks):
                    task.cancel()
                loop.settle()
        finally:
            if self._main and self._main.done() and not self._main.cancelled():
                traceback.clear_frames(getattr(self._main.exception(), "__traceback__", None))
            journal.close()
            self._flow._continuing = self._continued = None
            self._main, self._given, self._new, self._swept = None, None, [], set()

    @property
    def _finished(self) -> bool:
        """Whether the main task has ended, and no other has a clean-up left to make."""
        if not (self._main and self._main.done()):
            return False
        waits = self.journal.open or any(not step.done() for step in self._new)
        return not (self.journal.loop.tasks and waits)

    def _begin(self) -> FlowTask:
        arguments = self._tool.signature.receive(self._given, trusted=True)
        begun = self._tool.begin(self._flow, arguments)
        return self.journal.loop.create_task(begun, context=self._variables)

    def _hear(self, result: StepResult) -> None:
        journal, loop = self.journal, self.journal.loop
        journal.position, journal.last = journal.position + 1, result.id
        loop.now, unread = max(loop.now, result.at), None
        if result.id.startswith(CANCEL) and self._main:
            self._main.cancel()
        elif (step := journal.open.pop(result.id, None)) is None:
            return
        elif step.dropped_at is not None:
            step.end_cancel()
        elif result.output is None:
            action, error = step.node.action or "", result.error or "it was cancelled"
            step.set_exception(CallFailed(action, error, result.interrupted))
        else:
            step.exact, unread = result.exact, self._left_unread(step)
            step.set_result(load(result.output))
        self._settle()
        if unread:
            unread.goes_on, unread.on_end = True, None

    def _left_unread(self, step: Step) -> EventTask | None:
        """If an event ends a task that nothing awaits, let that task give it back."""
        journal, main = self.journal, self._main
        lineage = () if step.task is None or journal.before_upgrade else step.task.lineage()
        task: EventTask | None = next((one for one in lineage if not one.is_awaited), None)
        if not (task and main) or task is main or task.goes_on or task not in journal.loop.tasks:
            return None
        bare = getattr(task.get_coro(), "cr_code", None) is Flow.event.__code__
        above = [] if bare else [main, *(one for one in task.lineage() if one is not task)]
        is_unchanged = watch(above, (Flow, Step, Tool))
        acts, gather = journal.loop.acts, task.gather

        def on_end() -> None:
            returned, value = task.peek()
            if returned and acts == journal.loop.acts and is_unchanged():
                task.give_back = step.drop
                if gather:  # once that has failed, nothing can read the task
                    gather.add_done_callback(lambda _: task.cancel())
                if bare or value is not None:  # else it was there to use the event up
                    journal.unread = [one for one in (*journal.unread, task) if one.give_back]

        task.on_end = on_end
        return task

    def _settle(self) -> None:
        """Like `asyncio.run`, cancel the tasks that the main one leaves, and let them unwind."""
        journal, loop = self.journal, self.journal.loop
        loop.settle()
        task = self._flow._continuing
        if self._main and task and task._log_traceback:  # nothing has passed its exception on
            self._flow._continuing, self._continued = None, task.exception()
            self._main.cancel()
            loop.settle()
        while self._main and self._main.done():
            if not (left := [t for t in loop.tasks if not t.cleans_up and t not in self._swept]):
                break
            self._swept.update(left)
            journal.leaving = True
            for task in left:
                task.cancel()
            journal.leaving = False
            loop.settle()
        for task in journal.unread if self._main and self._main.done() else ():
            task.cancel()
        asked, journal.asked = journal.asked, []
        for step in (step for step in asked if not step.cancelled()):
            step.sent = True
            self._new.append(step)

    def _adopt(self, step: Step, id: str) -> None:
        step.node.id, self.known = id, self.known + 1
        if not step.done():
            self.journal.open[id] = step

    def _recognise(self, waiting: dict[int, list[NodeDef]]) -> None:
        """Pair the code's calls with the recorded ones. Those of one moment may be in any order."""
        journal = self.journal
        if not (waiting or (self._new and journal.is_recorded(self._new[0].position))):
            return
        calls: defaultdict[int, matching.Calls] = defaultdict(matching.Calls)
        for step in (step for step in self._new if journal.is_recorded(step.position)):
            calls[step.position].add(step)
        self._new = [step for step in self._new if not journal.is_recorded(step.position)]
        for position in sorted({journal.position, *calls}):
            lacking = None
            for node in (definition.node for definition in waiting.pop(position, ())):
                if found := calls[position].take(node):
                    self._adopt(found, node.id)
                else:
                    lacking = lacking or node
            if (extra := next(iter(calls[position]), None)) or lacking:
                place = lacking.id if lacking else f"after {(extra and extra.after) or 'the start'}"
                raise _ChangedError(
                    matching.difference(place, lacking, extra.node if extra else None)
                )

    def _next(self, state: FlowState) -> FlowTurn | Failed:
        journal = self.journal
        turn = FlowTurn(told=journal.position, ending=self._ending() if self._finished else None)
        if not (turn.ending or journal.open or any(not step.done() for step in self._new)):
            return Failed(NOT_DURABLE.format(what="what it waits for now"))
        for number, step in enumerate(self._new, state.made + 1):
            step.node.id = state.step_id(number)
            turn.steps.append(NewStep(step.node, step.position, step.after))
        if state.token:  # after a resume, the Coordinator must be told of all drops again
            journal.dropped = [s for s in journal.dropped if (s.dropped_at or 0) > state.told]
        turn.dropped = {step.node.id: step.dropped_at or 0 for step in journal.dropped}
        turn.left = [step.node.id for step in journal.dropped if step.left]
        turn.patches = [name for name, at in journal.patches.items() if at is not None]
        fresh = ((k, v) for k, v in journal.published.items() if not journal.is_recorded(v[0]))
        journal.published = dict(fresh)
        turn.published = {name: value for name, (_, value) in journal.published.items()}
        return turn

    def _ending(self) -> Ending:
        main, tool, limits = self._main, self._tool, self._limits
        if main is None or (main.cancelled() and not self._continued):
            return Ending("cancelled")
        try:
            if (error := self._continued if main.cancelled() else main.exception()) is None:
                write = tool.signature.result.write if self.journal.state.nested else encode
                return Ending("returned", write(main.result(), limits))
        except InputError as refusal:
            return Ending("raised", str(refusal))
        while isinstance(error, BaseExceptionGroup):
            error = min(error.exceptions, key=lambda one: isinstance(one, ContinueAsNew))
        if isinstance(error, ContinueAsNew):
            return Ending("continued", dump(tool.with_defaults(error.given, limits)))
        text = describe(error)
        if "attached to a different loop" in text:
            text = NOT_DURABLE.format(what="a future of another event loop")
        own = getattr(inspect.getmodule(tool), "__file__", None)
        own = None if tool.name == PROGRAM else own  # its error names the program's line
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == own]
        place = f" ({Path(own).name}, line {lines[-1]})" if own and lines else ""
        return Ending("raised", text + place)
