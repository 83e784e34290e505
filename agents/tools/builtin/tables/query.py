"""The `query` tool: SQL over the workspace's tables."""

import asyncio
import re
from typing import NotRequired

from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.numbers import Mark
from pentabus.agents.tools.builtin.quoting import into_sql
from pentabus.agents.tools.builtin.tables.table_files import (
    CHILD,
    add_records,
    child_call,
    list_files,
    request,
)
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.plumbing import confined
from pentabus.shared.values import Json

_PATH = re.compile(r"""['"`]([^'"`\n]{0,1000}\.[A-Za-z]\w{1,6})(?=['"`])""")


class Rows(TypedDict):
    columns: list[str]
    rows: list[list[Json]]
    notes: NotRequired[list[str]]
    cut: NotRequired[str]


@tool(read_only=True)
async def query(
    sql: str,
    tables: dict[str, str | list[dict[str, Json]]] | None = None,
    encoding: str | None = None,
    decimal: Mark | None = None,
    *,
    ctx: Context,
) -> Rows:
    """Run one DuckDB SQL SELECT that works out the final figures, with all joins and arithmetic."""
    workspace, limits = Workspace(ctx), ctx.settings.limits
    paths = {name: path for name, path in (tables or {}).items() if isinstance(path, str)}
    files = await asyncio.to_thread(list_files, workspace, paths, _PATH.findall(sql)[:100])
    with child_call() as scratch:
        for name, records in (tables or {}).items():
            if not isinstance(records, str):
                await asyncio.to_thread(add_records, files, name, records, scratch)
        asked = request(
            workspace, files, scratch, rows=limits.query_rows, encoding=encoding, decimal=decimal
        )
        rows: Rows = await confined.call(
            f"{CHILD}.engine:run", sql, asked, limits, "the query", "query"
        )
    return rows


query.code["sql"] = into_sql
