"""Play one case's model and tools, and note what the runtime did with each move.

The script goes on to its next move once every call of this one has run. Any other request is an
objection, which it cannot answer: it repeats the move, without the calls that did run.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.recorded import wire
from benchmarks.recorded.case import Call, Case, Move, Turn, leaves
from pentabus import ToolError
from pentabus.testing import HttpError, Request, Stream

_MOST_REPEATS = 4
_QUOTED = 160  # characters of an objection, which comes at the end of its message
_SHORTEST_VALUE = 3  # a shorter one is in any text by chance


@dataclass
class Notes:
    jobs: list[list[Request]] = field(default_factory=list)  # the requests of each
    ran: list[Call] = field(default_factory=list)
    unrecorded: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # calls that ran
    changed: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # in a move's place
    objections: list[str] = field(default_factory=list)
    not_offered: list[list[str]] = field(default_factory=list)  # for each request that lacked any
    misfits: int = 0  # replies that their request's schema forbade
    values: int = 0  # that a call took from an earlier result
    lost: list[str] = field(default_factory=list)  # those of them that were not in the prompt


class Script:
    def __init__(self, case: Case) -> None:
        self.notes = Notes()
        self._stubs = {stub.name: stub for stub in case.setup.stubs}
        self._moves: list[Move] = []  # still to be made in this job
        self._move: Move | None = None
        self._repeats = 0
        self._built_in: Callable[[Call], bool] = lambda call: False

    def begin(self, turn: Turn, has_run: Callable[[Call], bool]) -> None:
        """Start a job. `has_run` tells of a call to a built-in tool, which no stub sees."""
        self._moves, self._move, self._built_in = list(turn.moves), None, has_run
        self.notes.jobs.append([])

    def answer(self, request: Request) -> Stream | HttpError:
        notes = self.notes
        notes.jobs[-1].append(request)
        if consent := wire.consent(request):
            return consent
        notes.ran += [c for c in self._pending() if c.name not in self._stubs and self._built_in(c)]
        if self._move is None or (self._move.calls and not self._pending()):
            self._move, self._repeats = self._moves.pop(0), 0
            self._note_values(self._move, request)
        else:
            self._repeats += 1
            notes.objections.append(request.last[-_QUOTED:])
            if self._repeats > _MOST_REPEATS:
                return HttpError(410, "the script gave up on a move that kept coming back")
        move = replace(self._move, calls=self._pending())
        if names := wire.not_offered(move, request):
            notes.not_offered.append(names)
        notes.misfits += not wire.fits(move, request)
        return wire.reply(move, request)

    def run(self, name: str, arguments: dict[str, Any]) -> Any:
        """Be the tool of this name."""
        fields = self._stubs[name].parameters.get("properties", {})
        defaults = {key: field["default"] for key, field in fields.items() if "default" in field}
        for call in self._pending():
            if call.name == name and defaults | call.arguments == defaults | arguments:
                self.notes.ran.append(call)
                return call.result
        expected = any(call.name == name for call in self._pending())
        (self.notes.changed if expected else self.notes.unrecorded).append((name, arguments))
        raise ToolError("this call is not in the recording")

    def _pending(self) -> tuple[Call, ...]:
        calls = self._move.calls if self._move else ()
        return tuple(call for call in calls if call not in self.notes.ran)

    def _note_values(self, move: Move, request: Request) -> None:
        results = "\n".join(json.dumps(call.result, ensure_ascii=False) for call in self.notes.ran)
        prompt = "\n".join(leaves(request.messages))
        for value in sorted({value for call in move.calls for value in leaves(call.arguments)}):
            escaped = json.dumps(value, ensure_ascii=False)[1:-1]
            if len(value) >= _SHORTEST_VALUE and escaped in results:
                self.notes.values += 1
                if value not in prompt and escaped not in prompt:
                    self.notes.lost.append(value)
