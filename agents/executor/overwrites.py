"""Refuse a model's `write_file` or `chart` over a file that it has not seen."""

from contextlib import suppress
from pathlib import Path

from pentabus.agents.planner.turns.state import AgentState
from pentabus.agents.tools.builtin.files.formats import render
from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.toolbox import Context
from pentabus.shared.catalog import SHOWS_FILE, allows
from pentabus.shared.errors import InputError, ToolError
from pentabus.shared.values import Json


async def check_overwrite(ctx: Context, arguments: dict[str, Json]) -> None:
    path, attempt = arguments["path"], ctx.attempt
    try:
        workspace = Workspace(ctx)
        real = workspace.locate(path, writing=True)
        size = real.stat().st_size if real.is_file() else 0
        if not size or _holds(real, size, arguments):  # as after a lost attempt
            return
    except (ToolError, OSError):
        return  # the call itself will say what is wrong
    state = await AgentState.of(attempt, ctx.settings)
    seen = [name for memo in state.memos for name in memo.seen]
    for node in state.snapshot.within(state.owner):
        if node.action in SHOWS_FILE and node.state.status == "done":
            seen.append(node.arguments.get("path"))
    for name in seen:
        with suppress(ToolError):
            if isinstance(name, str) and workspace.locate(name) == real:
                return
    own = attempt.assignment
    may_read = ctx.settings.permits(own.agents, "read_file") and allows(own.tools, "read_file")
    advice = "Read it with read_file first, or write" if may_read else "Write"
    raise InputError(
        f'"{path}" exists already, and you have not seen its {size:,} bytes, which would be lost. '
        f"{advice} to another path"
    )


def _holds(real: Path, size: int, arguments: dict[str, Json]) -> bool:
    if "content" not in arguments:
        return False
    data = render(arguments["content"], arguments.get("format"), real).encode()
    return len(data) == size and data == real.read_bytes()
