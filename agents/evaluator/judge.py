"""Ask a model whether a job reached its goal. Only an exact verdict counts as acceptance."""

import re
from contextlib import suppress
from dataclasses import replace

from pentabus.agents.attempt import Attempt
from pentabus.agents.findings import findings_of
from pentabus.agents.models.client import ModelCall, complete_as, learn_limits, shrinking
from pentabus.agents.models.media import media_of
from pentabus.agents.models.text import Message, as_text, clip, json_values, prompt_file
from pentabus.agents.prompts.files import view
from pentabus.agents.prompts.history import history
from pentabus.shared.errors import InputError
from pentabus.shared.plans.flows import PROGRAM
from pentabus.shared.records import Snapshot
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump, load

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


async def judge(
    attempt: Attempt, settings: Settings, snapshot: Snapshot, output: Json
) -> tuple[bool, str]:
    """Return whether the work is accepted, and why."""
    agent = settings.agent(attempt.assignment.agent)
    model = settings.model(agent.model)
    await learn_limits(attempt, model)
    nodes = [node for node in snapshot.planned().values() if node.state.absence != "dropped"]
    programs = [node for node in nodes if node.action == PROGRAM]
    if programs:  # its calls are the work
        nodes = [step for p in programs for step in snapshot.planned(p.definition.path).values()]
    spec = snapshot.spec
    earlier = await attempt.link.conversation(spec.conversation) if spec.conversation else []
    context = {
        "Earlier in the conversation": [[t["goal"], t["output"]] for t in earlier[-3:]],
        "Facts": [*agent.pinned, *spec.pinned],
        "Inputs": load(snapshot.inputs),
        "Program": programs and programs[-1].arguments["code"],
    }

    async def ask(window: int) -> tuple[bool, str]:
        reply = model.output_within(window)
        room = window - reply
        files = view(findings_of(snapshot), room // 6, sql=True).text
        case = "".join(f"{k}: {clip(dump(v), room // 16)}\n" for k, v in context.items() if v)
        case += f"{files}\n\n" * bool(files) + (
            f"Calls:\n{history(nodes, room // 6) or '(none)'}\n"
            f"Result: {clip(dump(output), room // 3)}\n"
            f"Goal: {spec.goal}"
        )
        messages: list[Message] = [
            {"role": "system", "content": prompt_file("judge.md")},
            {"role": "user", "content": case},
        ]
        call = ModelCall(
            agent.model, messages, 0, _SCHEMA, None if reply == model.output_tokens else reply
        )
        call = replace(call, media=media_of(snapshot.within()))
        return await complete_as(attempt, settings, call, "verdict", read_verdict)

    return await shrinking(attempt, model.context_tokens, ask)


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
