"""Define and call tools. It imports `attempt` and `shared`; `sources/` collects the tools."""

from importlib import import_module
from typing import Any

from pentabus.agents.tools.toolbox.context import Context
from pentabus.agents.tools.toolbox.definition import Tool, tool
from pentabus.agents.tools.toolbox.imports import import_object

__all__ = ["Context", "Tool", "import_object", "tool"]


def __getattr__(name: str) -> Any:
    if name == "Toolbox":  # released under this path, though it is defined in a higher layer
        return import_module("pentabus.agents.tools.sources.registry").Toolbox
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
