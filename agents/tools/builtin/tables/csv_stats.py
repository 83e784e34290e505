"""The `csv_stats` tool: figures for each column of a table, filtered and grouped."""

import asyncio

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.numbers import Mark
from pentabus.agents.tools.builtin.tables.table_files import CHILD, child_call, list_files, request
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.plumbing import confined
from pentabus.shared.values import Json

_FIGURES = ("count", "missing", "min", "max", "mean", "median", "stdev", "distinct", "sum")
_COLUMNS = {
    "type": "object",
    "additionalProperties": {
        "type": "object",
        "properties": {name: {"type": ["number", "null"]} for name in _FIGURES},
        "required": ["count", "missing"],
    },
}
_RETURNS = {
    "type": "object",
    "properties": {
        "rows": {"type": "integer"},
        "columns": _COLUMNS,
        "groups": {"type": "object"},
        "notes": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["rows", "columns"],
}


@tool(read_only=True, returns=_RETURNS)
async def csv_stats(
    path: str,
    columns: list[str] | None = None,
    group_by: str | None = None,
    where: dict[str, Json] | None = None,
    decimal: Mark | None = None,
    encoding: str | None = None,
    *,
    ctx: Context,
) -> dict[str, Json]:
    """Summarise a CSV file: its number of rows, and each column's min, max, mean, median and stdev.

    Args:
        where: Keeps the rows that match, as in {"city": "Oslo", "age": "> 30"}
    """
    workspace, limits = Workspace(ctx), ctx.settings.limits
    files = await asyncio.to_thread(list_files, workspace, {path: path}, walks=False)
    wanted = {"columns": columns or [], "group_by": group_by, "where": where or {}}
    with child_call() as scratch:
        asked = request(workspace, files, scratch, encoding=encoding, decimal=decimal, **wanted)
        summary: dict[str, Json] = await confined.call(
            f"{CHILD}.summary:summarise", path, asked, limits, f'a summary of "{path}"', "query"
        )
    return summary
