"""Translate between Anthropic's Messages API and chat completions, which all other code uses."""

import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

from pydantic_core import to_json

from pentabus.agents.models.protocol.caching import MARK
from pentabus.agents.models.protocol.reasoning import BLOCKS, unpacked
from pentabus.agents.models.protocol.reply import delta
from pentabus.agents.models.providers.quirks import Dialect
from pentabus.agents.models.text import plain_text, whole_characters
from pentabus.shared.values import Json, load

_THOUGHTS = ("thinking", "redacted_thinking")
_NOT_IN_IDS = re.compile(r"[^A-Za-z0-9_-]")
_LEAST_BUDGET = 1024
_BUDGETS = {"low": _LEAST_BUDGET, "medium": 4096}  # a higher effort gets all that the cap allows
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_NO_COUNTERPART = ("stream_options", "store", "seed", "frequency_penalty", "presence_penalty")
_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


def request(chat: dict[str, Json], dialect: Dialect) -> tuple[dict[str, Json], str]:
    """Return the body, and the seal for the thinking in its reply.

    Claude refuses a thinking block once anything before it has changed, as after a compaction. So
    a block is kept with a digest of what came before, and goes back only while that still holds.
    """
    body = {key: value for key, value in chat.items() if key not in _NO_COUNTERPART}
    body["max_tokens"] = body.pop(dialect.limit_field)
    if "tools" in body:
        body["tools"] = [
            _tool(tool["function"]) if "function" in tool else tool for tool in body["tools"]
        ]
    _translate_options(body)
    _translate_effort(body, dialect)
    seal = sha256(body["model"].encode())
    if dialect.adaptive:
        seal.update(to_json(body.get("tools")))
    turns: list[dict[str, Json]] = []
    previous = ""
    for given in body["messages"]:
        message, carried = unpacked(given)
        role, blocks, kept = message["role"], _blocks(message), carried.get(BLOCKS, {})
        fits = kept and dialect.takes_thoughts and kept.get("seal") == seal.hexdigest()
        if dialect.adaptive:
            seal.update(to_json([role, *(_unmarked(b) if MARK in b else b for b in blocks)]))
        if role in ("system", "developer") and not turns:
            body["system"] = body.get("system", []) + blocks
        elif role == previous == "tool":
            turns[-1]["content"] += blocks
        elif blocks:
            content = _with_thoughts(blocks, kept["blocks"]) if fits else blocks
            turns.append({"role": role if role == "assistant" else "user", "content": content})
        previous = role
    return body | {"messages": turns}, seal.hexdigest()


def _tool(function: dict[str, Json]) -> dict[str, Json]:
    told = {key: function[key] for key in ("name", "description") if function.get(key)}
    return told | {"input_schema": {"type": "object"} | (function.get("parameters") or {})}


def _translate_options(body: dict[str, Json]) -> None:
    if stop := body.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if user := body.pop("user", None):
        body["metadata"] = {"user_id": user}
    if isinstance(choice := body.pop("tool_choice", None) or "auto", str):
        choice = {"type": _CHOICES.get(choice, choice)}
    elif "function" in choice:
        choice = {"type": "tool", "name": choice["function"]["name"]}
    if body.pop("parallel_tool_calls", None) is False and choice["type"] != "none":
        choice = choice | {"disable_parallel_tool_use": True}
    if "tools" in body and choice != {"type": "auto"}:
        body["tool_choice"] = choice
    schema = (body.pop("response_format", None) or {}).get("json_schema", {}).get("schema")
    if schema and not _has_free_keys(schema):
        from anthropic import transform_schema

        with suppress(ValueError, TypeError):  # it takes any value somewhere; the prompt must do
            form = {"type": "json_schema", "schema": transform_schema(schema)}
            body["output_config"] = {"format": form} | body.get("output_config", {})


def _has_free_keys(schema: Json) -> bool:
    """Its grammar allows only the keys that are listed, so such an object would come back empty."""
    if not isinstance(schema, dict):
        return isinstance(schema, list) and any(map(_has_free_keys, schema))
    kinds = schema.get("type")
    if "object" in (kinds if isinstance(kinds, list) else [kinds]):
        more = schema.get("additionalProperties", not schema.get("properties"))
        if more is not False or "patternProperties" in schema:
            return True
    return any(map(_has_free_keys, schema.values()))


def _translate_effort(body: dict[str, Json], dialect: Dialect) -> None:
    effort = body.pop("reasoning_effort", None) or "none"
    effort, room = "low" if effort == "minimal" else effort, body["max_tokens"] * 3 // 4
    if effort != "none" and dialect.adaptive:
        body.setdefault("thinking", {"type": "adaptive"})
        body["output_config"] = {"effort": effort} | body.get("output_config", {})
    elif effort != "none" and room >= _LEAST_BUDGET:
        budget = min(_BUDGETS.get(effort, room), room)
        body.setdefault("thinking", {"type": "enabled", "budget_tokens": budget})
    if body.get("thinking", {}).get("type") in ("adaptive", "enabled"):
        body.pop("temperature", None)


def _blocks(message: dict[str, Json]) -> list[dict[str, Json]]:
    content = message.get("content") or ""
    if message["role"] == "tool":
        id, text = _id(message["tool_call_id"]), plain_text(content)
        result = {"type": "tool_result", "tool_use_id": id, "content": text}
        return [result | _mark_of(content[-1]) if isinstance(content, list) else result]
    if isinstance(content, list):
        parts = (part for part in content if part["type"] != "text" or part["text"].strip())
        blocks = [_block(part) | _mark_of(part) for part in parts]
    else:
        blocks = [{"type": "text", "text": content}] if content.strip() else []
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], _object(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": _id(call["id"]), "name": name, "input": arguments})
    return blocks


def _block(part: dict[str, Json]) -> dict[str, Json]:
    if part["type"] == "image_url":
        return {"type": "image", "source": _source(part["image_url"]["url"])}
    if part["type"] == "file" and (file := part["file"]).get("file_data"):
        title = {"title": file["filename"]} if file.get("filename") else {}
        return {"type": "document", "source": _source(file["file_data"])} | title
    return part


def _source(url: str) -> dict[str, Json]:
    if head := re.match("data:([^;,]+);base64,", url):
        return {"type": "base64", "media_type": head[1], "data": url[head.end() :]}
    return {"type": "url", "url": url}


def _mark_of(part: dict[str, Json]) -> dict[str, Json]:
    return {MARK: part[MARK]} if MARK in part else {}


def _unmarked(block: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in block.items() if key != MARK}


def _id(id: str) -> str:
    """A fallback model may have made it."""
    return _NOT_IN_IDS.sub("_", id)


def _object(arguments: str) -> Json:
    with suppress(ValueError):
        if isinstance(value := load(arguments), dict):
            return value
    return {}


def _with_thoughts(blocks: list[Json], original: list[Json]) -> list[Json]:
    """Put thinking back where it stood among a reply's text and calls."""
    text = plain_text([block for block in blocks if block["type"] == "text"])
    calls, result = [block for block in blocks if block["type"] != "text"], []
    for block in original:
        if block["type"] in _THOUGHTS:
            result.append(block)
        elif block["type"] == "text":
            piece, text = text[: block["length"]], text[block["length"] :]
            result += [{"type": "text", "text": piece}] * bool(piece.strip())
        elif calls:
            result.append(calls.pop(0))
    return result + [{"type": "text", "text": text}] * bool(text.strip()) + calls


class Events:
    """Translates the events of one reply."""

    def __init__(self, seal: str) -> None:
        self._seal = seal
        self._blocks: dict[int, dict[str, Json]] = {}
        self._usage: dict[str, Json] = {}

    def chunks(self, data: Json, whole: bool) -> Iterator[dict[str, Json]]:
        if whole:
            for index, block in enumerate(data["content"]):
                yield self._start(index, block)
            yield self._ending(data, data.get("usage"))
        elif (kind := data["type"]) == "message_start":
            self._usage = data["message"].get("usage") or {}
        elif kind == "content_block_start":
            yield self._start(data["index"], data["content_block"])
        elif kind == "content_block_delta":
            yield self._piece(data["index"], data["delta"])
        elif kind == "message_delta":
            yield self._ending(data["delta"], data.get("usage"))

    def _start(self, index: int, block: dict[str, Json]) -> dict[str, Json]:
        if block["type"] in _THOUGHTS:
            self._blocks[index] = dict(block)
            return {"may_pause": True}
        if block["type"] == "tool_use":
            self._blocks[index] = {"type": "tool_use"}
            function = {"name": block["name"], "arguments": block.get("input") or {}}
            return _call({"index": index, "id": block["id"], "function": function})
        if block["type"] == "text":
            self._blocks[index] = {"type": "text", "length": 0}
            return self._piece(index, block)
        return {"may_pause": True}  # the server runs a tool of its own

    def _piece(self, index: int, piece: dict[str, Json]) -> dict[str, Json]:
        if (block := self._blocks.get(index)) is None:
            return {"may_pause": True}
        if block["type"] == "text":
            block["length"] += len(text := piece.get("text") or "")
            return delta(content=text)
        if block["type"] == "tool_use":
            return _call({"index": index, "function": {"arguments": piece["partial_json"]}})
        for key in piece.keys() & {"thinking", "signature"}:
            block[key] = (block.get(key) or "") + piece[key]
        return delta(reasoning=piece.get("thinking")) | {"may_pause": True}

    def _ending(self, message: dict[str, Json], usage: Json) -> dict[str, Json]:
        counts = self._usage | {key: count for key, count in (usage or {}).items() if count}
        read = counts.get("cache_read_input_tokens") or 0
        written = counts.get("cache_creation_input_tokens") or 0
        finish = _FINISH_REASONS.get(message.get("stop_reason") or "", "stop")
        chunk: dict[str, Json] = {"choices": [{"finish_reason": finish}]}
        chunk["usage"] = {
            "prompt_tokens": (counts.get("input_tokens") or 0) + read + written,
            "completion_tokens": counts.get("output_tokens"),
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        }
        blocks = list(self._blocks.values())
        for block in blocks:
            if block["type"] in _THOUGHTS:
                chunk[BLOCKS] = {"seal": self._seal, "blocks": blocks}
            if "thinking" in block:
                block["thinking"] = whole_characters(block["thinking"])
        return chunk


def _call(piece: dict[str, Json]) -> dict[str, Json]:
    """An argument is sent only once it is whole, which for a file's content takes minutes."""
    return delta(tool_calls=[piece]) | {"may_pause": True}
