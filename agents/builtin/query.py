"""The `query` tool: SQL over the workspace's tables."""

import asyncio
import re
from tempfile import TemporaryDirectory
from typing import NotRequired

from typing_extensions import TypedDict

from pentabus.agents.builtin.quoting import into_sql
from pentabus.agents.builtin.table_files import offer
from pentabus.agents.builtin.workspace import Workspace
from pentabus.agents.toolbox import Context, tool
from pentabus.shared import confined
from pentabus.shared.errors import InputError, ToolError
from pentabus.shared.values import Json, dump

_PATH = re.compile(r"""['"`]([^'"`\n]{0,1000}\.[A-Za-z]\w{1,6})(?=['"`])""")


class Rows(TypedDict):
    columns: list[str]
    rows: list[list[Json]]
    notes: NotRequired[list[str]]
    cut: NotRequired[str]


@tool(read_only=True)
async def query(sql: str, tables: dict[str, str] | None = None, *, ctx: Context) -> Rows:
    """Run one SQL SELECT on the workspace's table files, each named by its file's stem."""
    limits = ctx.settings.limits
    files = await asyncio.to_thread(offer, Workspace(ctx), tables or {}, _PATH.findall(sql)[:100])
    request = {"offer": files, "rows": limits.query_rows, "bytes": limits.query_bytes}
    # The folder is ours, so it goes even if the child is killed.
    with TemporaryDirectory(prefix="pentabus-query-", ignore_cleanup_errors=True) as scratch:
        try:
            rows: Rows = await confined.call(
                "pentabus.agents.builtin.engine:run",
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
