"""The `code` strategy: the model writes a Python program, which runs as a workflow."""

import re
from keyword import iskeyword

from pentabus.agents.models.client import complete_as
from pentabus.agents.models.request import Listener
from pentabus.agents.models.text import Message, clip, count_tokens, prompt_file
from pentabus.agents.planner.context.shortlist import shortlist
from pentabus.agents.planner.context.stubs import function_name, stub
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import CAUSES
from pentabus.agents.prompts.history import history
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Expand, Outcome
from pentabus.shared.plan import Node
from pentabus.shared.plans.flows import PROGRAM
from pentabus.shared.plans.references import escaped

_BLOCK = re.compile(r"(?s)```(?:python|py)?[ \t]*\n(.*?)```")


async def turn(state: PlannerState) -> Outcome:
    offered = shortlist(state, lambda tool: count_tokens(stub(tool)))
    stubs = "\n".join(map(stub, offered.values()))
    names = [name for name in state.inputs if name.isidentifier() and not iskeyword(name)]
    system = "\n\n".join(
        [prompt_file("code.md"), f"```python\n{stubs}\n```", *state.instructions()]
    )
    earlier = [f"User: {turn.user}\nYou: {turn.text}" for turn in state.earlier]
    parts = [clip("\n".join(earlier), state.room // 4), state.task()]
    parts += [f"These are variables: {', '.join(names)}"] * bool(names)
    messages: list[Message] = [
        {"role": "system", "content": system},
        {"role": "user", "content": "\n\n".join(filter(None, [*parts, _setback(state)]))},
    ]
    call = state.model_call(messages, Listener())
    code = await complete_as(state.attempt, state.settings, call, "program", _code_in)
    given = {
        "code": code,
        "stubs": "\n".join(["from typing import Any", stubs, *(f"{n}: Any" for n in names)]),
        "tools": {
            function_name(name): [name, *tool.parameters.get("properties", ())]
            for name, tool in offered.items()
        },
        "inputs": {name: state.inputs[name] for name in names},
    }
    return Expand(
        [Node(id=f"program{state.group.round + 1}", action=PROGRAM, input=escaped(given))]
    )


def _code_in(reply: str) -> str:
    if not (found := _BLOCK.search(reply)):
        raise InputError("it must be one ```python code block")
    return found[1]


def _setback(state: PlannerState) -> str:
    """Show the last program, the calls that it got through, and what went wrong."""
    programs = [n for n in state.snapshot.planned(state.owner).values() if n.action == PROGRAM]
    if not programs or "feedback" not in state.request:
        return ""
    path, tokens = programs[-1].definition.path, state.room // 8
    steps = [n for n in state.snapshot.planned(path).values() if n.state.status == "done"]
    fault = state.request["feedback"].partition(f"({PROGRAM}): ")[2] or state.request["feedback"]
    parts = [f"Your last program:\n```python\n{programs[-1].arguments['code']}```"]
    parts += [f"It made these calls:\n{history(steps, tokens)}"] * bool(steps)
    parts.append(f"{CAUSES[state.request['cause']]}:\n{clip(fault, tokens)}")
    return "\n".join([*parts, "Write the whole program again, corrected."])
