"""The `read_file`, `write_file` and `ls` tools."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NotRequired

from pydantic import PositiveInt
from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.files import diffs
from pentabus.agents.tools.builtin.files.documents import read_document
from pentabus.agents.tools.builtin.files.formats import render, with_tables
from pentabus.agents.tools.builtin.files.workspace import Workspace, replace
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.values import Json

MAX_CHARACTERS = 1_000_000
MAX_ENTRIES = 10_000


class Written(TypedDict):
    path: str
    bytes: int


class Listing(TypedDict):
    files: list[str]
    folders: list[str]
    cut: NotRequired[str]


@tool(read_only=True)
def read_file(
    path: str,
    offset: PositiveInt = 1,
    limit: PositiveInt | None = None,
    encoding: str | None = None,
    *,
    ctx: Context,
) -> str:
    """Read a text file, or `limit` lines of it from line `offset`."""
    workspace = Workspace(ctx)
    text, media = read_document(workspace, path) or (workspace.read(path, encoding), None)
    if media and offset == 1:
        ctx.media.append(media)
    if "\0" in text:
        raise ToolError(f'"{path}" is not a text file')
    total = text.count("\n") + (not text.endswith("\n"))
    if offset > total:
        raise ToolError(f'"{path}" has only {total:,} lines')
    rest = text.split("\n", offset - 1)[-1]
    shown = rest
    if limit is not None and offset + limit <= total:
        shown = rest[: -len(rest.split("\n", limit)[-1])]
    if len(shown) > MAX_CHARACTERS:
        shown = shown[: shown.rfind("\n", 0, MAX_CHARACTERS) + 1 or MAX_CHARACTERS]
    if len(shown) == len(rest):
        return shown
    if not shown.endswith("\n"):
        return f"{shown}\n[cut: line {offset} of {total} is over {MAX_CHARACTERS:,} characters]"
    following = offset + shown.count("\n")
    return f"{shown}[cut: the file has {total} lines; read on with offset {following}]"


@tool(idempotent=True)
def write_file(
    path: str,
    content: Json,
    format: Literal["text", "markdown", "json", "jsonl", "csv"] | None = None,
    *,
    ctx: Context,
) -> Written:
    """Write text or data to a file. Data becomes a readable report in .md, or JSON or CSV."""
    workspace = Workspace(ctx)
    text = render(content, format, workspace.locate(path, writing=True))
    with workspace.locked(path) as real:
        comparable = real.exists() and real.stat().st_size <= diffs.LARGEST
        before = real.read_text("utf-8-sig", "replace") if comparable else text
        written: Written = {"path": workspace.name(real), "bytes": replace(real, text)}
    diffs.report_change(ctx, written["path"], before, text)
    return written


write_file.code["content"] = with_tables


@tool(read_only=True)
def ls(path: str = ".", pattern: str = "*", *, ctx: Context) -> Listing:
    """List the paths in a folder, or those that match a pattern such as *.csv."""
    workspace = Workspace(ctx)
    real = workspace.locate(path)
    listing: Listing = {"files": [], "folders": []}
    if real == workspace.root and not real.exists():  # a job's folder is made by its first write
        return listing
    with workspace.tool_errors(path, real):
        entries = [
            Path(entry)
            for entry in workspace.entries(real)
            if fnmatchcase(entry.name.lower(), pattern.lower())
            and not entry.name.startswith(".pentabus")
        ]
        for entry in entries[:MAX_ENTRIES]:
            try:
                is_folder = workspace.locate(str(entry)).is_dir()
            except ToolError:
                continue  # do not list what no tool may read
            (listing["folders"] if is_folder else listing["files"]).append(workspace.name(entry))
    if len(entries) > MAX_ENTRIES:
        listing["cut"] = f"the first {MAX_ENTRIES:,} of {len(entries):,} entries; give a pattern"
    return listing
