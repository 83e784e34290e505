"""How a tool is defined and called. It imports no tool: `sources/` collects those."""

from importlib import import_module
from typing import Any

from pentabus.agents.toolbox.context import Context
from pentabus.agents.toolbox.definition import Tool, tool
from pentabus.agents.toolbox.imports import import_object

__all__ = ["Context", "Tool", "import_object", "tool"]


def __getattr__(name: str) -> Any:
    if name == "Toolbox":  # its released import path
        return import_module("pentabus.agents.sources.registry").Toolbox
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
