"""Describe a table file as `query` would read it: its columns, their types and its first rows."""

from typing import Any

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.tables.table_files import CHILD, child_call, request
from pentabus.shared.plumbing import confined

_MAX_SECONDS = 5


def preview(workspace: Workspace, path: str, rows: int, goal: str = "") -> list[dict[str, Any]]:
    """Describe each sheet of a workbook, or the one table of any other file. It blocks."""
    limits = workspace.limits
    path = workspace.name(workspace.file(path, limits.query_bytes))
    shorter = limits.model_copy(update={"query_seconds": min(_MAX_SECONDS, limits.query_seconds)})
    with child_call() as scratch:
        asked = request(workspace, scratch, {}, [path], rows=rows, goal=goal)
        previews: list[dict[str, Any]] = confined.call_blocking(
            f"{CHILD}.describe:preview", path, asked, shorter, f'a preview of "{path}"', "query"
        )
    return previews
