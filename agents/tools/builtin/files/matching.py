"""Match lines for `grep`. It runs in a child process, so that a slow pattern can be stopped."""

import os
import re
from codecs import BOM_BE, BOM_LE
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pentabus.agents.tools.builtin.files.decoding import as_text, encoding_of
from pentabus.shared.errors import InputError, ToolError
from pentabus.shared.values import Json


def search(pattern: str, request: Json) -> list[Json]:
    """Return the matches, and the files whose encoding is in doubt."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"the pattern is not a regular expression: {error}; put \\ before a literal ( or ["
        ) from None
    unsure: list[str] = []
    return [list(islice(_matches(compiled, request["files"], unsure), request["most"])), unsure]


def _matches(pattern: re.Pattern[str], files: list[list[str]], unsure: list[str]) -> Iterator[Json]:
    for name, hex_path in files:
        with suppress(OSError), Path(os.fsdecode(bytes.fromhex(hex_path))).open("rb") as file:
            if b"\0" in (start := file.read(8192)) and not start.startswith((BOM_LE, BOM_BE)):
                continue
            try:
                encoding = encoding_of(file).name
            except ToolError:  # its ASCII can still be searched
                encoding = "utf-8"
                unsure.append(name)
            with as_text(file, encoding, "replace") as lines:
                for number, line in enumerate(lines, 1):
                    if pattern.search(line := line.removesuffix("\n")):
                        yield {"path": name, "line": number, "text": line[:10_000]}
