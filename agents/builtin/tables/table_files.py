"""The files that a query may read. The worker chooses them, and the child opens no other."""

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


class Offer(TypedDict):
    places: dict[str, str]  # where each path really leads, in hex, as its bytes need not be text
    found: list[str]  # the paths that go by their stems
    given: dict[str, str]  # the call's own names for paths
    refused: dict[str, str]  # why a path that the SQL mentions cannot be read


def is_table(path: str) -> bool:
    return PurePath(path).suffix.lower() in SUFFIXES


def offer(workspace: "Workspace", given: dict[str, str], mentioned: Iterable[str] = ()) -> Offer:
    from pentabus.agents.builtin.files.search import walk  # the child does without the toolbox

    files, refused = {}, {}
    with suppress(ToolError):  # in a huge tree, the files that were not reached go by their paths
        for path, real in walk(workspace, ".", *(f"*{suffix}" for suffix in SUFFIXES)):
            files[path] = real
    found, most = list(files), workspace.limits.query_bytes
    for path in {*given.values(), *mentioned}:
        try:
            files[path] = workspace.file(path, most)
        except ToolError as error:
            if path in given.values():
                raise
            refused[path] = str(error)
    places = {path: os.fsencode(real).hex() for path, real in files.items()}
    return {"places": places, "found": found, "given": given, "refused": refused}


def offer_records(files: Offer, name: str, records: list[Json], scratch: Path) -> None:
    """Add a list of records to an offer, as a file in the query's own folder."""
    real = scratch / f"records-{len(files['places'])}.jsonl"
    real.write_text("".join(f"{dump(record)}\n" for record in records), "utf-8")
    path = files["given"][name] = f"<{name}>.jsonl"
    files["places"][path] = os.fsencode(real).hex()
