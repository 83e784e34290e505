"""The `chart` tool: a query's result as a picture. `drawing.py` draws it, in a child process."""

import asyncio
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, NotRequired

from pydantic import BeforeValidator
from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.files.workspace import Workspace, write_atomically
from pentabus.agents.tools.builtin.tables.query import Rows
from pentabus.agents.tools.builtin.tables.table_files import child_call
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError, suggest
from pentabus.shared.plumbing import confined
from pentabus.shared.values import Json, dump, shorten

MAX_SERIES = 10
MAX_BARS = 200
MAX_POINTS = 100_000

_KINDS = {"bars": "bar", "lines": "line", "points": "scatter", "point": "scatter"}
Kind = Annotated[
    Literal["bar", "line", "scatter"], BeforeValidator(lambda k: _KINDS.get(str(k), k))
]


class Drawn(TypedDict):
    path: str
    bytes: int
    notes: NotRequired[list[str]]


@tool(idempotent=True)
async def chart(
    data: Rows | list[dict[str, Json]],
    kind: Kind,
    x: str,
    y: str | list[str],
    path: str,
    title: str = "",
    *,
    ctx: Context,
) -> Drawn:
    """Draw a query's result as a chart, in a .png or .svg file. `x` and `y` name its columns."""
    if not find_spec("matplotlib"):
        raise ToolError("chart needs the extra: pip install 'pentabus[charts]'")
    workspace, suffix = Workspace(ctx), Path(path).suffix.lower()
    workspace.locate(path, writing=True)
    if suffix not in (".png", ".svg"):
        raise ToolError(f'"{shorten(path, 80)}" must end in .png or .svg')
    places, series = _series(data, kind, x, [y] if isinstance(y, str) else y)
    with child_call() as scratch:
        drawn = scratch / f"chart{suffix}"
        notes: list[str] = await confined.call(
            "pentabus.agents.tools.builtin.tables.drawing:draw",
            str(drawn),
            dump({"kind": kind, "x": x, "places": places, "series": series, "title": title}),
            ctx.settings.limits,
            "the chart",
            "query",
        )
        saved = await asyncio.to_thread(_save, workspace, path, drawn)
    return {**saved, "notes": notes} if notes else saved


def _series(
    data: Rows | list[dict[str, Json]], kind: str, x: str, ys: list[str]
) -> tuple[list[Json], dict[str, list[Json]]]:
    """Return the values of `x` and of each of `ys`. Refuse what would draw a false picture."""
    if isinstance(data, dict):
        if "cut" in data:
            raise ToolError(f"data is only {data['cut']}; narrow the query or raise the limit")
        data = [dict(zip(data["columns"], row, strict=False)) for row in data["rows"]]
    if not data:
        raise ToolError("data has no rows")
    if not 0 < len(ys) <= MAX_SERIES:
        raise ToolError(f"y must name from 1 to {MAX_SERIES} columns")
    if len(data) > (most := MAX_BARS if kind == "bar" else MAX_POINTS):
        raise ToolError(f"data has {len(data):,} rows: the limit for this kind is {most:,}")
    known = {name.lower(): name for row in data for name in row}

    def column(name: str) -> list[Json]:
        if name.lower() not in known:
            raise ToolError(f'data has no column "{name}"{suggest(name, known.values())}')
        return [row.get(name, row.get(known[name.lower()])) for row in data]

    places, series = column(x), {name: column(name) for name in ys}
    for name, values in series.items():
        if odd := [v for v in values if v is not None and type(v) not in (int, float)]:
            raise ToolError(f'y must name numbers, but "{name}" has {shorten(dump(odd[0]), 40)}')
    if kind != "scatter" and len(set(map(dump, places))) < len(places):
        raise ToolError(
            f'"{x}" repeats; give one row for each of its values, and a column for each series'
        )
    return places, series


def _save(workspace: Workspace, path: str, drawn: Path) -> Drawn:
    with workspace.locked(path) as real:
        return {"path": workspace.name(real), "bytes": write_atomically(real, drawn.read_bytes())}
