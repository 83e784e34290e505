"""Find the tool calls that a server left in a reply's text, and keep them from the user."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import zip_longest

from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.text import as_text, json_values
from pentabus.shared.errors import InputError
from pentabus.shared.values import Json

# What opens a call: for SmolLM3 and Qwen, Granite, Mistral, and Llama.
_MARKS = ("<tool_call>", "<|tool_call|>", "[TOOL_CALLS]", "<|python_tag|>")
_MARK = re.compile("|".join(map(re.escape, _MARKS)))
_STARTS = (re.escape(mark[:n]) for mark in _MARKS for n in range(1, len(mark)))
_BEGUN = re.compile(rf"(?:{'|'.join(_STARTS)})\Z")
_BARE = ("[", "{", "```json")  # Granite's mark is a special token, which a server may drop
_NAME = re.compile(r'\s*\[?\s*\{\s*"name"\s*:\s*"([^"]+)"')
# The names in calls that Groq refuses: Llama's, with or without its tag, and Kimi's.
_REFUSED = re.compile(r"<function[=/ ]([\w-]+)|\A\s*([\w-]+)(?=\{)|functions\.([\w-]+):\d+")


class WrittenCalls:
    """Buffer streamed text that may be a tool call. With no tools on offer, pass it all on."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._held = ""
        self._sent_text = False
        self._holding = False

    @property
    def held(self) -> str:
        """The whole text so far, if it opens as JSON does."""
        return self._held if self._holding and not self._sent_text else ""

    def feed(self, piece: str) -> str:
        """Return the text that is certainly not part of a call."""
        if not self._tools:
            return piece
        self._held += piece
        text, opening = self._held, self._held.lstrip()
        self._holding = self._holding or (not self._sent_text and opening.startswith(_BARE))
        if self._holding or (not self._sent_text and any(b.startswith(opening) for b in _BARE)):
            return ""
        mark = _MARK.search(text)
        self._holding = bool(mark)
        end = found.start() if (found := mark or _BEGUN.search(text)) else len(text)
        self._held, self._sent_text = text[end:], self._sent_text or end > 0
        return text[:end]

    def finish(self) -> tuple[str, list[ToolCall]]:
        """Return what was held back, as text and calls."""
        before, *marked = _MARK.split(self._held)
        if calls := [call for part in marked for call in _marked_calls(part)]:
            return before, calls
        if not self._sent_text and (calls := self._unmarked_calls(before)):
            return "", calls
        return self._held, []

    def _unmarked_calls(self, text: str) -> list[ToolCall]:
        """With no mark, JSON may be the answer itself. So all of it must have a call's form."""
        with suppress(InputError):
            entries = _entries(text)
            if all(map(self._is_call, entries)):
                return [_call(entry) for entry in entries]
        named = _NAME.match(text)
        if named and named[1] in self._tools and '"arguments"' in text:
            return _marked_calls(text)
        return []

    def _is_call(self, entry: Json) -> bool:
        if not _is_named(entry):
            return False
        keys = entry.keys() - {"name", "id", "type"}
        return keys == {"arguments"} or (keys == {"parameters"} and entry["name"] in self._tools)


def refused_calls(text: str, tools: Collection[str]) -> list[ToolCall]:
    """Read the calls in Groq's `failed_generation`. Broken arguments stay as they are."""
    if not tools:
        return []
    (written := WrittenCalls(tools)).feed(text)
    if calls := written.finish()[1]:
        return calls
    heads = list(_REFUSED.finditer(text))
    for head, following in zip_longest(heads, heads[1:]):
        rest = text[head.end() : following and following.start()].partition("</function>")[0]
        arguments = rest.lstrip(">").strip()
        with suppress(ValueError, RecursionError):
            start = rest.index("{")
            end = json.JSONDecoder().raw_decode(rest, start)[1]
            if not re.search(r'["{]', rest[end:]):  # or else there were more arguments
                arguments = rest[start:end]
        calls.append(ToolCall(head[head.lastindex or 0], arguments))
    return calls if all(call.arguments for call in calls) else []


def _marked_calls(text: str) -> list[ToolCall]:
    text = text.partition("</tool_call>")[0]
    try:
        return [_call(entry) for entry in _entries(text) if _is_named(entry)]
    except InputError:  # keep it as a call with broken arguments, so that the model is told
        named = _NAME.match(text)
        return [ToolCall(named[1], text.strip())] if named else []


def _entries(text: str) -> list[Json]:
    lists = [value if isinstance(value, list) else [value] for value in json_values(text)]
    return [entry for entries in lists for entry in entries]


def _is_named(entry: Json) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str)


def _call(entry: dict[str, Json]) -> ToolCall:
    return ToolCall(entry["name"], as_text(entry.get("arguments", entry.get("parameters"))))
