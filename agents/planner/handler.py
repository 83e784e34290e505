"""The handler that runs the Planner's nodes."""

from dataclasses import replace

from pentabus.agents.attempt import Attempt
from pentabus.agents.planner import custom, routing, tools, turn
from pentabus.agents.planner.loops import find_loop
from pentabus.agents.planner.turns.hooks import Filters, filters_of, guards_of, is_guarded
from pentabus.agents.planner.turns.memo import MEMO
from pentabus.agents.planner.turns.state import AgentState
from pentabus.agents.tools.toolbox import import_object
from pentabus.shared.messages import Done, Expand, Failed, Outcome
from pentabus.shared.records import ROOT, Exchange
from pentabus.shared.settings import Settings
from pentabus.shared.settings.agents import STRATEGIES


class Planner:
    starts_itself = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        paths = {agent.strategy for agent in settings.agents.values()} - {*STRATEGIES}
        self._custom = {path: import_object(path, settings) for path in paths}

    async def handle(self, attempt: Attempt) -> Outcome:
        if not attempt.started and self._is_routine(attempt):
            attempt.put_off_start()
        elif not attempt.started:
            await attempt.start()
        try:
            return await self._handle(attempt)
        finally:
            if not (attempt.started or attempt.stopping):
                await attempt.start()

    def _is_routine(self, attempt: Attempt) -> bool:
        """Say whether a turn runs no code of the user's, and follows one that we have survived.

        A worker that dies before a start is not counted against the node. The one that replaces
        it has kept nothing of the job, so a turn that kills workers is still found out.
        """
        own, settings = attempt.assignment, self._settings
        return attempt.link.jobs.has(own.job) and not (
            settings.agent(own.agent).strategy in self._custom
            or guards_of(settings, own.agents)
            or filters_of(settings, own.agents)
        )

    async def _handle(self, attempt: Attempt) -> Outcome:
        state = await AgentState.of(attempt, self._settings)
        attempt.earlier_exchange = _stored_exchange(state)
        outcome = await self._take(state)
        state.past.exchange = attempt.last_exchange or state.past.exchange
        if isinstance(outcome, Done) and state.owner == ROOT:
            attempt.link.jobs.forget(attempt.assignment.job)
        return outcome

    async def _take(self, state: AgentState) -> Outcome:
        state.catalog = await tools.catalog_of(state)
        if not state.memo.steering and (cause := find_loop(state)):
            return Failed(cause, cause="escalated")
        show = Filters(state)
        decide = self._custom.get(state.agent.strategy)
        outcome = await routing.route(state, show) or await (
            custom.take(state, show, decide) if decide else turn.take(state, show)
        )
        if isinstance(outcome, Expand):
            outcome.by_model, outcome.guarded = not decide, is_guarded(state)
        if isinstance(outcome, Done | Expand):
            return replace(outcome, details=MEMO.encode(state.memo).decode())
        return outcome


def _stored_exchange(state: AgentState) -> Exchange | None:
    """Return this worker's last model call for the agent, if that is sure to have been recorded."""
    if (last := state.past.exchange) and (node := state.snapshot.nodes.get(last.node)):
        own = node.state
        if own.status == "done" and own.attempts == last.attempt and not own.unreported:
            return last
    return None
