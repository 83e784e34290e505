"""Turn a file's bytes into text, in the encoding that is given or else the one that is detected."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, product
from typing import BinaryIO, NamedTuple

from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

_SAMPLE_LINES = 2000
# chardet's models of Central European languages fit Spanish or French words nearly twice as well.
_WEIGHTS = {"Windows-1252": 2.2}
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
    words = [start] if b"\0" in (start := file.read(2**16)) else _words(file)
    guesses = chardet.detect_all(
        b"\n".join(word for word in words if b"\0" in word or not _SIGN.fullmatch(word)),
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        empty_input_encoding="Windows-1252",
    )
    named = ((guess["encoding"], guess["confidence"]) for guess in reversed(guesses))
    scores = {name: score * _WEIGHTS.get(name, 1) for name, score in named if name}
    if not scores:
        raise ToolError("it is not UTF-8 text, nor in any known encoding; if it is, set encoding")
    name, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    lead = 1.1 + 3 / len(words)  # that it needs over any which gives another text
    rivals = (other for other in others if scores[other] * lead > scores[name])
    for other, word in product(rivals, words):
        if (own := word.decode(name, "ignore")) != (theirs := word.decode(other, "ignore")):
            raise ToolError(
                f'its encoding could be {name}, which gives "{shorten(own, 40)}", or {other}, '
                f'which gives "{shorten(theirs, 40)}"; set encoding, or save it as UTF-8'
            )
    shown = re.search(r"\w{0,20}[^\0-\x7f\ufeff]\w{0,20}", b" ".join(words).decode(name, "ignore"))
    example = f', which gives "{shown[0]}"' if shown else ""
    return Encoding(name, f"the encoding was taken to be {name}{example}; if not, set encoding")


@contextmanager
def as_text(file: BinaryIO, encoding: str, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
    """Read a file from its start, and leave it open. Every line ending becomes \\n."""
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding, errors)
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


def _words(file: BinaryIO) -> list[bytes]:
    """List the words that are not ASCII, each once. Among a table's figures they would be lost."""
    file.seek(0)
    lines = islice((line for line in file if not line.isascii()), _SAMPLE_LINES)
    words = dict.fromkeys(word for line in lines for word in re.split(rb'[\s,;"]+', line))
    return [word for word in words if not word.isascii()]
