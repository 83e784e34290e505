"""Render an agent's turns as chat messages: with native tool calls, JSON calls or plain text."""

import re
from collections.abc import Callable, Sequence

from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.text import Message, prompt_tokens
from pentabus.agents.planner.context.compression import fit
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import Turn
from pentabus.shared.values import Json, dump


def dialogue(
    state: PlannerState,
    opening: list[Message],
    render: Callable[[Turn], list[Message]],
    tools: Sequence[Json] = (),
) -> tuple[list[Message], bool]:
    """Return a whole prompt that fits the window, and whether anything was cut for that."""
    task = _user(state.task())
    taken = prompt_tokens([*opening, *task], tools)
    turns = []
    for turn in state.turns:
        turns += [turn, Turn(turn.objection)] if turn.objection else [turn]
    fitted = fit(state, state.earlier + turns, taken, lambda t: (plain if t.earlier else render)(t))
    before = [message for turn in fitted.turns if turn.earlier for message in plain(turn)]
    after = [message for turn in fitted.turns if not turn.earlier for message in render(turn)]
    messages = list(opening)
    for message in [*_user(fitted.digest), *before, *task, *after]:
        # Some chat templates refuse two messages in a row from the user.
        if messages and messages[-1]["role"] == message["role"] == "user":
            messages[-1:] = _user(f"{messages[-1]['content']}\n\n{message['content']}")
        else:
            messages.append(message)
    return messages, fitted.cut


def wire_name(tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "--", tool)[:64] or "_"


def native(turn: Turn) -> list[Message]:
    if not turn.calls:
        return plain(turn)
    calls = [
        ToolCall(wire_name(c.tool), dump(c.arguments), c.call_id or c.id[-40:], c.extra)
        for c in turn.calls
    ]
    said = Message(role="assistant", content=turn.text, tool_calls=[c.as_sent() for c in calls])
    if turn.reasoning:
        said["reasoning_content"] = turn.reasoning
    results = [
        Message(role="tool", content=seen.result, tool_call_id=call.id or "")
        for call, seen in zip(calls, turn.calls, strict=True)
    ]
    return [*_user(turn.user), said, *results]


def in_json(turn: Turn) -> list[Message]:
    calls = [{"name": call.tool, "arguments": call.arguments} for call in turn.calls]
    said = dump({"calls": calls} if calls else {"reply": turn.text}) if calls or turn.text else ""
    results = "\n".join(f"{call.tool} returned: {call.result}" for call in turn.calls)
    return [*_user(turn.user), *_assistant(said), *_user(results)]


def plain(turn: Turn) -> list[Message]:
    results = "\n".join(f"{c.tool} {dump(c.arguments)} returned: {c.result}" for c in turn.calls)
    if turn.earlier and results:  # its calls came before its reply
        return [*_user(f"{turn.user}\n\n(Your calls for this:\n{results})"), *_assistant(turn.text)]
    return [*_user(turn.user), *_assistant(turn.text), *_user(results)]


def _user(text: str) -> list[Message]:
    return [{"role": "user", "content": text}] if text else []


def _assistant(text: str) -> list[Message]:
    return [{"role": "assistant", "content": text}] if text else []
