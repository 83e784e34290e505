"""Tools with which the agents of one plan exchange messages and share variables.

Their writes are committed with the node's result, so a retry does not repeat them.
"""

from typing import Annotated

from pydantic import Field

from pentabus.agents.toolbox import Context, tool
from pentabus.agents.toolbox.calls import WaitingError
from pentabus.shared.messages import Wait, Write
from pentabus.shared.values import Json, dump, load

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
    """Set a variable that all peers share."""
    ctx.vars.set(name, value)
    return value
