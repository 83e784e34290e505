"""The wire of the `code` strategy: each move is a Python program, which runs as a workflow."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from keyword import iskeyword

from pentabus.agents.models.request import Answer, Listener, ModelCall
from pentabus.agents.models.text import Message, clip, count_tokens, prompt_file
from pentabus.agents.planner import opening
from pentabus.agents.planner.transcript import Move, Transcript
from pentabus.agents.planner.turns.memo import Entry, Observation
from pentabus.agents.planner.wires.stubs import function_name, listing, stub
from pentabus.agents.planner.wires.wire import Wire, as_words
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.errors import InputError
from pentabus.shared.plans.workflows import PROGRAM

_NEEDLESS = ("compute", "template")  # Python does that itself
_BLOCK = re.compile(r"(?s)```(?:python|py)?[ \t]*\n(.*?)```")


class CodeWire(Wire):
    def cost(self, tool: ToolSpec) -> int:
        return count_tokens(listing(tool))

    def system(self, offered: Catalog, instructions: list[str]) -> str:
        parts = [
            prompt_file("planner/prompts/code.md"),
            "\n".join(map(listing, _functions(offered))),
        ]
        if names := self._variables():
            parts.append(f"These inputs are variables: {', '.join(names)}")
        return "\n\n".join([*parts, *instructions])

    def messages(self, entries: list[Entry], offered: Catalog) -> Iterator[Message]:
        for entry in entries:
            yield as_words(replace(entry, tool="The program") if entry.tool == PROGRAM else entry)

    def call(
        self, system: str, offered: Catalog, transcript: Transcript, listener: Listener
    ) -> ModelCall:
        return super().call(system, offered, transcript, Listener())  # code is not for the user

    def read(self, call: ModelCall, answer: Answer, offered: Catalog) -> Move:
        tools, inputs, names = _functions(offered), self.state.inputs, self._variables()
        unread = opening.files(self.state).unread if tools else []
        try:
            code = _code_in(answer.text, set(map(function_name, tools)), unread)
        except InputError as error:
            fault = f"That is not a valid program: {answer.cut or error}\nReply again, corrected."
            return Move(answer.text, fault=fault)
        stubs = ["from typing import Any", *map(stub, tools), *(f"{name}: Any" for name in names)]
        given = {
            "code": code,
            "stubs": "\n".join(stubs),
            "tools": {
                function_name(tool): [tool.name, *tool.parameters.get("properties", ())]
                for tool in tools
            },
            "inputs": {name: inputs[name] for name in names},
        }
        return Move(answer.text, [Observation("", PROGRAM, given)], whole=True)

    def _variables(self) -> list[str]:
        return [name for name in self.state.inputs if name.isidentifier() and not iskeyword(name)]


def _functions(offered: Catalog) -> list[ToolSpec]:
    return [tool for tool in offered.values() if not (tool.built_in and tool.name in _NEEDLESS)]


def _code_in(reply: str, functions: set[str], unread: list[str]) -> str:
    """Read the program. A tool that it defines again would not be called, so that is left out."""
    if not (found := _BLOCK.search(reply)):
        raise InputError("it must be one ```python code block")
    try:
        body = ast.parse(found[1]).body
    except SyntaxError as error:
        line = clip((error.text or "").strip(), 60)
        raise InputError(f"line {error.lineno} is not valid Python: {error.msg}: {line}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"it is not valid Python: {error}") from None
    body = [s for s in body if not (isinstance(s, ast.FunctionDef) and s.name in functions)]
    if not body:
        raise InputError("it must call the functions, and not define them")
    used = {node.id for part in body for node in ast.walk(part) if isinstance(node, ast.Name)}
    if unread and used.isdisjoint(functions):
        raise InputError(f"it must read {unread[0]}, with {' or '.join(sorted(functions))}")
    last = body[-1]
    answer = f"\n{ast.unparse(last.targets[0])}" if isinstance(last, ast.Assign) else ""
    return ast.unparse(ast.Module(body, [])) + answer + "\n"
