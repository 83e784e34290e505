"""List the files that a call may read, for a child process that opens no others."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypedDict

from pentabus.shared.errors import InputError, ToolError
from pentabus.shared.plumbing import confined
from pentabus.shared.values import Json, dump

if TYPE_CHECKING:
    from pentabus.agents.tools.builtin.files.workspace import Workspace

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", *WORKBOOKS)
CHILD = "pentabus.agents.tools.builtin.tables.sql"


class TableFiles(TypedDict):
    places: dict[str, str]  # each path resolved, and hex-encoded as it may not be valid UTF-8
    found: list[str]  # the workspace's table files, which SQL can name by their stems
    given: dict[str, str]  # the call's `tables` argument: a path for each name
    refused: dict[str, str]  # why a path that the SQL mentions cannot be read


def is_table(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


async def ask_child(workspace: "Workspace", work: str, text: str, what: str, **more: Any) -> Any:
    """Call `work`, a function in `sql/`. `more` is for `request`."""
    with child_call() as scratch:
        asked = await asyncio.to_thread(request, workspace, scratch, **more)
        return await confined.call(f"{CHILD}.{work}", text, asked, workspace.limits, what, "query")


def request(
    workspace: "Workspace",
    scratch: Path,
    tables: dict[str, Json],
    mentioned: list[str] | None = None,
    **more: Json,
) -> str:
    """`tables` has a path or records for each name. Without `mentioned`, it gets only those."""
    from pentabus.agents.tools.builtin.files.search import walk  # the child needs no toolbox

    files: dict[str, Path] = {}
    given, refused, most_bytes = {}, {}, workspace.limits.query_bytes
    if mentioned is not None:
        with suppress(ToolError):  # the tree is too large: other files must be named by their paths
            files.update(walk(workspace, ".", *(f"*{suffix}" for suffix in SUFFIXES)))
    found = list(files)
    for name, table in tables.items():
        if isinstance(table, str):
            given[name], files[table] = table, workspace.file(table, most_bytes)
        else:
            path = given[name] = f"<{name}>.jsonl"
            files[path] = scratch / f"records-{len(files)}.jsonl"
            files[path].write_text("".join(f"{dump(record)}\n" for record in table), "utf-8")
    for path in mentioned or ():
        try:
            files[path] = workspace.file(path, most_bytes)
        except ToolError as error:
            refused[path] = str(error)
    places = {path: os.fsencode(real).hex() for path, real in files.items()}
    listed = TableFiles(places=places, found=found, given=given, refused=refused)
    return dump({"files": listed, "scratch": str(scratch), "bytes": most_bytes, **more})


@contextmanager
def child_call() -> Iterator[Path]:
    """Give a call its temporary folder. The worker removes it, even if the child is killed."""
    if not Path(_folder().name).is_dir():  # the system has cleaned up its temporary files
        _folder.cache_clear()
    with TemporaryDirectory(dir=_folder().name, ignore_cleanup_errors=True) as scratch:
        try:
            yield Path(scratch).resolve()
        except InputError as error:
            raise ToolError(str(error)) from None


@cache
def _folder() -> "TemporaryDirectory[str]":
    """The only folder that a child's DuckDB may read, which cannot be changed once it is set."""
    return TemporaryDirectory(prefix="pentabus-tables-", ignore_cleanup_errors=True)
