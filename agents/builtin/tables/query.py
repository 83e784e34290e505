"""The `query` tool: SQL over the workspace's tables."""

import asyncio
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NotRequired

from typing_extensions import TypedDict

from pentabus.agents.builtin.files.workspace import Workspace
from pentabus.agents.builtin.quoting import into_sql
from pentabus.agents.builtin.tables.table_files import add_records, list_files
from pentabus.agents.toolbox import Context, tool
from pentabus.shared.errors import InputError, ToolError
from pentabus.shared.plumbing import confined
from pentabus.shared.values import Json, dump

_PATH = re.compile(r"""['"`]([^'"`\n]{0,1000}\.[A-Za-z]\w{1,6})(?=['"`])""")


class Rows(TypedDict):
    columns: list[str]
    rows: list[list[Json]]
    notes: NotRequired[list[str]]
    cut: NotRequired[str]


@tool(read_only=True)
async def query(
    sql: str, tables: dict[str, str | list[dict[str, Json]]] | None = None, *, ctx: Context
) -> Rows:
    """Run one SQL SELECT that works out the final figures, with all joins and arithmetic."""
    limits = ctx.settings.limits
    paths = {name: path for name, path in (tables or {}).items() if isinstance(path, str)}
    files = await asyncio.to_thread(list_files, Workspace(ctx), paths, _PATH.findall(sql)[:100])
    request = {"files": files, "rows": limits.query_rows, "bytes": limits.query_bytes}
    # The worker owns the folder, so it is removed even if the child process is killed.
    with TemporaryDirectory(prefix="pentabus-query-", ignore_cleanup_errors=True) as scratch:
        for name, records in (tables or {}).items():
            if not isinstance(records, str):
                await asyncio.to_thread(add_records, files, name, records, Path(scratch))
        try:
            rows: Rows = await confined.call(
                "pentabus.agents.builtin.tables.sql.engine:run",
                sql,
                dump({**request, "scratch": scratch}),
                limits,
                "the query",
                "query",
            )
        except InputError as error:
            raise ToolError(str(error)) from None
    return rows


query.code["sql"] = into_sql
