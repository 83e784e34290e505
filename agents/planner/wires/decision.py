"""Read a move that a model wrote as JSON: calls, a reply, giving up, or a whole plan."""

import re
from contextlib import suppress

from pentabus.agents.models.request import Answer
from pentabus.agents.models.text import as_text, clip, json_spans
from pentabus.agents.planner.strategies import Policy
from pentabus.agents.planner.tools import PLAN
from pentabus.agents.planner.transcript import Move
from pentabus.agents.planner.turns.memo import Observation
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.errors import InputError
from pentabus.shared.json_schema import misfit
from pentabus.shared.values import Json, kind_of

WRITE = "write_file_named"
_CALL_FIELDS = {"name", "arguments"}
_FENCE = re.compile(r"\A\s*(```\w*)?\s*|\s*(```)?\s*\Z")
_OPENS_PLAN = re.compile(r'(\{\s*"nodes"\s*:\s*)?\[\s*\{\s*"id"\s*:\s*"\w+"\W*"action"')
_FORM = 'it must be JSON of the form {"thought": ..., "next": {"calls": [...]} or {"reply": ...}}'
_CUT_TOKENS = 100


def move_in_json(state: AgentState, policy: Policy, answer: Answer) -> Move:
    """Of several, the last counts. One that is only quoted in a sentence never does."""
    text, moves, end = answer.text.strip(), [], 0
    if text and not answer.cut and not {"{", "["} & set(text):
        return Move(text, reply=text)
    try:
        for value, start, end in json_spans(text):
            if move := _read(state, policy, value):
                before, after = text[:start].rpartition("\n")[2], text[end:].partition("\n")[0]
                opens, closes = (not _FENCE.sub("", part) for part in (before, after))
                is_last = not _FENCE.sub("", text[end:])
                moves += [move] * ((opens and closes) or is_last)
    except InputError as error:  # what is broken may be the real move, after a quoted one
        if not moves or answer.cut or "{" in text[end:]:
            return _faulty(answer, str(error))
    return moves[-1] if moves else _faulty(answer, _FORM)


def move_in_reply(state: AgentState, policy: Policy, answer: Answer) -> Move | None:
    """Where calls are native, text is the answer, unless it is nothing but a plan or a move."""
    text, schema = _FENCE.sub("", answer.text), state.output_schema
    with suppress(InputError):
        for value, start, end in json_spans(text) if text.startswith(("[", "{")) else ():
            if (start, end) != (0, len(text)) or (schema and not misfit(value, schema)):
                return None
            if isinstance(value, dict) and value.keys() - {"thought"} == {"next"}:
                return _read(state, policy, value)
            listed = _listed(value)
            known = any(str(n.get("action", n.get("name"))) in state.catalog for n in listed)
            if policy.may_plan and (known or any("input" in node for node in listed)):
                return _read(state, policy, value)
            return None
    if policy.may_plan and schema is None and _OPENS_PLAN.match(text):
        return _faulty(answer, "it is broken JSON")
    return None


def call_of(tool: str, arguments: Json) -> Observation:
    if isinstance(arguments, dict):
        return Observation("", tool, arguments)
    error = f"the arguments must be an object, got {kind_of(arguments)}"
    return Observation("", tool, {}, error=error)


def _read(state: AgentState, policy: Policy, value: Json) -> Move | None:
    """A move with neither `thought` nor `next` is a whole plan, whose last result is the reply."""
    thought, whole = "", policy.may_plan and PLAN.name not in state.catalog
    if isinstance(value, dict) and value.keys() & {"thought", "next"}:
        thought, value, whole = str(value.get("thought") or ""), value.get("next", value), False
    if isinstance(value, dict) and isinstance(value.get("sql"), str):
        return Move(thought, [Observation("", "query", {"sql": value["sql"]})])
    if isinstance(value, dict) and isinstance(value.get(WRITE), str):
        return Move(thought, file=value[WRITE])
    if listed := _listed(value):
        if whole or (policy.may_plan and any(node.keys() - _CALL_FIELDS for node in listed)):
            return Move(thought, [Observation("", PLAN.name, {"nodes": listed})], whole=whole)
        return Move(thought, [*map(_call, listed)])
    if isinstance(value, dict) and value.get("impossible"):
        return Move(cannot=str(value["impossible"]))
    if isinstance(value, dict) and "reply" in value:
        return Move(as_text(value["reply"]), reply=value["reply"])
    return None


def _listed(value: Json) -> list[dict[str, Json]]:
    """Return the calls or nodes that a value holds, if it has their form."""
    if isinstance(value, dict):
        value = value.get("calls") or value.get("nodes") or [value]
    if not isinstance(value, list) or not all(isinstance(node, dict) for node in value):
        return []
    keys = {key for node in value for key in node}
    return value if keys & {"action", "arguments", "plan"} or keys == {"name"} else []


def _call(written: dict[str, Json]) -> Observation:
    tool = str(written.get("name", written.get("action")))
    return call_of(tool, written.get("arguments", written.get("input")) or {})


def _faulty(answer: Answer, fault: str) -> Move:
    if answer.cut:
        fault = f"That is not whole: {answer.cut}.\nReply again, much shorter."
        return Move(clip(answer.text, _CUT_TOKENS), fault=fault)
    return Move(answer.text, fault=f"That cannot be read: {fault}\nReply again, corrected.")
