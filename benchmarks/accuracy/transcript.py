"""A readable record of one case: what is new in each request, and each reply."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Reply:
    """A model's reply, put together from its stream."""

    text: str = ""  # with the names and arguments of its calls
    finish: str | None = None
    tokens: int = 0  # those of its request too
    error: str | None = None

    def add(self, line: bytes) -> None:
        name, _, data = line.partition(b":")
        if name not in (b"data", b"error") or not data.strip().startswith(b"{"):
            return
        chunk = json.loads(data)
        if name == b"error" or "error" in chunk:
            self.error = json.dumps(chunk)
        if usage := chunk.get("usage"):
            self.tokens = usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0)
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            self.text += delta.get("content") or ""
            self.finish = choice.get("finish_reason") or self.finish
            for piece in (call.get("function", {}) for call in delta.get("tool_calls") or ()):
                self.text += f"\n{piece['name']} " if piece.get("name") else ""
                self.text += piece.get("arguments") or ""


class Transcript:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: set[tuple[int, str]] = set()  # each part, with its place in a request
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("")

    def request(self, number: int, body: dict[str, Any]) -> None:
        tools = "\n".join(json.dumps(tool["function"]) for tool in body.get("tools") or ())
        parts = [tools and f"--- tools\n{tools}", *map(_message, body["messages"])]
        new = [part for at, part in enumerate(parts) if part and (at, part) not in self._seen]
        self._seen.update(enumerate(parts))
        form = (body.get("response_format") or {}).get("type", "text")
        self.write(f"\n===== request {number} ({len(body['messages'])} messages, {form})", *new)

    def reply(self, reply: Reply, seconds: float) -> None:
        ending = f"{reply.finish or 'unfinished'}, {reply.tokens} tokens, {seconds:.1f} s"
        self.write(f"===== reply ({ending})", reply.text, reply.error or "")

    def write(self, *parts: str) -> None:
        with self._path.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{part}\n" for part in parts if part)


def _message(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text", "") for part in content)
    calls = [json.dumps(call["function"]) for call in message.get("tool_calls") or ()]
    return "\n".join([f"--- {message['role']}", content, *calls])
