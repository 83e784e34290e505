"""Turn a title or a snippet, which may be HTML, into one short line of plain text."""

import re
from contextlib import suppress
from html.parser import HTMLParser

_BLANK = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_INLINE = ("a", "abbr", "b", "code", "em", "i", "mark", "small", "span", "strong", "sub", "sup")


def one_line(text: str, *, html: bool = False) -> str:
    if html:
        reader = _TextExtractor()
        with suppress(AssertionError):  # how the parser refuses a broken <![ section
            reader.feed(text)
            reader.close()
        text = "".join(reader.pieces)
    return _BLANK.sub(" ", text).strip()


def clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]} [cut]"


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag not in _INLINE:
            self.pieces.append(" ")
