"""Durable workflows: ordinary `async def` code, each of whose calls is a node.

`turns.py` is what the Executor calls. It keeps an `Instance` of each workflow's code, which runs on
a `FlowLoop` and makes its steps through a `Flow`. It may import the tools, but no handler.
"""

from pentabus.agents.workflows.definition import Workflow, workflow
from pentabus.agents.workflows.flow import CallFailed, Flow

__all__ = ["CallFailed", "Flow", "Workflow", "workflow"]
