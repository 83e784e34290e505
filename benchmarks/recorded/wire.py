"""Put a move into the form that a request asks for, and read what the request allows."""

import json
import re
from typing import Any

from jsonschema import Draft202012Validator

from benchmarks.recorded.case import Move
from pentabus.testing import Request, Stream


def reply(move: Move, request: Request) -> Stream:
    """Native calls and plain text if the request offers tools, and JSON if not."""
    if not request.body.get("tools"):
        return Stream([json.dumps(_as_json(move, request), ensure_ascii=False)])
    pieces: list[str | dict[str, Any]] = [move.text] if move.text else []
    for at, call in enumerate(move.calls):
        function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
        piece = {"index": at, "id": call.id, "type": "function", "function": function}
        pieces.append({"choices": [{"index": 0, "delta": {"tool_calls": [piece]}}]})
    return Stream(pieces)


def consent(request: Request) -> Stream | None:
    """Agree, if the request asks for an opinion on a move and not for the next move."""
    if request.body.get("tools"):
        return None
    if '"verdict"' in _system(request):
        return Stream(['{"reason": "It is done.", "verdict": "accept"}'])
    return Stream(["yes"]) if _system(request).startswith("Reply with one word") else None


def not_offered(move: Move, request: Request) -> list[str]:
    """The tools of the move that a live model would not have been able to call."""
    names = sorted({call.name for call in move.calls})
    if native := _native(request):
        return [name for name in names if name not in native]
    if names == ["query"] and _asks_for_sql(request):
        return []
    if (schema := _schema(request)) and not fits(move, request):
        return [name for name in names if f'"{name}"' not in json.dumps(schema)]
    opening = "\n".join([_system(request), *(str(m.get("content")) for m in request.messages[:2])])
    return [name for name in names if not re.search(rf"\b{re.escape(name)}\b", opening)]


def fits(move: Move, request: Request) -> bool:
    """Whether a server that enforces the request's schemas would let the model make this move."""
    if not (native := _native(request)):
        return bool(Draft202012Validator(_schema(request)).is_valid(_as_json(move, request)))
    if request.body.get("tool_choice") == ("none" if move.calls else "required"):
        return False
    schemas = [(native.get(call.name, {}), call.arguments) for call in move.calls]
    return all(Draft202012Validator(schema).is_valid(given) for schema, given in schemas)


def extends(request: Request, before: Request) -> bool:
    """Whether a server could answer from its cache of the request before."""
    same_tools = request.body.get("tools") == before.body.get("tools")
    return same_tools and request.messages[: len(before.messages)] == before.messages


def _as_json(move: Move, request: Request) -> dict[str, Any]:
    """A schema with no place for the thought, or for `next`, gets the move without it."""
    calls = [{"name": call.name, "arguments": call.arguments} for call in move.calls]
    step: dict[str, Any] = {"calls": calls} if calls else {"reply": move.text}
    whole = {"thought": (move.text if calls else "") or "This is the next step.", "next": step}
    if not (schema := _schema(request)):
        return whole
    known = schema.get("properties", {})
    if [call.name for call in move.calls] == ["query"] and _asks_for_sql(request):
        whole["next"] = move.calls[0].arguments
    return {key: whole[key] for key in whole if key in known} if "next" in known else step


def _asks_for_sql(request: Request) -> bool:
    """Version 0.2.0 offers `query` to a small window as `{"next": {"sql": ...}}`."""
    forms = _schema(request).get("properties", {}).get("next", {}).get("anyOf", ())
    return any("sql" in form.get("properties", ()) for form in forms)


def _native(request: Request) -> dict[str, Any]:
    functions = [tool["function"] for tool in request.body.get("tools") or ()]
    return {function["name"]: function.get("parameters", {}) for function in functions}


def _schema(request: Request) -> dict[str, Any]:
    form = request.body.get("response_format") or {}
    return dict(form.get("json_schema", {}).get("schema", {}))


def _system(request: Request) -> str:
    roles = ("system", "developer")
    return "\n".join(str(m["content"]) for m in request.messages if m["role"] in roles)
