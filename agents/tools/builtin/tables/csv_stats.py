"""The `csv_stats` tool: figures for each column of a table, filtered and grouped."""

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.numbers import Mark
from pentabus.agents.tools.builtin.tables.table_files import ask_child
from pentabus.agents.tools.toolbox import Context, tool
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
    wanted = {"columns": columns or [], "group_by": group_by, "where": where or {}}
    asked = {"tables": {path: path}, "encoding": encoding, "decimal": decimal, **wanted}
    what = f'a summary of "{path}"'
    return dict(await ask_child(Workspace(ctx), "summary:summarise", path, what, **asked))
