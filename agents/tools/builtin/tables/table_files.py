"""List the files that a call may read, for a child process that opens no others."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypedDict

from pentabus.shared.errors import InputError, ToolError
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


def list_files(
    workspace: "Workspace",
    given: dict[str, str],
    mentioned: Iterable[str] = (),
    *,
    walks: bool = True,
) -> TableFiles:
    from pentabus.agents.tools.builtin.files.search import (
        walk,  # keeps the toolbox out of the child
    )

    files, refused = {}, {}
    with suppress(ToolError):  # the tree is too large: other files must be named by their paths
        for path, real in walk(workspace, ".", *(f"*{s}" for s in SUFFIXES)) if walks else ():
            files[path] = real
    found, max_bytes = list(files), workspace.limits.query_bytes
    for path in {*given.values(), *mentioned}:
        try:
            files[path] = workspace.file(path, max_bytes)
        except ToolError as error:
            if path in given.values():
                raise
            refused[path] = str(error)
    places = {path: os.fsencode(real).hex() for path, real in files.items()}
    return {"places": places, "found": found, "given": given, "refused": refused}


def add_records(files: TableFiles, name: str, records: list[Json], scratch: Path) -> None:
    """Write records to a file in the call's temporary folder, and add it as the table `name`."""
    real = scratch / f"records-{len(files['places'])}.jsonl"
    real.write_text("".join(f"{dump(record)}\n" for record in records), "utf-8")
    path = files["given"][name] = f"<{name}>.jsonl"
    files["places"][path] = os.fsencode(real).hex()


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


def request(workspace: "Workspace", files: TableFiles, scratch: Path, **more: Json) -> str:
    limit = workspace.limits.query_bytes
    return dump({"files": files, "scratch": str(scratch), "bytes": limit, **more})


@cache
def _folder() -> "TemporaryDirectory[str]":
    """The only folder that a child's DuckDB may read, which cannot be changed once it is set."""
    return TemporaryDirectory(prefix="pentabus-tables-", ignore_cleanup_errors=True)
