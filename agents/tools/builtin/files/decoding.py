"""Turn a file's bytes into text, in the encoding that is given or else the one that is detected."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import BinaryIO, NamedTuple

from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

_SAMPLE_LINES = 2000
# One sign, alone or beside a figure as in £3 or 25°C, says nothing of the language.
_SIGN = re.compile(rb"(?=.*\d|\W+$)[^\x80-\xff]*[\x80-\xff][^\x80-\xff]*")


class Encoding(NamedTuple):
    name: str
    note: str = ""  # for the result, if it was detected and is not UTF-8


def decode(data: bytes, encoding: str | None = None) -> str:
    file = io.BytesIO(data)
    with as_text(file, encoding_of(file, encoding).name) as text:
        return text.read()


def encoding_of(file: BinaryIO, given: str | None = None) -> Encoding:
    if given:
        return Encoding(given)
    try:
        with as_text(file, "utf-8") as text:
            while text.read(2**20):
                pass
        return Encoding("utf-8")
    except ToolError:
        import chardet

    file.seek(0)
    sample = file.read(2**16)
    if b"\0" not in sample:
        sample = b"\n".join(_words(file))
    name = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        empty_input_encoding="Windows-1252",
    )["encoding"]
    if not name:
        raise ToolError("it is not UTF-8 text, nor in any known encoding; if it is, set encoding")
    word = re.search(r"\w{0,20}[^\0-\x7f\ufeff]\w{0,20}", sample.decode(name, "ignore"))
    example = f', which gives "{word[0]}"' if word else ""
    return Encoding(name, f"the encoding was taken to be {name}{example}; if not, set encoding")


@contextmanager
def as_text(file: BinaryIO, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Read a file from its start, and leave it open. Every line ending becomes \\n."""
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding)
    except (LookupError, ValueError):
        raise ToolError(f'"{shorten(encoding, 40)}" is not an encoding, as gbk is') from None
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text
    except UnicodeError:
        raise ToolError(f"it is not all text in {encoding}; set encoding") from None
    finally:
        text.detach()


def _words(file: BinaryIO) -> Iterator[bytes]:
    """Yield the words that are not ASCII, each once. Among a table's figures they would be lost."""
    file.seek(0)
    lines = islice((line for line in file if not line.isascii()), _SAMPLE_LINES)
    words = dict.fromkeys(word for line in lines for word in re.split(rb'[\s,;"]+', line))
    return (word for word in words if not (word.isascii() or _SIGN.fullmatch(word)))
