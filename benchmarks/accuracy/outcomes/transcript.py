"""A readable record of one case: what is new in each request, and each reply."""

import json
from pathlib import Path
from typing import Any

from benchmarks.accuracy.outcomes.reply import Reply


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
        tokens = "+".join(
            str(reply.usage.get(f"{k}_tokens", "?")) for k in ("prompt", "completion")
        )
        self.write(
            f"===== reply ({reply.finish or 'unfinished'}, {tokens} tokens, {seconds:.1f} s)",
            reply.text,
            *(json.dumps(call["function"]) for call in reply.calls.values()),
            reply.error or "",
        )

    def write(self, *parts: str) -> None:
        with self._path.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{part}\n" for part in parts if part)


def _message(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text", "") for part in content)
    calls = [json.dumps(call["function"]) for call in message.get("tool_calls") or ()]
    return "\n".join([f"--- {message['role']}", content, *calls])
