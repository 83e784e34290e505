"""The Toolbox: how tools are defined and loaded, and what a running one can reach."""

from pentabus.agents.sources.registry import Toolbox
from pentabus.agents.toolbox.context import Context
from pentabus.agents.toolbox.definition import Tool, tool
from pentabus.agents.toolbox.imports import import_object

__all__ = ["Context", "Tool", "Toolbox", "import_object", "tool"]
