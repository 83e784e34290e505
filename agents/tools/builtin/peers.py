"""Tools with which the agents of one plan exchange messages and share variables.

Messages and `set_variable` are committed with the node's result, so a retry does not repeat them.
The two atomic tools take effect at once, and so are not retried.
"""

from typing import Annotated

from pydantic import Field, FiniteFloat

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.agents.tools.toolbox.calls import WaitingError
from pentabus.shared.errors import ToolError
from pentabus.shared.messages import Wait, Write
from pentabus.shared.values import Json, dump, kind_of, load

_Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]  # no dot, so never `fleet.x`


@tool(idempotent=True)
async def send_message(
    to: str, text: Annotated[str, Field(max_length=20_000)], ctx: Context
) -> str:
    """Send a message to a peer."""
    ctx.mail.append(Write("job", to, "send", dump(text)))
    return f"sent to {to}"


@tool(idempotent=True, returns={"type": "object", "properties": {"from": {}, "text": {}}})
async def receive_message(ctx: Context) -> Json:
    """Wait for the next message from a peer."""
    if (message := ctx.attempt.assignment.answer) is None:
        raise WaitingError(Wait(mail=True))
    return load(message)


@tool(idempotent=True)
async def get_variable(name: _Name, ctx: Context) -> Json:
    """Read a variable that all peers share. One that nobody has set is null."""
    return ctx.vars.get(name)


@tool(idempotent=True)
async def set_variable(name: _Name, value: Json, ctx: Context) -> Json:
    """Set a variable that all peers share, whatever a peer has just put there."""
    ctx.vars.set(name, value)
    return value


@tool(repeatable=True)
def add_to_variable(name: _Name, amount: int | FiniteFloat, ctx: Context) -> Json:
    """Add to a shared number, and give its new value. No peer's addition is lost."""
    while True:
        before = ctx.vars.get(name)
        if type(before or 0) not in (int, float):
            raise ToolError(f'the variable "{name}" holds {kind_of(before)}, not a number')
        if ctx.vars.compare_and_set(name, before, after := (before or 0) + amount):
            return after


@tool(repeatable=True)
def compare_and_set(name: _Name, expected: Json, value: Json, ctx: Context) -> dict[str, Json]:
    """Set a shared variable only if it still holds `expected`. One that nobody has set is null."""
    if ctx.vars.compare_and_set(name, expected, value):
        return {"set": True, "value": value}
    return {"set": False, "value": ctx.vars.get(name)}
