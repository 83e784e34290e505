"""An incremental JSON parser that extracts a plan's nodes while the reply is still streaming."""

import json
import re

from pentabus.shared.values import Json

_SIGNIFICANT = re.compile(r'[\[\]{}"\\]|[^\[\]{}"\\\s]+')
_LOOP = re.compile(r"(?s)(.{12,120}?)\1{4}")
_CLAUSE = re.compile(r"\b(AND|OR|UNION|INTERSECT|EXCEPT|JOIN|WHEN)\b")
_OPENING = 1000  # characters, of which a thought may take most


def repeats_itself(reply: str) -> bool:
    """Say whether a query ends in one clause five times. A model never gets out of such a loop."""
    loop = '"sql"' in reply[:_OPENING] and _LOOP.match(reply[:-601:-1])
    return bool(loop and _CLAUSE.search(loop[0][::-1]))


class NodeStream:
    """Find the first list of objects in a text, and return each object once it is complete.

    Each character is read once. Anything else is ignored without an error, since the whole reply
    is parsed again at its end.
    """

    def __init__(self) -> None:
        self.ended = False
        self._opened = False  # the last token was a [
        self._in_list = False
        self._depth = 0  # within the current object
        self._in_string = False
        self._escaped = False
        self._held: list[str] = []

    def feed(self, text: str) -> list[Json]:
        objects: list[Json] = []
        start = 0
        escaped_at = 0 if self._escaped else -1
        for found in _SIGNIFICANT.finditer(text):
            token = found[0]
            if self.ended:
                return objects
            if self._in_string:
                if found.start() != escaped_at:
                    self._in_string = token != '"'
                    escaped_at = found.end() if token == "\\" else -1
            elif self._depth:
                self._in_string = token == '"'
                self._depth += (token in ("{", "[")) - (token in ("}", "]"))
                if not self._depth:
                    objects += self._close(text[start : found.end()])
            elif token == "{" and (self._opened or self._in_list):
                self._in_list, self._depth, start = True, 1, found.start()
            else:
                self._opened = token == "["
                self.ended = self._in_list and token != ","
        self._escaped = escaped_at == len(text)
        if self._depth:
            self._held.append(text[start:])
        return objects

    def _close(self, rest: str) -> list[Json]:
        text, self._held = "".join(self._held) + rest, []
        try:
            return [json.loads(text, strict=False)]
        except (ValueError, RecursionError):
            self.ended = True
            return []
