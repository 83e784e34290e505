"""The `ask_human` tool: ask a person a question. The node occupies no worker while it waits."""

from typing import Annotated

from pydantic import Field

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.agents.tools.toolbox.calls import WaitingError
from pentabus.shared.messages import Wait


@tool(idempotent=True)  # not read-only, or it could start before its plan is fully written
async def ask_human(
    question: Annotated[str, Field(min_length=1, max_length=20_000)], ctx: Context
) -> str:
    """Ask the user, and wait for the answer. Only for what no other tool can tell."""
    if (answer := ctx.attempt.assignment.answer) is None:
        raise WaitingError(Wait(message=question))
    return answer
