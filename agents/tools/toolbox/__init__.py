"""Define and call tools. It imports `attempt` and `shared`; `sources/` collects the tools."""

from pentabus.agents.tools.toolbox.context import Context
from pentabus.agents.tools.toolbox.definition import Tool, tool
from pentabus.agents.tools.toolbox.imports import import_object

__all__ = ["Context", "Tool", "import_object", "tool"]
