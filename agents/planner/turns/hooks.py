"""Run the user's guards on an agent's moves, and the user's filters on what its model is shown.

Those of an agent also hold for the agents that work for it. One that raises stops the job, since
going on would let through what it was there to keep back. A replay runs neither.
"""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

from pentabus.agents.attempt import Attempt
from pentabus.agents.planner.turns.memo import Observation
from pentabus.agents.planner.turns.moves import Call, Escalate, Reply, Retry, TurnContext
from pentabus.agents.planner.turns.past import observe
from pentabus.agents.planner.turns.state import AgentState
from pentabus.agents.tools.toolbox.imports import import_object
from pentabus.shared.errors import BarredError, describe
from pentabus.shared.records import ROOT
from pentabus.shared.settings import Settings
from pentabus.shared.settings.agents import Function
from pentabus.shared.snapshot import StoredNode
from pentabus.shared.values import Json, shorten


def guards_of(settings: Settings, agents: Sequence[str]) -> list[str]:
    return [path for name in agents for path in settings.agent(name).guards]


def is_guarded(state: AgentState) -> bool:
    return bool(guards_of(state.settings, state.attempt.assignment.agents))


def filters_of(settings: Settings, agents: Sequence[str]) -> list[str]:
    return [path for name in agents for path in settings.agent(name).filters]


class _GuardContext(TurnContext):
    @cached_property
    def calls(self) -> list[Observation]:
        """A guard is asked about each call of a for_each, a plan or a program, and sees each."""
        state = self._state
        nodes = [node for node in state.snapshot.within(state.owner) if node.kind == "work"]
        expanded = (n for n in nodes if n.state.group and not n.state.group.goal)
        groups = {n.definition.path for n in expanded if not _is_workflow(n)}
        inner = [n for n in nodes if n.definition.parent in groups and not n.state.group]
        calls = []
        for round in state.rounds:
            for call in round.calls:
                node = round.nodes.get(call.id)
                if node and (path := node.definition.path) in groups:
                    below = f"{path}.", f"{path}["
                    own = (n for n in inner if n.definition.path.startswith(below))
                    calls += [observe(n) for n in own if n.state.ended_at]
                elif not node or node.state.ended_at or round is not state.rounds[-1]:
                    calls.append(call)
        return deepcopy(calls)


def _is_workflow(node: StoredNode) -> bool:
    """A workflow that a person wrote is one call, whose steps no guard is asked about."""
    return bool(node.state.group and node.state.group.flow and node.state.group.flow.trusted)


async def objection_to(state: AgentState, move: Call | Reply) -> str | None:
    """Return what the first guard that refuses the move tells the model, or raise a BarredError."""
    attempt, agents = state.attempt, state.attempt.assignment.agents
    if isinstance(move, Reply) and state.owner != ROOT:  # to the agent above, it is a result
        agents = agents[-1:]
    for path in () if attempt.stand_in else guards_of(state.settings, agents):
        verdict = await _run("guard", path, state, move, _GuardContext)
        if isinstance(verdict, Retry):
            text = str(verdict.message) or f"the guard {path} refused it"
            await _announce(attempt, text, path, stops=False)
            return text
        if isinstance(verdict, Escalate):
            raise await _barred(attempt, str(verdict.reason), path)
        if verdict is not None:
            got = shorten(repr(verdict), 80)
            text = f"the guard {path} must return None, a Retry or an Escalate, not {got}"
            raise await _barred(attempt, text, path)
    return None


class Filters:
    """An agent's filters as one function. Within an attempt, each text is filtered once."""

    def __init__(self, state: AgentState) -> None:
        self._state = state
        agents = () if state.attempt.stand_in else state.attempt.assignment.agents
        self._paths = filters_of(state.settings, agents)
        self._done: dict[str, str] = {}

    async def __call__(self, text: str) -> str:
        if not (self._paths and text):
            return text
        if text not in self._done:
            shown, attempt = text, self._state.attempt
            for path in self._paths:
                before, shown = shown, await _run("filter", path, self._state, shown)
                if not isinstance(shown, str):
                    fault = f"the filter {path} must return text, not {type(shown).__name__}"
                    raise await _barred(attempt, fault, path)
                if shown != before:
                    attempt.emit("filter.applied", path)
            self._done[text] = shown
        return self._done[text]


async def filtered(attempt: Attempt, settings: Settings, *texts: str) -> list[str]:
    """Filter the texts of a model call outside a turn. Without filters, nothing is read."""
    if not filters_of(settings, attempt.assignment.agents):
        return list(texts)
    show = Filters(await AgentState.of(attempt, settings))
    return [await show(text) for text in texts]


async def call_users(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, plain or async, without blocking the worker's loop."""
    value = await asyncio.to_thread(function, *arguments)
    return await value if inspect.isawaitable(value) else value


async def _run(
    kind: str, path: str, state: AgentState, value: Json, context: type[TurnContext] = TurnContext
) -> Any:
    try:
        if isinstance(path, Function):
            function = path.function
        else:
            function = import_object(path, state.settings)
        return await call_users(function, context(state), value)
    except Exception as error:
        text = f"the {kind} {path} stopped the job: {describe(error)}"
        raise await _barred(state.attempt, text, path) from error


async def _barred(attempt: Attempt, reason: str, path: str) -> BarredError:
    await _announce(attempt, reason, path, stops=True)
    return BarredError(reason)


async def _announce(attempt: Attempt, text: str, path: str, *, stops: bool) -> None:
    if not attempt.started:
        await attempt.start()
    attempt.emit("guard.refused", text, {"by": path, "stops": stops})
