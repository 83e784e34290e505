"""Pentabus: a durable multi-agent runtime on Redis streams. It may import all its packages."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pentabus.agent import Agent
    from pentabus.agents.tools.toolbox import Context, tool
    from pentabus.agents.workflows import CallFailed, Flow, workflow
    from pentabus.client.async_client import AsyncClient
    from pentabus.client.async_job import AsyncJob
    from pentabus.client.blocking import Client, Job
    from pentabus.shared.errors import InputError, PentabusError, ToolError, UnknownJobError
    from pentabus.shared.events import Event
    from pentabus.shared.result import Result

__all__ = [
    "Agent",
    "AsyncClient",
    "AsyncJob",
    "CallFailed",
    "Client",
    "Context",
    "Event",
    "Flow",
    "InputError",
    "Job",
    "PentabusError",
    "Result",
    "ToolError",
    "UnknownJobError",
    "tool",
    "workflow",
]

# Imported at first use, so that the command line starts quickly.
_EXPORTS = {
    "agent": ("Agent",),
    "agents.tools.toolbox": ("Context", "tool"),
    "agents.workflows": ("CallFailed", "Flow", "workflow"),
    "client.blocking": ("Client", "Job"),
    "client": ("AsyncClient",),
    "client.async_job": ("AsyncJob",),
    "shared.errors": ("InputError", "PentabusError", "ToolError", "UnknownJobError"),
    "shared.events": ("Event",),
    "shared.result": ("Result",),
}


def __getattr__(name: str) -> Any:
    module = next((module for module, names in _EXPORTS.items() if name in names), None)
    if not module and name != "serve":
        raise AttributeError(f"module 'pentabus' has no attribute {name!r}")
    from pentabus.shared.plumbing.loading import load_module

    loaded = load_module(f"pentabus.{module or name}")
    return getattr(loaded, name) if module else loaded
