"""The `code` strategy: the model writes a Python program, which runs as a workflow."""

import ast
import re
from functools import partial
from keyword import iskeyword

from pentabus.agents.models.client import complete_as
from pentabus.agents.models.request import Listener
from pentabus.agents.models.text import Message, clip, count_tokens, prompt_file
from pentabus.agents.planner.context.shortlist import shortlist
from pentabus.agents.planner.context.stubs import function_name, listing, stub
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import CAUSES
from pentabus.agents.prompts.history import history
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Expand, Outcome
from pentabus.shared.plan import Node
from pentabus.shared.plans.flows import PROGRAM
from pentabus.shared.plans.references import escaped

_NEEDLESS = ("compute", "template")  # Python does that itself
_BLOCK = re.compile(r"(?s)```(?:python|py)?[ \t]*\n(.*?)```")


async def turn(state: PlannerState) -> Outcome:
    offered = shortlist(state, lambda tool: count_tokens(listing(tool)))
    offered = {k: tool for k, tool in offered.items() if not (tool.built_in and k in _NEEDLESS)}
    stubs = "\n".join(map(stub, offered.values()))
    names = [name for name in state.inputs if name.isidentifier() and not iskeyword(name)]
    system = "\n\n".join(
        [prompt_file("code.md"), "\n".join(map(listing, offered.values())), *state.instructions()]
    )
    earlier = [f"User: {turn.user}\nYou: {turn.text}" for turn in state.earlier]
    parts = [clip("\n".join(earlier), state.room // 4), state.task()]
    parts += [f"These are variables: {', '.join(names)}"] * bool(names)
    messages: list[Message] = [
        {"role": "system", "content": system},
        {"role": "user", "content": "\n\n".join(filter(None, parts))},
        *_setback(state),
    ]
    call = state.model_call(messages, Listener())
    unread = state.files.unread if offered else []
    read = partial(_code_in, set(map(function_name, offered.values())), unread)
    code = await complete_as(state.attempt, state.settings, call, "program", read)
    given = {
        "code": code,
        "stubs": "\n".join(["from typing import Any", stubs, *(f"{n}: Any" for n in names)]),
        "tools": {
            function_name(tool): [name, *tool.parameters.get("properties", ())]
            for name, tool in offered.items()
        },
        "inputs": {name: state.inputs[name] for name in names},
    }
    return Expand(
        [Node(id=f"program{state.group.round + 1}", action=PROGRAM, input=escaped(given))]
    )


def _code_in(functions: set[str], unread: list[str], reply: str) -> str:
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


def _setback(state: PlannerState) -> list[Message]:
    """Show the last program, the calls that it got through, and what went wrong."""
    programs = [n for n in state.snapshot.planned(state.owner).values() if n.action == PROGRAM]
    if not programs or "feedback" not in state.request:
        return []
    path, tokens = programs[-1].definition.path, state.room // 8
    steps = [n for n in state.snapshot.planned(path).values() if n.state.status == "done"]
    fault = state.request["feedback"].partition(f"({PROGRAM}): ")[2] or state.request["feedback"]
    parts = [f"It made these calls:\n{history(steps, tokens)}"] * bool(steps)
    parts.append(f"{CAUSES[state.request['cause']]}:\n{clip(fault, tokens)}")
    return [
        {"role": "assistant", "content": f"```python\n{programs[-1].arguments['code']}```"},
        {
            "role": "user",
            "content": "\n".join([*parts, "Write a new, whole program that avoids this."]),
        },
    ]
