"""Choose an agent's route before its first turn: by a rule, or else by asking the model."""

import logging
from contextlib import suppress
from pathlib import Path

from pentabus.agents.models.client import complete_as, learn_limits
from pentabus.agents.models.question import fitting
from pentabus.agents.models.request import ModelCall
from pentabus.agents.models.text import Message, clip, prompt_file, share
from pentabus.agents.planner.turns.hooks import Filters
from pentabus.agents.planner.turns.state import AgentState
from pentabus.agents.tools.sources.skills import Skill, read_skill
from pentabus.shared import expressions
from pentabus.shared.errors import InputError, SettingsError
from pentabus.shared.messages import Expand, Outcome, Wait
from pentabus.shared.settings.agents import Route
from pentabus.shared.values import Json, dump, load

_NONE = "none"
_log = logging.getLogger("pentabus")


async def route(state: AgentState, show: Filters) -> Outcome | None:
    """Apply the chosen route to `state`. Return an outcome only if routing ends the turn."""
    memo, assignment = state.memo, state.attempt.assignment
    if not (routes := _routes(state)):
        return None
    if memo.route is None and assignment.frozen:  # its route has now been approved
        memo.route = load(assignment.frozen)["route"]
    elif memo.route is None:
        name, reason = await _by_rule(state, routes) or await _by_model(state, routes, show)
        memo.route, choice = name if name in routes else "", {"route": name, "reason": reason}
        state.attempt.emit("route.chosen", f"{name}: {reason}", choice)
        if name in routes and routes[name].approval:
            asked = dump({"goal": state.goal, **choice})
            return Wait(approval=f'the route "{name}" needs approval', input=asked)
    if not (taken := routes.get(memo.route or "")):
        return None
    if taken.agent:
        memo.route = None  # that agent may have routes of its own
        memo.steering = []  # they wait for its first turn
        return Expand(agent=taken.agent, again=True)
    changes = taken.model_dump(include={"prompt", "model", "reasoning"}, exclude_none=True)
    state.agent = state.agent.model_copy(update=changes)
    if taken.skill:
        instructions = _skill(state, taken.skill).instructions
        state.additions.append(f"Skill, from {taken.skill}:\n{instructions}")
    state.additions += [f"Document {path}:\n{state.read(path)}" for path in taken.documents]
    return None


def _routes(state: AgentState) -> dict[str, Route]:
    agent, folder = state.agent, state.settings.folder
    if not agent.skills:
        return agent.routes
    if not (files := sorted((folder / agent.skills).glob("*/SKILL.md"))):
        raise SettingsError(f"no folder in {folder / agent.skills} has a SKILL.md")
    skills = {file.parent.name: Route(skill=agent.skills / file.parent.name) for file in files}
    return agent.routes | {name: r for name, r in skills.items() if name not in agent.routes}


async def _by_rule(state: AgentState, routes: dict[str, Route]) -> tuple[str, str] | None:
    scope, limits = {"goal": state.goal, "inputs": state.inputs}, state.settings.limits
    for name, route in routes.items():
        if route.when:
            if unknown := set(expressions.names(route.when)) - scope.keys():
                raise SettingsError(
                    f'route "{name}": a rule reads goal and inputs, not {min(unknown)}'
                )
            with suppress(InputError):  # the rule reads an input that this job lacks
                if await expressions.evaluate(route.when, scope, limits) is True:
                    return name, f"its rule holds: {route.when}"
    return None


async def _by_model(state: AgentState, routes: dict[str, Route], show: Filters) -> tuple[str, str]:
    described = {k: text for k, route in routes.items() if (text := _describe(state, route))}
    if not described:
        return _NONE, "no rule holds"
    await learn_limits(state.attempt, state.model)
    texts = share(list(described.values()), state.room // 2)
    listed = "\n".join(f"- {name}: {text}" for name, text in zip(described, texts, strict=True))
    said = [await show(text) for text, _ in state.conversation[-2:]]
    before = "".join(f"Before: {clip(text, 100)}\n" for text in said)
    goal = clip(await show(state.goal), state.room // 4)
    messages: list[Message] = [
        {
            "role": "system",
            "content": prompt_file("planner/prompts/route.md").format(routes=listed),
        },
        {"role": "user", "content": f"{before}Goal: {goal}"},
    ]
    fields = {"reason": {"type": "string"}, "route": {"enum": [*described, _NONE]}}
    schema: dict[str, Json] = {"type": "object", "properties": fields, "required": ["route"]}
    agent, asked = state.agent, schema | {"required": [*fields]}
    call = ModelCall(
        agent.model, messages, agent.temperature.planning, asked, reasoning=agent.reasoning
    )
    choice = await complete_as(
        state.attempt, state.settings, call, "route", lambda text: fitting(schema, text)
    )
    return choice["route"], choice.get("reason") or "the model gave no reason"


def _describe(state: AgentState, route: Route) -> str:
    if route.description or route.when:
        return route.description
    if route.agent:
        return state.settings.agent(route.agent).description or route.agent
    try:
        return _skill(state, route.skill).description if route.skill else ""
    except SettingsError as error:
        if route in state.agent.routes.values():
            raise
        _log.warning("%s; it is left out", error)  # one bad file must not fail every goal
        return ""


def _skill(state: AgentState, path: Path) -> Skill:
    return read_skill(state.settings.folder / path, state.settings.limits)
