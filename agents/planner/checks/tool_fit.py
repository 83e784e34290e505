"""Ask a small model whether the tool that it chose does what the goal asks.

While it plans, it takes the nearest tool even if none fits. Asked only this, it mostly knows.
"""

import re
from collections.abc import Sequence

from pentabus.agents.models.client import ModelCall, complete
from pentabus.agents.models.text import Message, clip, prompt_file
from pentabus.agents.planner.checks.objections import send_back
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.agents.text.words import words
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.messages import Expand, Failed
from pentabus.shared.plan import Node

_LOOKS_UP = frozenset(words("get find search list lookup look read fetch check query"))
_REPLY_TOKENS = 16


async def to_unfit(state: PlannerState, nodes: Sequence[Node]) -> Expand | Failed | None:
    """Send back the first change, if the goal hints at none of its tools and none of them fits."""
    called = dict.fromkeys(node.action for node in nodes if node.action)
    tools = [state.catalog[name] for name in called if not state.catalog[name].read_only]
    if not (tools and _has_only_the_goal(state) and all(_in_doubt(state, t) for t in tools)):
        return None
    names = ", ".join(tool.name for tool in tools)
    objection = (
        f"Your call was not made: {names} does not do what the goal asks. "
        'If no tool does, use "impossible".'
    )
    is_repeat = any(turn.objection == objection for turn in state.turns)
    for tool in () if is_repeat else tools:
        if await _fits(state, tool):
            return None
    if is_repeat or state.is_last_step:
        fault = f"{names} does not seem to do what the goal asks. If it does, name it in the goal"
        return Failed(f"the agent cannot do this: {fault}", cause="escalated")
    state.memo.barred = [tool.name for tool in tools]
    return send_back(state, objection)


def _has_only_the_goal(state: PlannerState) -> bool:
    """Say whether a small model has nothing but the goal to tell it which change to make."""
    told = state.instructions() or state.inputs or state.earlier or "feedback" in state.request
    shown = any(file.named for file in state.findings.files)
    return not (state.is_large_model or told or shown or state.has_changed_anything)


def _in_doubt(state: PlannerState, tool: ToolSpec) -> bool:
    name = words(tool.name)
    own = [other for other in state.catalog.values() if not other.built_in]
    is_a_step = len(own) > 1 and not _LOOKS_UP.isdisjoint(name)  # users often omit `read_only`
    if tool.built_in or tool.agent or is_a_step or intent.orders_tool(state.goal, tool.name):
        return False
    if intent.only_asks(state.goal) and any(other.read_only for other in own):
        return True
    if any(not call.error for call in state.calls):  # the goal is about what these tools hold
        return False
    return 2 * len(set(name).intersection(words(state.goal))) < len(set(name))


async def _fits(state: PlannerState, tool: ToolSpec) -> bool:
    """Only a plain no counts against the tool."""
    tokens = state.room // 4
    question = (
        f"Tool: {tool.name}: {clip(' '.join(tool.description.split()), tokens)}\n"
        f"Request: {clip(state.goal, tokens)}\n"
        "Does this tool do what the request, or one part of it, asks for?"
    )
    messages: list[Message] = [
        {"role": "system", "content": prompt_file("fit.md")},
        {"role": "user", "content": question},
    ]
    call = ModelCall(state.agent.model, messages, 0, max_tokens=_REPLY_TOKENS, firm=True)
    answer = await complete(state.attempt, state.settings, call)
    return not re.match(r"(?i)\W*no\b", answer.text)
