"""Ask for a file's text in a code block. Inside a JSON string, a small model garbles it."""

import re
from dataclasses import replace

from pentabus.agents.models.client import complete
from pentabus.agents.models.request import Listener, ModelCall
from pentabus.agents.models.text import Message, as_text, prompt_file
from pentabus.agents.planner import opening
from pentabus.agents.planner.transcript import Move, Transcript
from pentabus.agents.planner.turns.memo import Entry, Observation
from pentabus.agents.planner.turns.state import AgentState
from pentabus.agents.planner.wires.rows import as_rows
from pentabus.shared.values import load

# From the first fence to the last, since the file may have code blocks of its own. A model may
# also use the tags in which it was shown the file.
_BLOCK = re.compile(
    r"\s*(?:[^\n`]*[:：]\s*)?(?:(`{3,})[^`\n]*|<file>)\n(.*)^(?(1)\1|</file>)[ \t]*$", re.S | re.M
)


async def completed(state: AgentState, call: ModelCall, transcript: Transcript, move: Move) -> Move:
    """Turn a move that has named a file into a call of `write_file`.

    The model is told the transcript without its JSON moves, or it would answer with one more.
    """
    told = [*map(_retold, transcript.entries)]
    if len(told) > 1:
        told += [f"The goal is: {entry.said}" for entry in transcript.entries if entry.said][-1:]
    told.append(f"Write the whole of the finished {move.file}, in one code block.")
    system = [prompt_file("planner/prompts/whole_file.md"), *opening.instructions(state, {})]
    messages = [
        Message(role="system", content="\n\n".join(system)),
        Message(role="user", content="\n\n".join(told)),
    ]
    call = replace(call, messages=messages, schema=None, listener=Listener(), media_places=())
    answer = await complete(state.attempt, state.settings, call)
    if answer.cut or not (block := _BLOCK.match(answer.text)):
        why = answer.cut or "its text was not one code block"
        return replace(move, fault=f"{move.file} was not written: {why}.")
    write = Observation("", "write_file", {"path": move.file, "content": block[2]})
    return replace(move, calls=[write], written=f"{move.written}\n{block[0].strip()}")


def _retold(entry: Entry) -> str:
    if entry.role == "tool":
        head, _, text = (as_rows(entry.content) or f"\n{entry.content}").partition("\n")
        return f"{entry.tool} returned:{head}\n```\n{text}\n```"
    if entry.role == "user":
        return entry.content
    lines = []
    for call in entry.calls:
        given = arguments if isinstance(arguments := load(call.arguments), dict) else {}
        lines += [f"You called {call.name}.", *(f"{k}: {as_text(v)}" for k, v in given.items())]
    return "\n".join(lines) or f"You replied: {entry.content}"
