"""Work out the attempt that a worker may make next, without waiting for the Coordinator.

An assignment can carry the nodes that follow it alone (`then`), or credit for a workflow's next
steps (`steps`). These attempts form a line. The Coordinator hears of each one later, and ends the
line by revoking the token of what comes next. See `coordinator/scheduler/ahead.py` for its side.
"""

from collections import deque

from msgspec.structs import replace

from pentabus.shared.handles import has_handles
from pentabus.shared.messages import Assignment, Done, Expand, Outcome, Report, Turned
from pentabus.shared.plans.workflows import ONCE, FlowTurn, StepResult
from pentabus.shared.values import JsonText, has_exact_form


class Line:
    def __init__(self, first: Assignment) -> None:
        self._nodes = deque(first.then or ())
        self._outputs: dict[str, JsonText] = {}  # of those nodes, by id
        self._first = first  # a workflow's turn is brought up to date, and used again
        self._steps = 0

    def go_on(
        self, ended: Assignment, outcome: Outcome, now: float
    ) -> tuple[Report | Turned, Assignment] | None:
        """Return the message with the outcome, and the next attempt. None ends the line."""
        if isinstance(outcome, Expand) and outcome.turn and ended.kind == "run":
            return self._step(ended, outcome.turn)
        # The Coordinator may yet refuse a write, and what follows must be able to read it.
        if not isinstance(outcome, Done) or outcome.writes or has_handles(outcome.output):
            return None
        if self._steps and (flow := self._first.flow):
            heard = StepResult(ended.node.id, now, outcome.output)
            heard.exact = has_exact_form(outcome.output)
            following = self._first
            following.news, flow.heard = [heard], flow.heard + 1
        elif self._nodes:
            self._outputs[ended.node.id] = outcome.output
            following = self._nodes.popleft()
            if values := following.values:
                values |= {id: self._outputs[id] for id in values.keys() & self._outputs.keys()}
        else:
            return None
        return Report(ended.token, outcome, went_on_at=now), following

    def _step(self, run: Assignment, turn: FlowTurn) -> tuple[Turned, Assignment] | None:
        if not (run.flow and turn.runs_on and self._steps < run.steps):
            return None
        self._steps += 1
        turned, node = Turned(run.token, self._steps, turn), turn.steps[0].node
        run.flow.take(turn, run.token)
        return turned, replace(
            run,
            token=turned.step_token,
            path=f"{run.path.rpartition('.')[0]}.{node.id}",
            node=node,
            kind="work",
            number=1,
            by_reference=True,
            flow=run.flow if node.action == ONCE else None,
            news=None,
            steps=0,
        )
