"""Match lines for `grep`. It runs in a child process, so that a slow pattern can be stopped."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pentabus.shared.errors import InputError
from pentabus.shared.values import Json


def search(pattern: str, request: Json) -> list[Json]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"the pattern is not a regular expression: {error}; put \\ before a literal ( or ["
        ) from None
    return list(islice(_matches(compiled, request["files"]), request["most"]))


def _matches(pattern: re.Pattern[str], files: list[list[str]]) -> Iterator[Json]:
    for name, hex_path in files:
        real = Path(os.fsdecode(bytes.fromhex(hex_path)))
        with suppress(OSError), real.open(encoding="utf-8-sig", errors="replace") as file:
            if "\0" in file.read(8192):
                continue
            file.seek(0)
            for number, line in enumerate(file, 1):
                if pattern.search(line := line.removesuffix("\n")):
                    yield {"path": name, "line": number, "text": line[:10_000]}
