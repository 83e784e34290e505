"""The second wire: each move is JSON, to which a server with a grammar holds the model."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace

from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.request import Answer, Listener, ModelCall
from pentabus.agents.models.text import Message, as_text, clip, count_tokens, prompt_file
from pentabus.agents.planner import opening
from pentabus.agents.planner.tools import CALL_TOOL, FIND_TOOLS, OWN, PLAN, READ_RESULT
from pentabus.agents.planner.transcript import Move, Transcript
from pentabus.agents.planner.wires.decision import move_in_json
from pentabus.agents.planner.wires.grammar import move_schema
from pentabus.agents.planner.wires.signatures import signature
from pentabus.agents.planner.wires.wire import Wire, as_words
from pentabus.agents.turns.memo import Entry
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.values import dump, load

_ARGUMENT_TOKENS = 40
_GO_ON = "If that is all that the goal asks for, reply. If not, make the call that is missing."


class JsonWire(Wire):
    in_json = True
    _calls: Sequence[ToolCall] = ()  # of the move whose results are being written

    def cost(self, tool: ToolSpec) -> int:
        return count_tokens(signature(tool))

    def system(self, offered: Catalog, instructions: list[str]) -> str:
        """Two of the Planner's tools are described only by the results that call for them."""
        unlisted = [READ_RESULT, CALL_TOOL, *[FIND_TOOLS] * (not self._may_search(offered))]
        tools = [tool for tool in offered.values() if tool not in unlisted]
        tools.sort(key=lambda tool: (tool.name not in OWN, not tool.built_in))  # the constant first
        listed = "Tools:\n" + "\n".join(map(signature, tools))
        return "\n\n".join([prompt_file("in_json.md"), listed, *instructions])

    def message(self, entry: Entry, offered: Catalog) -> Message:
        if entry.role == "tool":
            return Message(role="user", content=self._result(entry))
        if entry.role == "user":
            return as_words(entry)
        self._calls = entry.calls
        if entry.written:
            return Message(role="assistant", content=entry.written)
        calls = [{"name": call.name, "arguments": load(call.arguments)} for call in entry.calls]
        move = {"calls": calls} if calls else {"reply": entry.content}
        thought = entry.content if calls else ""
        return Message(role="assistant", content=dump({"thought": thought, "next": move}))

    def call(
        self, system: str, offered: Catalog, transcript: Transcript, listener: Listener
    ) -> ModelCall:
        """The grammar allows only the moves that could succeed now."""
        state, policy = self.state, self.policy
        called = {entry.tool for entry in transcript.entries}
        closed = {
            PLAN.name: not policy.may_plan,
            READ_RESULT.name: not any(entry.cut for entry in transcript.entries),
            FIND_TOOLS.name: not self._may_search(offered)
            or (self._has_all_own(offered) and bool(state.calls)),
            CALL_TOOL.name: FIND_TOOLS.name not in called,
        }
        usable = {
            name: tool
            for name, tool in offered.items()
            if not (tool is OWN.get(name) and closed.get(name))
            and (policy.may_call or tool is READ_RESULT)
        }
        reply = {"type": "string"} if state.output_schema is None else state.output_schema
        must_call = usable and not (state.calls or policy.note) and opening.files(state).tables
        schema = move_schema(usable, None if must_call else reply, thinks=not must_call)
        return replace(super().call(system, offered, transcript, listener), schema=schema)

    def read(self, call: ModelCall, answer: Answer, offered: Catalog) -> Move:
        move = move_in_json(self.state, self.policy, answer)
        move.written = "" if move.fault and answer.cut else answer.text
        return move

    def _has_all_own(self, offered: Catalog) -> bool:
        return all(tool.built_in or name in offered for name, tool in self.state.catalog.items())

    def _may_search(self, offered: Catalog) -> bool:
        has_own = any(not tool.built_in for tool in self.state.catalog.values())
        return not (has_own and self._has_all_own(offered))

    def _result(self, entry: Entry) -> str:
        """This wire has no ids, so results that came together are told apart by their arguments."""
        calls, query = self._calls, self.state.catalog.get(entry.tool)
        given = next((call.arguments for call in calls if call.id == entry.call_id), "")
        name = f"{entry.tool} {clip(given, _ARGUMENT_TOKENS)}" if len(calls) > 1 else entry.tool
        is_rows = query and query.built_in and entry.tool == "query"
        text = f"{name} returned:{_as_csv(entry.content) if is_rows else ' ' + entry.content}"
        return f"{text}\n\n{_GO_ON}" if calls and calls[-1].id == entry.call_id else text


def _as_csv(result: str) -> str:
    """Write a query's rows as a file would have them, which is how a model copies them."""
    text, _, mark = result.partition("\n")
    try:
        found, out = load(text), io.StringIO()
        rows = [row if isinstance(row, list) else [row] for row in found["rows"]]
        cells = ([*map(as_text, row)] for row in [found["columns"], *rows])
        csv.writer(out, lineterminator="\n").writerows(cells)
    except (ValueError, LookupError, TypeError):  # an error, or what a filter has made of it
        return f" {result}"
    notes = ["(no rows)"] * (not rows) + [*found.get("notes", ()), found.get("cut"), mark]
    return "\n".join(["", out.getvalue().removesuffix("\n"), *filter(None, notes)])
