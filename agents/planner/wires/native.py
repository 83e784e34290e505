"""The default wire: the server's own tool calls, and a reply in plain text."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.question import reply_text
from pentabus.agents.models.request import Answer, Listener, ModelCall
from pentabus.agents.models.text import Message, prompt_file, schema_tokens
from pentabus.agents.planner.transcript import Move, Transcript
from pentabus.agents.planner.turns.memo import Entry, Observation
from pentabus.agents.planner.wires.decision import call_of, move_in_reply
from pentabus.agents.planner.wires.wire import Wire, as_words
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.values import Json, load


class NativeWire(Wire):
    is_stateless = True

    def cost(self, tool: ToolSpec) -> int:
        return schema_tokens(_function(tool))

    def system(self, offered: Catalog, instructions: list[str]) -> str:
        return "\n\n".join([prompt_file("planner/prompts/agent.md")] * bool(offered) + instructions)

    def fixed_tokens(self, system: str, offered: Catalog) -> int:
        return super().fixed_tokens(system, offered) + sum(map(self.cost, offered.values()))

    def messages(self, entries: list[Entry], offered: Catalog) -> Iterator[Message]:
        return map(_message if offered else as_words, entries)

    def call(
        self, system: str, offered: Catalog, transcript: Transcript, listener: Listener
    ) -> ModelCall:
        call, state = super().call(system, offered, transcript, listener), self.state
        if not offered:
            return replace(
                call, schema=state.output_schema, temperature=state.agent.temperature.writing
            )
        may_call = self.policy.may_call or any(entry.cut for entry in transcript.entries)
        options: dict[str, Json] = {} if may_call else {"tool_choice": "none"}
        return replace(call, tools=[*map(_function, offered.values())], options=options)

    def read(self, call: ModelCall, answer: Answer, offered: Catalog) -> Move:
        if answer.calls:
            names = {wire_name(name): name for name in self.state.catalog}
            calls = [_read_call(c, names.get(c.name, c.name), answer.cut) for c in answer.calls]
            return Move(answer.text, calls, reasoning=answer.reasoning)
        if not (answer.text.strip() or answer.cut):
            return Move(fault="Your reply was empty. Reply again.")
        if offered and (move := move_in_reply(self.state, self.policy, answer)):
            return move
        return Move(answer.text, reply=reply_text(call, answer))


def wire_name(tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "--", tool)[:64] or "_"


def _message(entry: Entry) -> Message:
    if not (entry.calls or entry.role == "tool"):
        return as_words(entry)
    if entry.role == "tool":
        return Message(role="tool", content=entry.content, tool_call_id=entry.call_id)
    calls = [replace(call, name=wire_name(call.name)).as_sent() for call in entry.calls]
    message = Message(role="assistant", content=entry.content, tool_calls=calls)
    if entry.reasoning:
        message["reasoning_content"] = entry.reasoning
    return message


def _function(tool: ToolSpec) -> dict[str, Json]:
    parameters = {"type": "object", "properties": {}} | tool.parameters
    function = {"name": wire_name(tool.name), "description": tool.description}
    return {"type": "function", "function": function | {"parameters": parameters}}


def _read_call(sent: ToolCall, tool: str, cut: str | None) -> Observation:
    """Its arguments go back to the server, which takes only an object."""
    try:
        call = call_of(tool, load(sent.arguments.strip() or "{}"))
    except ValueError as error:
        call = Observation("", tool, {}, error=cut or f"the arguments are not valid JSON: {error}")
    return replace(call, call_id=sent.id, extra=sent.extra)
