"""The second wire: each move is JSON, to which a server with a grammar holds the model."""

from dataclasses import replace

from pentabus.agents.models.request import Answer, Listener, ModelCall
from pentabus.agents.models.text import Message, count_tokens, prompt_file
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


class JsonWire(Wire):
    in_json = True

    def cost(self, tool: ToolSpec) -> int:
        return count_tokens(signature(tool))

    def system(self, offered: Catalog, instructions: list[str]) -> str:
        """Two of the Planner's tools are described only by the results that call for them."""
        tools = (tool for tool in offered.values() if tool not in (READ_RESULT, CALL_TOOL))
        listed = "Tools:\n" + "\n".join(map(signature, tools))
        return "\n\n".join([prompt_file("in_json.md"), listed, *instructions])

    def message(self, entry: Entry, offered: Catalog) -> Message:
        if entry.role != "assistant":
            return as_words(entry)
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
        schema = move_schema(usable, None if must_call else reply)
        return replace(super().call(system, offered, transcript, listener), schema=schema)

    def read(self, call: ModelCall, answer: Answer, offered: Catalog) -> Move:
        move = move_in_json(self.state, self.policy, answer)
        move.written = "" if move.fault and answer.cut else answer.text
        return move
