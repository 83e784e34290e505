"""Translate between OpenAI's Responses API and chat completions, which all other code uses."""

from collections.abc import Iterator

from pentabus.agents.models.faults import Fault
from pentabus.agents.models.protocol.reasoning import ITEMS, unpacked
from pentabus.agents.models.protocol.reply import delta
from pentabus.agents.models.text import plain_text
from pentabus.shared.values import Json

_LEAST_OUTPUT = 16  # it refuses a lower cap
_DELTA_FIELDS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
}
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}
_USAGE = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "input_tokens_details": "prompt_tokens_details",
    "output_tokens_details": "completion_tokens_details",
}


def request(chat: dict[str, Json], limit_field: str, thoughts: bool) -> dict[str, Json]:
    """With `store` off, the server returns its reasoning encrypted, and takes it back so."""
    body = {"store": False, **chat}
    body.pop("stream_options", None)
    body["input"] = [item for message in body.pop("messages") for item in _items(message, thoughts)]
    body["max_output_tokens"] = max(body.pop(limit_field), _LEAST_OUTPUT)
    if "tools" in body:
        body["tools"] = [_lax(tool, "function") for tool in body["tools"]]
        if thoughts:
            body.setdefault("include", ["reasoning.encrypted_content"])
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = choice = _flat(choice)
        if "tools" in choice:
            choice["tools"] = [*map(_flat, choice["tools"])]
    if verbosity := body.pop("verbosity", None):
        body["text"] = {"verbosity": verbosity, **body.get("text", {})}
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort, **body.get("reasoning", {})}
    if form := body.pop("response_format", None):
        body["text"] = {"format": _lax(form, "json_schema"), **body.get("text", {})}
    return body


def _flat(wrapped: dict[str, Json]) -> dict[str, Json]:
    """The chat protocol nests an object's fields under its type, and this one does not."""
    kind = wrapped.get("type", "")
    return {"type": kind, **wrapped[kind]} if kind in wrapped else dict(wrapped)


def _lax(wrapped: dict[str, Json], kind: str) -> dict[str, Json]:
    """Schemas are strict by default here, which would make every optional field required."""
    return {"strict": False, **_flat(wrapped)} if kind in wrapped else wrapped


def _items(message: dict[str, Json], thoughts: bool) -> Iterator[dict[str, Json]]:
    message, carried = unpacked(message)
    role, text = message["role"], message.get("content") or ""
    if role in ("tool", "assistant"):
        text = plain_text(text)
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}
        return
    if not message.get("tool_calls"):
        yield {"role": role, "content": [*map(_part, text)] if isinstance(text, list) else text}
        return
    parts: Json = [{"type": "output_text", "text": text, "annotations": []}]
    made = {"message": {"type": "message", "role": role, "content": parts}} if text else {}
    for call in message["tool_calls"]:
        made[call["id"]] = {"type": "function_call", "call_id": call["id"], **call["function"]}
    # A reasoning item must be followed by the same item as in the reply, with the same id.
    for item in carried.get(ITEMS, ()) if thoughts else ():
        if item.get("encrypted_content"):
            yield item
        elif (key := item.get("call_id", item["type"])) in made:
            yield item | made.pop(key)
    yield from made.values()


def _part(part: dict[str, Json]) -> dict[str, Json]:
    if part["type"] == "image_url":
        url, detail = part["image_url"]["url"], part["image_url"].get("detail", "auto")
        return {"type": "input_image", "image_url": url, "detail": detail}
    if part["type"] == "file":
        return {"type": "input_file", **part["file"]}
    return {"type": "input_text", "text": part["text"]}


def chunks(data: Json, whole: bool) -> Iterator[dict[str, Json]]:
    """Translate one event of a stream, or a whole response."""
    if whole:
        for item in data["output"]:
            for part in item.get("content") or () if item["type"] == "message" else ():
                yield delta(content=part.get("text"), refusal=part.get("refusal"))
            yield _finished(item)
        yield _ending(data)
    elif (kind := data["type"]) in _DELTA_FIELDS:
        yield delta(**{_DELTA_FIELDS[kind]: data["delta"]})
    elif kind == "response.function_call_arguments.delta":
        yield {"busy": True}
    elif kind == "response.output_item.done":
        yield _finished(data["item"])
    elif kind in _ENDS:
        yield _ending(data["response"])
    elif kind == "error":
        raise Fault.in_stream(data)


def _finished(item: dict[str, Json]) -> dict[str, Json]:
    if item["type"] == "reasoning":
        return {"output_item": {key: value for key, value in item.items() if key != "status"}}
    kept = {key: item[key] for key in ("type", "id", "call_id", "phase") if item.get(key)}
    if item["type"] != "function_call":
        return {"output_item": kept}
    function = {"name": item["name"], "arguments": item["arguments"]}
    piece = {"id": item["call_id"], "function": function}
    return delta(tool_calls=[piece]) | {"output_item": kept}


def _ending(response: dict[str, Json]) -> dict[str, Json]:
    if response.get("status") == "failed":
        raise Fault.in_stream(response.get("error"))
    details = response.get("incomplete_details")
    finish = _FINISH_REASONS.get(details.get("reason"), "error") if details else "stop"
    usage = {_USAGE.get(key, key): count for key, count in (response.get("usage") or {}).items()}
    return {"choices": [{"finish_reason": finish}], "usage": usage}
