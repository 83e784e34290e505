"""The `query` tool: SQL over the workspace's tables."""

import re
from typing import NotRequired

from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.numbers import Mark
from pentabus.agents.tools.builtin.quoting import into_sql
from pentabus.agents.tools.builtin.tables.table_files import ask_child
from pentabus.agents.tools.toolbox import Context, tool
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
    rows: Rows = await ask_child(
        Workspace(ctx),
        "engine:run",
        sql,
        "the query",
        tables=tables or {},
        mentioned=_PATH.findall(sql)[:100],
        rows=ctx.settings.limits.query_rows,
        encoding=encoding,
        decimal=decimal,
    )
    return rows


query.code["sql"] = into_sql
