"""Durable workflows: ordinary `async def` code, each of whose calls is a node.

`turns.py` is what the Executor calls. It feeds an `Instance` of each workflow's code, which runs on
a `FlowLoop`, and whose `Flow` writes its steps in a `Journal`. It may import the tools, but no
handler.
"""

from pentabus.agents.workflows.definition import Workflow, workflow
from pentabus.agents.workflows.flow import CallFailed, Flow

__all__ = ["CallFailed", "Flow", "Workflow", "workflow"]
