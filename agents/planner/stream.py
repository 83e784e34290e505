"""Start a plan's harmless nodes while the model is still writing the rest."""

import json
import re

from pentabus.agents.models.deltas import Deltas, reply_in
from pentabus.agents.planner.graph import Graph
from pentabus.agents.planner.tools import PLAN
from pentabus.agents.planner.turns.hooks import is_guarded
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.errors import InputError
from pentabus.shared.values import Json, dump, load

_SIGNIFICANT = re.compile(r'[\[\]{}"\\]|[^\[\]{}"\\\s]+')
_NODES = r'\s*(?:\{\s*"(?:nodes|calls)"\s*:\s*)?(?=\[)'
# All that may stand before a plan's list: in a reply that is only a plan, or in a call of `plan`.
_BEFORE_LIST = re.compile(
    rf'{_NODES}|\s*\{{(?:\s*"thought"\s*:\s*"(?:[^"\\]|\\.)*+"\s*,)?\s*"next"\s*:\s*\{{'
    rf'\s*"calls"\s*:\s*\[\s*\{{\s*"name"\s*:\s*"plan"\s*,\s*"arguments"\s*:{_NODES}'
)
_LONGEST_OPENING = 2000  # characters
_MOST_EARLY_NODES = 50  # each costs a round trip, and a check against those before it


class EarlyStart(Deltas):
    """It also streams the reply's text, as far as that is meant for the user."""

    def __init__(self, state: AgentState, graph: Graph, in_json: bool) -> None:
        super().__init__(state.attempt)
        self._state, self._graph, self._in_json = state, graph, in_json
        self._left = _MOST_EARLY_NODES if graph.may_start_early else 0
        self._opening = ""
        self._stream: NodeStream | None = None

    async def hear(self, text: str) -> None:
        await super().hear(text)
        if self._in_json:
            await self._feed(text)

    async def hear_held(self, tool: str | None, text: str) -> None:
        """Text that fits the job's schema could be its answer, however like a plan it looks."""
        if tool == PLAN.name or (tool is None and self._state.output_schema is None):
            await self._feed(text)

    def restart(self) -> bool:
        self._left = 0
        return super().restart() and not self._graph.started

    def _visible_text(self) -> str:
        if is_guarded(self._state):  # a guard may yet refuse it
            return ""
        return reply_in(self._text) if self._in_json else self._text

    async def _feed(self, text: str) -> None:
        if not self._left:
            return
        if self._stream is None:
            self._opening += text
            if not (found := _BEFORE_LIST.match(self._opening)):
                self._left *= len(self._opening) < _LONGEST_OPENING
                return
            self._stream, text = NodeStream(), self._opening[found.end() :]
        values, ready = self._stream.feed(text)[: self._left], []
        self._left -= len(values)
        if self._stream.ended:  # the whole plan is here, and is checked before any more of it runs
            self._left = 0
            return
        try:
            for value in values:
                ready += self._graph.start_early(load(dump(value)))
        except (InputError, ValueError):
            self._left = 0
        if ready:
            await self._state.attempt.add_nodes(ready)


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
