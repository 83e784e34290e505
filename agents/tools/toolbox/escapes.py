"""Find a text inside another, in any mix and nesting of URL, JSON, Python and HTML escapes.

Both are unescaped layer by layer, as UTF-8, and compared after each layer. Only after a hit is it
worked out where in the original it lies.
"""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache

Span = tuple[int, int]

_MOST_LAYERS = 16
_ESCAPE = re.compile(
    rb"""(?x) %H{2}
    | &(?: \#[0-9]{1,7} | \#[xX]H{1,6} | [A-Za-z][A-Za-z0-9]{1,30} );
    | \\(?<!\\\\)\\*+ (?:
        u[dD][89abAB]H{2} \\++ u[dD][c-fC-F]H{2}  # two halves of a character
        | u(?![dD][89a-fA-F])H{4} | U00(?:0H|10)H{4}
        | x[c-f]H (?:\\++x[89ab]H){1,3}  # its bytes
        | xH{2}
    )""".replace(b"H", b"[0-9A-Fa-f]")
)
# With its backslashes dropped, `\n` is the letter n. So a new line is compared as that too.
_ALIKE = bytes.maketrans(b"\n\r\t\b\f+", b"nrtbf ")
_BACKSLASHES = re.compile(rb"\\+")


class Finder:
    def __init__(self, texts: Iterable[str]) -> None:
        wanted: set[bytes] = set()
        for text in texts:
            data = _bytes(text)
            # A character may have been written in Latin-1, or its UTF-8 read as that.
            latin = text.encode("latin-1") if max(text, default="") <= "\xff" else data
            for form in {data, latin, _bytes(data.decode("latin-1"))}:
                wanted.update(map(_compared, _layers(form)))
        self._wanted = wanted - {b""}

    def finds(self, text: str) -> bool:
        layers = map(_compared, _layers(_bytes(text))) if self._wanted else ()
        return any(form in layer for layer in layers for form in self._wanted)

    def replace(self, text: str, mask: str) -> str:
        if not self.finds(text):
            return text
        layers, spans = list(_layers(data := _bytes(text))), list[Span]()
        for layer in reversed(layers):
            spans = _before(spans, layer, _ESCAPE)
            spans += _before(self._hits(_compared(layer)), layer, _BACKSLASHES)
        parts, done = list[bytes](), 0
        for start, end in sorted(spans):
            if start >= done:
                parts += data[done:start], mask.encode()
            done = max(done, end)
        return b"".join([*parts, data[done:]]).decode(errors="replace")

    def _hits(self, layer: bytes) -> list[Span]:
        hits = []
        for form in self._wanted:
            start = layer.find(form)
            while start >= 0:
                hits.append((start, start + len(form)))
                start = layer.find(form, start + len(form))
        return hits


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _layers(data: bytes) -> Iterator[bytes]:
    for _ in range(_MOST_LAYERS):
        yield data
        if data == (data := _ESCAPE.sub(lambda found: _unescaped(found[0]), data)):
            return


def _compared(layer: bytes) -> bytes:
    return layer.translate(_ALIKE, b"\\")


@lru_cache(4096)
def _unescaped(escape: bytes) -> bytes:
    text = re.sub(r"\\+", r"\\", escape.decode())
    if text[0] == "&":
        return _bytes(html.unescape(text))
    if text[0] == "%" or text.count("x") > 1:
        return bytes.fromhex(text[1:].replace("x", "").replace("\\", ""))
    return _bytes(json.loads(f'"{text}"') if text[1] == "u" else chr(int(text[2:], 16)))


def _before(spans: list[Span], source: bytes, pattern: re.Pattern[bytes]) -> list[Span]:
    """Move spans from the text in which `pattern` was replaced back to its `source`."""
    if not spans:
        return []
    starts, changes, shrunk = [0], [(0, 0, 0)], 0
    for found in pattern.finditer(source):
        size = len(_unescaped(found[0])) if pattern is _ESCAPE else 0
        starts.append(found.start() - shrunk)
        changes.append((size, *found.span()))
        shrunk += len(found[0]) - size

    def origin(place: int) -> Span:
        index = bisect_right(starts, place) - 1
        size, start, end = changes[index]
        past = place - starts[index] - size
        return (start, end) if past < 0 else (end + past, end + past + 1)

    return [(origin(start)[0], origin(end - 1)[1]) for start, end in spans]
