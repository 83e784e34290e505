"""A model's reply, put together from its stream."""

import json
import re
import uuid
from dataclasses import dataclass, field
from typing import Any

_OPENING = re.compile(r"<\|tool_call\|>|<tool_call>|\A\s*(?:```(?:json)?)?(?=\s*\[)")


@dataclass
class Reply:
    text: str = ""
    calls: dict[int, dict[str, Any]] = field(default_factory=dict)
    finish: str | None = None
    usage: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    def add(self, line: bytes) -> None:
        name, _, data = line.partition(b":")
        if name not in (b"data", b"error") or not data.strip().startswith(b"{"):
            return
        chunk = json.loads(data)
        if name == b"error" or "error" in chunk:
            self.error = json.dumps(chunk)
        self.usage = chunk.get("usage") or self.usage
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            self.text += delta.get("content") or ""
            self.finish = choice.get("finish_reason") or self.finish
            for piece in delta.get("tool_calls") or ():
                call = self.calls.setdefault(piece.get("index", 0), _call("", ""))
                call["id"] = piece.get("id") or call["id"]
                for key in ("name", "arguments"):
                    call["function"][key] += piece.get("function", {}).get(key) or ""

    def lifted(self) -> "Reply":
        """The same reply, with any calls that the server left in its text made native."""
        found: list[Any] = []
        for opening in _OPENING.finditer(self.text):
            try:
                value, _ = json.JSONDecoder().raw_decode(self.text[opening.end() :].lstrip())
            except ValueError:
                continue
            found += value if isinstance(value, list) else [value]
        if self.calls or not found or not all(isinstance(c, dict) and "name" in c for c in found):
            return self
        calls = [_call(str(call["name"]), call.get("arguments") or {}) for call in found]
        return Reply("", dict(enumerate(calls)), "tool_calls", self.usage)

    def completion(self, model: str) -> dict[str, Any]:
        """The reply as a server gives it when it does not stream."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.calls:
            message["tool_calls"] = list(self.calls.values())
        return {
            "id": uuid.uuid4().hex,
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": [{"index": 0, "finish_reason": self.finish, "message": message}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0} | self.usage,
        }


def _call(name: str, arguments: Any) -> dict[str, Any]:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name, "arguments": text}
    return {"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": function}
