"""Pick the nodes out of a plan that is still being written."""

import json
import re

from pentabus.shared.values import Json

_SIGNIFICANT = re.compile(r'[\[\]{}"\\]|[^\[\]{}"\\\s]+')


class NodeStream:
    """Find the first list of objects in a text, and give each object once it has closed.

    Each character is looked at once. Whatever is not such a list is passed over in silence: the
    whole reply is read again at its end, and that reading counts.
    """

    def __init__(self) -> None:
        self.ended = False
        self._opened = False  # the last sign was a [
        self._listing = False
        self._depth = 0  # within the current object
        self._quoted = False
        self._escaped = False
        self._held: list[str] = []

    def feed(self, text: str) -> list[Json]:
        objects: list[Json] = []
        start = 0
        escaped_at = 0 if self._escaped else -1
        for found in _SIGNIFICANT.finditer(text):
            sign = found[0]
            if self.ended:
                return objects
            if self._quoted:
                if found.start() != escaped_at:
                    self._quoted = sign != '"'
                    escaped_at = found.end() if sign == "\\" else -1
            elif self._depth:
                self._quoted = sign == '"'
                self._depth += (sign in ("{", "[")) - (sign in ("}", "]"))
                if not self._depth:
                    objects += self._close(text[start : found.end()])
            elif sign == "{" and (self._opened or self._listing):
                self._listing, self._depth, start = True, 1, found.start()
            else:
                self._opened = sign == "["
                self.ended = self._listing and sign != ","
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
