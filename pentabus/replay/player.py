"""`Player`: the handler of every role in a replay, which answers from the record.

The real Planner, Executor and Evaluator run with the current settings. Only models' replies and
tools' results come from the record. Each divergence is noted, and the replay goes on for as long as
the record has an answer.
"""

import asyncio
import time
from functools import partial
from typing import Any

from pentabus.agents.attempt import LARGEST_RECORDED_INPUT, Attempt, Handler
from pentabus.agents.executor.handler import Executor
from pentabus.agents.models.faults import TOO_LONG, Fault
from pentabus.agents.models.media import as_recorded
from pentabus.agents.models.protocol.tool_calls import Piece, ToolCalls
from pentabus.agents.planner.turns.memo import MEMO, Turn
from pentabus.agents.roles import build_handler
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.agents.tools.toolbox import Tool
from pentabus.agents.workflows import Workflow
from pentabus.replay.differences import Divergence, of_requests
from pentabus.replay.recording import Recording
from pentabus.shared import expressions
from pentabus.shared.errors import describe
from pentabus.shared.messages import Done, Expand, Failed, Outcome, Role, Skipped, Wait
from pentabus.shared.records import Exchange, step_result
from pentabus.shared.settings import ModelSettings, Settings
from pentabus.shared.snapshot import StoredNode
from pentabus.shared.values import Json, dump, load

_FOREVER_SECONDS = 1e6


class Player(Executor):
    goes_ahead = False  # it must keep the recorded order

    def __init__(self, settings: Settings, toolbox: Toolbox, recording: Recording) -> None:
        super().__init__(settings, toolbox)
        self.found: list[Divergence] = []
        self.unplayed: set[str] = set()  # the nodes under one that was taken as recorded
        self.parked: dict[asyncio.Event, float] = {}  # held-back failures -> recorded end times
        self._recording = recording
        self._nodes = recording.snapshot.nodes
        self._refusals = {e.node: e.data for e in recording.events if e.type == "guard.refused"}
        self._was_filtered = any(event.type == "filter.applied" for event in recording.events)
        roles: tuple[Role, ...] = ("planner", "evaluator")
        self._handlers: dict[Role, Handler] = {r: build_handler(settings, r, None) for r in roles}

    async def handle(self, attempt: Attempt) -> Outcome:
        assignment = attempt.assignment
        path, node = assignment.path, assignment.node
        if assignment.kind == "archive":
            return Done()
        if assignment.kind == "look" and path not in self._nodes:  # the recorded job had no look
            return Done("{}")
        if (old := self._nodes.get(path)) is None or old.definition.node.action != node.action:
            self.found.append(Divergence(path, f"the record has no such {node.action or 'group'}"))
            return _wait_forever()
        assignment.entry = self._recording.snapshot.record.entry  # for `job.date`
        assignment.locked = assignment.metered = True
        assignment.guarded = False  # what the guards said is in the record
        if assignment.role != "executor":
            await attempt.start()
        try:
            outcome = await self._play(attempt, old)
        except Exception as error:
            outcome = Failed(describe(error))
        fails = isinstance(outcome, Failed) and node.on_failure != "continue"
        if fails or (isinstance(outcome, Done) and outcome.surprise):
            # It may halt other nodes, so they first get as far as they did in the record.
            if not attempt.started:
                await attempt.start()
            self.parked[turn := asyncio.Event()] = old.state.ended_at or 0
            try:
                await turn.wait()
            finally:
                del self.parked[turn]
        return outcome

    async def _play(self, attempt: Attempt, old: StoredNode) -> Outcome:
        assignment, state = attempt.assignment, old.state
        role, path = assignment.role, assignment.path
        if (refusal := self._refusals.get(path)) and state.status == "failed":
            return Failed(state.error or "", cause="barred" if refusal["stops"] else "error")
        if role == "executor":
            return await self._execute(attempt, old)
        asked = self._recording.asked[path]
        made = self._recording.work(old.definition.parent, old.definition.round)
        nodes = [node.definition.node for node in made] if role == "planner" else []
        if role == "memory" or (state.status != "done" and not self._repeatable(old, bool(nodes))):
            if nodes:  # they started while the plan was streaming
                await attempt.add_nodes(nodes)
            cause: Any = "rejected" if nodes else "escalated" if state.decided_by else "error"
            return _recorded(old, cause)
        checks = self._recording.snapshot.spec.checks if role == "evaluator" else ()
        if any("vars" in expressions.names(check.expect) for check in checks if check.expect):
            return _recorded(old, "rejected")
        # Replay only the last attempt, unless an earlier one chose a route that was then approved.
        left = [e for e in asked if state.approved or e.attempt == asked[-1].attempt]
        attempt.stand_in = partial(self._reply, path, left)
        if role == "planner":
            assignment.steering = MEMO.decode(old.details or "{}").steering
        outcome = await self._handlers[role].handle(attempt)
        if isinstance(outcome, Wait) and state.approved:
            assignment.frozen, assignment.approved = outcome.input, True
            outcome = await self._handlers[role].handle(attempt)
        if isinstance(outcome, Wait):
            self.found.append(Divergence(path, f"it would wait now: {outcome.approval}"))
            return _wait_forever()
        if role == "planner" and self._went_on(old):
            if isinstance(outcome, Done) and old.output != "[]":  # a message overtook this reply
                self.unplayed.add(path)
            if isinstance(outcome, Done):
                outcome = Expand(details=old.details)
            if isinstance(outcome, Expand):
                outcome.again = True
        planned = outcome.nodes if isinstance(outcome, Expand) else []
        if planned != nodes and {n.id: n for n in planned} == {n.id: n for n in nodes}:
            await attempt.add_nodes(nodes)  # in the order in which streaming had added them
        return outcome

    def _went_on(self, planner: StoredNode) -> bool:
        """Say whether a guard or the user's message led to another turn, and not the model."""
        own = planner.definition
        siblings = self._recording.children[own.parent]
        after = [n for n in siblings if n.kind == "plan" and n.definition.round == own.round + 1]
        if not after or "feedback" in after[0].definition.node.input:
            return False
        memo, following = (MEMO.decode(node.details or "{}") for node in (planner, after[0]))
        turn = memo.turn or Turn()
        return bool(own.path in self._refusals or following.steering or turn.answer)

    def _repeatable(self, old: StoredNode, streamed: bool) -> bool:
        """Say whether the failure of a Planner or a judge follows from what its model said."""
        asked = self._recording.asked[old.definition.path]
        if old.state.status != "failed" or old.state.decided_by or streamed:
            return False
        return not asked or bool(asked[-1].reply and asked[-1].finish != "content_filter")

    async def _execute(self, attempt: Attempt, old: StoredNode) -> Outcome:
        assignment, state = attempt.assignment, old.state
        children = self._recording.children[assignment.path]
        cut = state.status == "failed" and any(c.state.status == "cancelled" for c in children)
        if cut and not (state.group and state.group.flow):
            self.unplayed.update(self._recording.below(assignment.path))  # an agent timed out
            return _recorded(old)
        varies = "vars" in (assignment.uses or ())  # what variables held then is not recorded
        if state.group is None:
            idle = state.status == "cancelled" or state.absence == "dropped"
            refused = state.status == "failed" and not state.attempts and state.waited
            if idle or refused or varies:
                return _recorded(old)
        elif varies and state.group.listed:
            return Expand(items=[child.definition.item or "null" for child in children])
        elif varies:
            assignment.frozen = dump(old.arguments)
        if state.edited_from:
            assignment.frozen = dump(old.arguments)
        outcome = await super().handle(attempt)
        if isinstance(outcome, Wait) and outcome.approval:
            if not state.decided_by and not assignment.doubt:
                what = f"it would need approval now: {outcome.approval}"
                self.found.append(Divergence(assignment.path, what))
            assignment.approved = True
            outcome = await super().handle(attempt)
        return outcome

    async def _start_workflow(self, attempt: Attempt, tool: Workflow, given: Json) -> Outcome:
        """Feed today's code with the recorded history. Its steps need no nodes for that."""
        path = attempt.assignment.path
        old = self._nodes[path]
        if not (old.state.group and (state := old.state.group.flow)):
            return await self._call(attempt, tool, {}, given)
        self.unplayed.update(self._recording.below(path))
        children = self._recording.children[path]
        heard = sorted(
            (c for c in children if c.state.position), key=lambda c: c.state.position or 0
        )
        steps = [child.definition for child in children if child.kind == "work"]
        news = [step_result(step.definition.path, step.state, step.output) for step in heard]
        instance = self._workflows.instance(attempt, tool, old.arguments, state)
        turn = await asyncio.to_thread(instance.turn, state, steps, news)
        await asyncio.to_thread(instance.close)
        if isinstance(turn, Failed):
            if turn.cause == "escalated":
                self.found.append(Divergence(path, turn.error.rpartition(". Put")[0]))
        elif turn.ending and turn.ending.how == "returned":
            return Done(turn.ending.text)
        elif turn.steps and not turn.ending:
            self.found.append(
                Divergence(path, f"it would go on to call {turn.steps[0].node.action}")
            )
        return _recorded(old)

    async def _call(
        self, attempt: Attempt, tool: Tool, arguments: dict[str, Any], given: dict[str, Json]
    ) -> Outcome:
        path, resolved = attempt.assignment.path, dump(given)
        old = self._nodes[path]
        self.unplayed.update(self._recording.below(path))  # a workflow that is not here
        await attempt.start(resolved=None if given == attempt.assignment.node.input else resolved)
        if not (old.state.attempts or old.state.status in ("done", "failed")):
            self.found.append(Divergence(path, f"{tool.name} was not called in the record"))
            return _wait_forever()
        if (
            old.state.attempts
            and given != old.arguments
            and len(resolved) <= LARGEST_RECORDED_INPUT
        ):
            self.found.append(Divergence.of(path, "its input differs", old.arguments, given))
        return _recorded(old)

    async def _reply(
        self, path: str, left: list[Exchange], model: ModelSettings, body: Json, hear: Any, _: int
    ) -> Any:
        """Stand in for the model. Replay only those errors that changed the next request."""
        from pentabus.agents.models.protocol.reply import Completion

        while True:
            if not left:
                self.found.append(Divergence(path, "it asks the model more often than it did"))
                raise Fault("has no recorded reply to this request", "final", worked=False)
            if "tools" in body and "tools" not in left[0].request:
                raise Fault("took no native tools", "refused", worked=False)
            if (old := left.pop(0)).reply is not None:
                break
            if TOO_LONG in (old.error or ""):
                raise Fault(old.error or "", "overflow", worked=False)
        if self._settings.models.get(old.model) is not model:  # a fallback answered
            body = {name: value for name, value in body.items() if name != "model"}
        asked = load(dump(as_recorded(body)))
        if self._was_filtered:  # filters are not run again, so only the first message can be alike
            first = [m for m in asked["messages"][:1] if m["role"] == "system"]
            asked["messages"] = first + old.request["messages"][len(first) :]
        self.found += of_requests(path, old.request, asked)
        message, calls = old.reply or {}, ToolCalls()
        for index, call in enumerate(message.get("tool_calls", ())):
            calls.feed(Piece(index=index, **call))
        if text := message["content"]:
            await hear(text)
        reasoning = message.get("reasoning_content", "")
        return Completion(text, old.finish or "stop", (0, 0), text, calls.calls, reasoning)


def _recorded(old: StoredNode, cause: Any = "error") -> Outcome:
    state = old.state
    if state.status == "done":
        return Done(old.output or "null", details=old.details)
    if state.status in ("failed", "interrupted"):
        return Failed(state.error or "", cause=cause)
    return Skipped(state.reason or "") if state.absence == "when" else _wait_forever()


def _wait_forever() -> Wait:
    """The record has no end for this node: it waits until it is dropped, or the replay stops."""
    return Wait(until=time.time() + _FOREVER_SECONDS)
