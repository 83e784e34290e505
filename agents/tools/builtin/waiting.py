"""The `sleep` and `wait_for_event` tools. The Coordinator keeps the time, and no worker is held."""

from typing import Annotated

from pydantic import Field

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.agents.tools.toolbox.calls import WaitingError
from pentabus.shared.messages import Wait
from pentabus.shared.plans.workflows import EVENT_NAME, LONGEST_NAME
from pentabus.shared.values import Json

_Seconds = Annotated[float, Field(ge=0, le=10 * 366 * 86_400)]


@tool(idempotent=True)  # not read-only, or they could start before their plan is fully written
async def sleep(seconds: _Seconds) -> None:
    """Wait for a number of seconds."""
    raise WaitingError(Wait(seconds=seconds))


@tool(idempotent=True)
async def wait_for_event(
    name: Annotated[str, Field(pattern=EVENT_NAME, max_length=LONGEST_NAME)],
    ctx: Context,
    timeout: _Seconds | None = None,
) -> Json:
    """Wait until an event of this name is sent to the job, and give its value."""
    seconds = ctx.attempt.assignment.node.timeout if timeout is None else timeout
    raise WaitingError(Wait(seconds=seconds, event=name))
