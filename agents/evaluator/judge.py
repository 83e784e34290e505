"""Ask a model whether a job reached its goal. Only an exact verdict counts as acceptance."""

import re
from contextlib import suppress

from pentabus.agents.attempt import Attempt
from pentabus.agents.models.client import ModelCall, complete_as, learn_limits, shrinking
from pentabus.agents.models.media import media_of
from pentabus.agents.models.text import Message, as_text, clip, json_values, prompt_file, share
from pentabus.agents.planner.turns.file_view import view
from pentabus.agents.planner.turns.findings import findings_of
from pentabus.agents.planner.turns.hooks import Filters
from pentabus.agents.planner.turns.past import observe
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.errors import InputError
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import StoredNode
from pentabus.shared.values import Json, dump

_LEAST_TOKENS = 80  # of a line; a shorter one would be useless
_SCHEMA = {
    "type": "object",
    "properties": {
        "reason": {"type": "string", "maxLength": 400},
        "verdict": {"type": "string", "enum": ["accept", "reject"]},
    },
    "required": ["reason", "verdict"],
    "additionalProperties": False,
}
_YES = "accept(ed|able)?|approved?|pass(e[ds])?|yes|true|ok|success(ful)?|satisfied|achieved|met"
_NO = r"reject(ed)?|fail(s|ed|ure)?|no(?! +\w)|not|false|rework|revise|retry|escalate"
_VERDICT_KEY = re.compile(f"(is_|goal_)?({_YES}|done|complete|correct|valid)|verdict|decision")
_FALLBACK_KEYS = ("result", "status", "answer", "outcome")
_REASON_KEY = re.compile("reason|feedback|explanation|critique|comment|issues|why|message")
_ACCEPTS = re.compile(rf"[\s*`]*(verdict[\s*:]+)?({_YES})[\s*`.!]*", re.IGNORECASE)
_REJECTS = re.compile(rf"\W*(verdict\W+)?({_NO})\b", re.IGNORECASE)


async def judge(attempt: Attempt, settings: Settings, output: Json) -> tuple[bool, str]:
    """Return whether the work is accepted, and why."""
    state = await AgentState.of(attempt, settings)
    model, snapshot, show = state.model, state.snapshot, Filters(state)
    await learn_limits(attempt, model)
    calls = [observe(node) for node in snapshot.within() if _is_shown(node)]
    made = [await show(f"- {c.tool} {dump(c.written)} gave {c.result}") for c in calls]
    said = [await show(f"User: {user}\nAgent: {reply}") for user, reply in state.conversation]
    inputs, result = await show(dump(state.inputs)), await show(dump(output))
    goal = "\nThen the user said: ".join([await show(t) for t in (state.goal, *state.steering)])

    async def ask(window: int) -> tuple[bool, str]:
        reply = model.output_within(window)
        room = window - reply
        parts = {
            "The agent's instructions": clip("\n\n".join(state.instructions()), room // 4),
            "Earlier in the conversation": _latest(said, room // 8),
            "Inputs": clip(inputs, room // 16) if state.inputs else "",
            "Files": await show(view(findings_of(snapshot), room // 8, sql=True).text),
            "Calls": _latest(made, room // 6) or "(none)",
            "Result": clip(result, room // 6),
            "Goal": goal,
        }
        messages: list[Message] = [
            {"role": "system", "content": prompt_file("evaluator/judge.md")},
            {"role": "user", "content": "\n\n".join(f"{k}:\n{v}" for k, v in parts.items() if v)},
        ]
        most = None if reply == model.output_tokens else reply
        media = [media for media, _ in media_of(snapshot.within())]
        call = ModelCall(state.agent.model, messages, 0, _SCHEMA, most, media=media)
        return await complete_as(attempt, settings, call, "verdict", read_verdict)

    return await shrinking(attempt, state.window, ask)


def _is_shown(node: StoredNode) -> bool:
    """A program and an agent are calls. Other groups stand only for their children."""
    group = node.state.group
    is_call = group is None or bool(group.goal or group.flow)
    return node.kind == "work" and is_call and node.state.absence != "dropped"


def _latest(lines: list[str], tokens: int) -> str:
    shown = lines[-max(1, tokens // _LEAST_TOKENS) :]
    left_out = [f"({len(lines) - len(shown):,} earlier ones not shown)"] * (len(shown) < len(lines))
    return "\n".join([*left_out, *share(shown, tokens)])


def read_verdict(text: str) -> tuple[bool, str]:
    with suppress(InputError):
        for value in json_values(text):
            fields = value if isinstance(value, dict) else {"verdict": value}
            fields = {key.lower(): field for key, field in fields.items()}
            keys = [key for key in fields if _VERDICT_KEY.fullmatch(key)]
            keys = keys or [key for key in _FALLBACK_KEYS if key in fields]
            votes = {_vote(fields[key]) for key in keys}
            if False in votes or votes == {True}:
                reasons = [v for key, v in fields.items() if _REASON_KEY.search(key) and v]
                reason = "; ".join(map(as_text, reasons))
                return False not in votes, reason or "it gave no reason"
    lines = text.strip().splitlines()
    if lines and not lines[0].startswith(("{", "[", "```")):
        stated = [line for line in (lines[-1], lines[0]) if re.match(r"(?i)\W*verdict\b", line)]
        if (vote := _vote(stated[0] if stated else text)) is not None:
            return vote, text.strip()
    raise InputError('it must be JSON of the form {"reason": "...", "verdict": "accept"|"reject"}')


def _vote(value: Json) -> bool | None:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and _ACCEPTS.fullmatch(value):
        return True
    return False if isinstance(value, str) and _REJECTS.match(value) else None
