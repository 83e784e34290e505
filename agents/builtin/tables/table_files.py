"""List the files that a query may read. The query's child process opens no others."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypedDict

from pentabus.shared.errors import ToolError
from pentabus.shared.values import Json, dump

if TYPE_CHECKING:
    from pentabus.agents.builtin.files.workspace import Workspace

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".parquet", *JSON_LINES, *WORKBOOKS)


class TableFiles(TypedDict):
    places: dict[str, str]  # each path resolved, and hex-encoded as it may not be valid UTF-8
    found: list[str]  # the workspace's table files, which SQL can name by their stems
    given: dict[str, str]  # the call's `tables` argument: a path for each name
    refused: dict[str, str]  # why a path that the SQL mentions cannot be read


def is_table(path: str) -> bool:
    return PurePath(path).suffix.lower() in SUFFIXES


def list_files(
    workspace: "Workspace", given: dict[str, str], mentioned: Iterable[str] = ()
) -> TableFiles:
    from pentabus.agents.builtin.files.search import walk  # keeps the toolbox out of the child

    files, refused = {}, {}
    with suppress(ToolError):  # the tree is too large: other files must be named by their paths
        for path, real in walk(workspace, ".", *(f"*{suffix}" for suffix in SUFFIXES)):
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
    """Write records to a file in the query's temporary folder, and add it as the table `name`."""
    real = scratch / f"records-{len(files['places'])}.jsonl"
    real.write_text("".join(f"{dump(record)}\n" for record in records), "utf-8")
    path = files["given"][name] = f"<{name}>.jsonl"
    files["places"][path] = os.fsencode(real).hex()
