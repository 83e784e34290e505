"""The results of a folder: one JSON line for each case and system. Processes may share it."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def read(out: Path) -> list[Record]:
    path = out / "outcomes.jsonl"
    lines = path.read_text("utf-8").split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines if line]


def append(out: Path, record: Record) -> None:
    with (out / "outcomes.jsonl").open("a", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(json.dumps(record) + "\n")


@contextmanager
def claim(out: Path, key: str) -> Iterator[bool]:
    """Say whether this run is ours to make: it has no result, and nobody else is making it."""
    (out / "claims").mkdir(parents=True, exist_ok=True)
    with (out / "claims" / key).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield all(record["key"] != key for record in read(out))
