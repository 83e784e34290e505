"""`Findings`: the preview of a goal's files that is made before the Planner's first turn."""

import re
from dataclasses import dataclass, field

from pentabus.shared.plumbing.codec import Codec
from pentabus.shared.records import ROOT
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json

_TABLE = re.compile(r"\.(csv|tsv|xlsx?|ods|parquet|jsonl)$", re.IGNORECASE)


@dataclass(slots=True)
class SeenFile:
    path: str
    named: bool  # the goal names it; if not, it only seems relevant
    tables: list[dict[str, Json]] = field(default_factory=list)  # see builtin/tables/preview.py
    text: str | None = None  # the start of the file, unless it is a table
    characters: int = 0  # of the whole text
    passages: list[str] = field(default_factory=list)  # of a long text: the closest to the goal
    error: str | None = None
    is_image: bool = False


@dataclass(slots=True)
class Findings:
    looked: bool = False  # if not, nothing is known about the workspace
    files: list[SeenFile] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # named by the goal, and not there
    listed: list[str] = field(default_factory=list)  # the other files, if the goal names none
    more: bool = False  # there are more than are listed
    has_addresses: bool = False  # the goal or its inputs hold a URL

    @property
    def tables(self) -> list[dict[str, Json]]:
        return [table for file in self.files for table in file.tables]

    @property
    def has_tables(self) -> bool:
        return bool(self.tables) or self.more or any(map(_TABLE.search, self.listed))

    @property
    def has_other_texts(self) -> bool:
        return self.more or not all(map(_TABLE.search, self.listed))


_FINDINGS: Codec[Findings] = Codec(Findings)


def findings_of(snapshot: Snapshot, owner: str = ROOT) -> Findings:
    node = snapshot.opening(owner, "look")
    try:
        return _FINDINGS.decode((node and node.output) or "{}")
    except ValueError:  # a custom Executor returned something else
        return Findings()
