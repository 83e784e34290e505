"""Strip a model's reasoning from its reply, and send it back to the servers that require it.

What must go back is stored in the `extra` of a turn's first call, which the Planner preserves.
"""

import re
from typing import Literal

from pentabus.agents.models.providers.quirks import Dialect
from pentabus.agents.models.text import whole_characters
from pentabus.shared.values import Json

DETAILS = "reasoning_details"  # OpenRouter's
ITEMS = "output_items"  # those of the Responses API
BLOCKS = "thinking_blocks"  # those of the Messages API
_CARRIED = {DETAILS, ITEMS, BLOCKS}

_OPEN, _CLOSE = "<think>", "</think>"
# A closing tag in mid-line, after a space or a quote, is only a mention of the tag.
_TAG = re.compile(rf"(?P<opening>{_OPEN})|(?<![ `'\"]){_CLOSE}|{_CLOSE}\n")
_STREAMED_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ThoughtFilter:
    """Drop the `<think>...</think>` with which some models open a reply, as it streams.

    Where the chat template writes the opening tag, only the closing one comes. Unless that is
    `expected`, the thought has been passed on by then, and `retracted` says to take it back.
    """

    def __init__(self, expected: bool = False) -> None:
        self.thought = False
        self.retracted = False
        self.received: list[str] = []
        self._expected = expected
        self._state: Literal["opening", "thinking", "unsure", "closed", "speaking"] = "opening"
        self._held = ""
        self._tail = ""

    def feed(self, piece: str) -> str:
        self.received.append(piece)
        text, self._held = self._held + piece, ""
        if self._state == "opening":
            if text.lstrip().startswith(_OPEN):
                self._state, self.thought = "thinking", True
            elif _OPEN.startswith(text.lstrip()):
                self._held = text
                return ""
            else:
                self._state, piece = "unsure", text
        if self._state == "thinking":
            thought, closed, text = text.partition(_CLOSE)
            if not closed:
                self._held = thought[-len(_CLOSE) :]
                return ""
            self._state = "closed"
        if self._state == "unsure":
            recent = self._tail + piece
            tag = _TAG.search(recent, len(self._tail) > len(_CLOSE))
            self._tail = recent[-len(_CLOSE) - 1 :]
            if tag and tag["opening"]:
                self._state = "speaking"
            elif tag:
                self._state, text = "closed", recent[tag.end() :]
                self.thought, self.retracted = True, not self._expected
            elif self._expected:
                self._held = text
                return ""
        if self._state == "closed" and (text := text.lstrip()):
            self._state = "speaking"
        return text

    @property
    def dropped(self) -> str:
        whole = "".join(self.received) if self.thought else ""
        return whole.partition(_CLOSE)[0].strip().removeprefix(_OPEN).strip()

    def finish(self, cut: bool = False) -> str:
        """Return what was held back in case it was a thought."""
        if cut and self._expected and self._state == "unsure":
            self._state, self.thought = "thinking", True
        return "" if self._state == "thinking" else self._held


def join_details(fragments: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """Merge OpenRouter's fragments into blocks, since a signature covers a block's whole text."""
    blocks: list[dict[str, Json]] = []
    for fragment in fragments:
        last, field = blocks[-1] if blocks else {}, _STREAMED_FIELDS.get(str(fragment.get("type")))
        alike = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if field and alike and not (last.get("signature") and fragment.get(field)):
            text = f"{last.get(field) or ''}{fragment.get(field) or ''}"
            last |= {key: value for key, value in fragment.items() if value} | {field: text}
        else:
            blocks.append(dict(fragment))
    return [
        {key: whole_characters(v) if isinstance(v, str) else v for key, v in block.items()}
        for block in blocks
    ]


def unpacked(message: dict[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    """Return a message without the reasoning that its first call carries, and that reasoning."""
    calls: Json = message.get("tool_calls")
    extra = calls and calls[0].get("extra_content")
    if not isinstance(extra, dict) or not extra.keys() & _CARRIED:
        return message, {}
    first = {key: value for key, value in calls[0].items() if key != "extra_content"}
    if rest := {key: value for key, value in extra.items() if key not in _CARRIED}:
        first["extra_content"] = rest
    return message | {"tool_calls": [first, *calls[1:]]}, extra


def with_reasoning(messages: list[Json], dialect: Dialect) -> list[Json]:
    """Write past reasoning as a server of the chat protocol takes it."""
    return [
        _with_reasoning(m, dialect)
        if "reasoning_content" in m
        or ((calls := m.get("tool_calls")) and "extra_content" in calls[0])
        else m
        for m in messages
    ]


def _with_reasoning(message: dict[str, Json], dialect: Dialect) -> dict[str, Json]:
    message, carried = unpacked(message)
    if not dialect.takes_thoughts:
        return {key: value for key, value in message.items() if key != "reasoning_content"}
    if dialect.plain_reasoning and (thought := message.get("reasoning_content")):
        message = message | {"reasoning": thought}  # an older vLLM reads only the other
    return message | {DETAILS: carried[DETAILS]} if DETAILS in carried else message
