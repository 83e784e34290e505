"""`ask_human`: a question to a person. The node holds no worker while it waits."""

from typing import Annotated

from pydantic import Field

from pentabus.agents.toolbox import Context, tool
from pentabus.agents.toolbox.calls import WaitingError
from pentabus.shared.messages import Wait


@tool(idempotent=True)  # not read-only: nobody is asked for a plan that is still being written
async def ask_human(
    question: Annotated[str, Field(min_length=1, max_length=20_000)], ctx: Context
) -> str:
    """Ask the user, and wait for the answer. Only for what no other tool can tell."""
    if (answer := ctx.attempt.assignment.answer) is None:
        raise WaitingError(Wait(message=question))
    return answer
