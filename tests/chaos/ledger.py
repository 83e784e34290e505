"""A file that tools and fault injectors append to. Pentabus neither reads nor writes it."""

import json
import math
import time
from dataclasses import dataclass, field


@dataclass
class Call:
    """One start of a tool."""

    id: str
    job: str
    node: str
    start: float
    end: float = math.inf
    pid: int = 0
    idempotent: bool = True
    key: str = ""
    fencing: int | None = None
    holds: dict = field(default_factory=dict)  # lock -> "shared", or how many may hold it
    saw: str | None = None  # the output of the node before it
    undoes: str | None = None  # a node


class Ledger:
    def __init__(self, folder):
        self.path = folder / "ledger.jsonl"
        self.path.touch()

    def write(self, kind, **fields):
        """One write in append mode, so lines never mix. All processes share the monotonic clock."""
        line = json.dumps({"kind": kind, "at": time.monotonic(), **fields})
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def entries(self, *kinds):
        *whole, _ = self.path.read_text().split("\n")
        return [entry for entry in map(json.loads, whole) if entry["kind"] in kinds]

    def calls(self, node=None):
        """Return the calls in order. One whose process was killed ends with it."""
        calls, running = [], {}
        for entry in self.entries("start", "end", "killed"):
            kind, at = entry.pop("kind"), entry.pop("at")
            if kind == "start":
                calls.append(Call(start=at, **entry))
                running[entry["id"]] = calls[-1]
            elif kind == "end":
                running.pop(entry["id"]).end = at
            else:
                for id in [id for id, call in running.items() if call.pid == entry["pid"]]:
                    running.pop(id).end = at
        return [call for call in calls if node in (None, call.node)]
