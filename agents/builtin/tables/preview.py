"""Describe a table file as `query` would read it: its columns, their types and its first rows."""

from tempfile import TemporaryDirectory
from typing import Any

from pentabus.agents.builtin.files.workspace import Workspace
from pentabus.agents.builtin.tables.table_files import is_table, list_files
from pentabus.shared.errors import InputError, ToolError
from pentabus.shared.plumbing import confined
from pentabus.shared.values import dump

__all__ = ["is_table", "preview"]

_MAX_SECONDS = 5


def preview(workspace: Workspace, path: str, rows: int, goal: str = "") -> list[dict[str, Any]]:
    """Describe each sheet of a workbook, or the one table of any other file. It blocks."""
    limits = workspace.limits
    path = workspace.name(workspace.file(path, limits.query_bytes))
    files = list_files(workspace, {}, [path])
    request = {"files": files, "rows": rows, "bytes": limits.query_bytes, "goal": goal}
    shorter = limits.model_copy(update={"query_seconds": min(_MAX_SECONDS, limits.query_seconds)})
    with TemporaryDirectory(prefix="pentabus-query-") as scratch:
        try:
            previews: list[dict[str, Any]] = confined.call_blocking(
                "pentabus.agents.builtin.tables.sql.engine:preview",
                path,
                dump({**request, "scratch": scratch}),
                shorter,
                f'a preview of "{path}"',
                "query",
            )
        except InputError as error:
            raise ToolError(str(error)) from None
    return previews
