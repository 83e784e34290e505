"""What one run of a workflow's code has asked for, dropped and published, and at which position."""

import math
from collections.abc import Callable
from datetime import timedelta
from numbers import Real
from typing import Any
from zlib import crc32

from pentabus.agents.tools.toolbox.signature import Signature
from pentabus.agents.workflows.event_task import EventTask
from pentabus.agents.workflows.loop import FlowFuture, FlowLoop
from pentabus.shared.errors import InputError
from pentabus.shared.plan import Node
from pentabus.shared.plans.references import escaped
from pentabus.shared.plans.workflows import SLEEP, WAITS, FlowState
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.values import Json, JsonText, kind_of

_LONGEST_WAIT = 100 * 366 * 86_400  # stands for infinity, which JSON lacks


class Step(FlowFuture):
    """A call that the code has asked for. Its node gets an id once it is sent, or recognised."""

    journal: "Journal"
    node: Node
    position: int
    after: str | None
    function: tuple[Callable[[], Any], Signature] | None = None  # of `flow.once`
    task: Any = None  # that waits for its event
    exact = False  # its output may hold an exact form
    unordered = False  # it has a set, and may have been recorded by 0.2.0
    sent = False  # it has outlasted the moment at which it was asked for
    dropped_at: int | None = None  # the position at which the code cancelled it
    left = False  # that was only because the main task had ended
    _message: Any = None

    def cancel(self, msg: Any = None) -> bool:
        """A call may be running. If so, its task goes on waiting until `end_cancel`."""
        journal = self.journal
        if self.done() or not self.sent or journal.closed:
            return super().cancel(msg)
        self.drop(msg)
        if self.node.action in WAITS or journal.before_upgrade:
            journal.open.pop(self.node.id, None)
            self.end_cancel()
        return True

    def drop(self, msg: Any = None) -> None:
        if self.dropped_at is None:
            journal, self._message = self.journal, msg
            self.dropped_at, self.left = journal.position, journal.leaving
            journal.dropped.append(self)

    def end_cancel(self) -> None:
        super().cancel(self._message)


class Journal:
    def __init__(self, state: FlowState) -> None:
        self.state = state  # as of the turn in hand
        first = crc32(state.seed.encode())  # asyncio has one set for the tasks of all loops
        self.loop = FlowLoop(state.started_at, first, self.timer, EventTask)  # type: ignore[abstract]
        self.loop.is_strict = state.upgraded_at == 0
        self.position = 0  # how much of the history the code has seen
        self.last: str | None = None  # the id of the step that it heard of last
        self.asked: list[Step] = []  # since the Instance last took them
        self.open: dict[str, Step] = {}  # recorded and not heard of, by id
        self.dropped: list[Step] = []
        self.unread: list[EventTask] = []  # some may have been read since
        self.patches: dict[str, int | None] = {}  # where each was first true, if it is
        self.published: dict[str, tuple[int, JsonText]] = {}
        self.leaving = False  # the tasks that the main one has left are being cancelled
        self.closed = False

    @property
    def before_upgrade(self) -> bool:
        at = self.state.upgraded_at
        return self.position < (self.state.told + 1 if at is None else at)

    def is_recorded(self, position: int) -> bool:
        """Say whether what the code did at this position has been committed."""
        return self.state.made > 0 and position <= self.state.told

    def ask(
        self, action: str, given: dict[str, Json], options: dict[str, Json] | None = None
    ) -> Step:
        self._check_caller()
        fields = {"id": "step", "action": action, "input": escaped(given), "on_failure": "continue"}
        node = validate(Node, fields | escaped(options)) if options else Node.from_stored(fields)
        step: Step = self.loop.create_future(Step)
        step.journal, step.node, step.position, step.after = self, node, self.position, self.last
        self.loop.note_request()
        self.asked.append(step)
        return step

    def timer(self, seconds: float | timedelta, is_deadline: bool = False) -> Step:
        kind = {"deadline": True} if is_deadline else {}
        return self.ask(SLEEP, {"seconds": checked_seconds(seconds), **kind})

    def patched(self, name: str) -> bool:
        self._check_caller()
        if name not in self.patches:
            old = self.is_recorded(self.position) and name not in self.state.patches
            self.patches[name] = None if old else self.position
        return self.patches[name] is not None

    def publish(self, name: str, value: JsonText) -> None:
        self._check_caller()
        self.published[name] = self.position, value
        self.loop.acts += 1

    def _check_caller(self) -> None:
        if not self.loop.is_current:
            raise InputError("a function of flow.once cannot use the flow, as a replay skips it")

    def close(self) -> None:
        self.loop.close()
        self.asked, self.open, self.dropped, self.unread, self.published = [], {}, [], [], {}


def checked_seconds(seconds: Any) -> float:
    seconds = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
    if not isinstance(seconds, Real) or math.isnan(seconds):
        raise InputError(f"a time to wait is a number of seconds, and not {kind_of(seconds)}")
    return min(max(seconds if isinstance(seconds, int) else float(seconds), 0), _LONGEST_WAIT)
