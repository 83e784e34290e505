"""The actions that only workflows call. Only 0.2.0 sent its sleeps and waits to a worker."""

from pentabus.agents.tools.builtin.waiting import sleep, wait_for_event
from pentabus.agents.tools.toolbox import Tool, tool
from pentabus.agents.workflows.openai_client import chat
from pentabus.shared.plans.workflows import CHAT, EVENT, SLEEP

STEPS: dict[str, Tool] = {
    SLEEP: tool(sleep, name=SLEEP, idempotent=True),
    EVENT: tool(wait_for_event, name=EVENT, idempotent=True),
    CHAT: chat,
}
