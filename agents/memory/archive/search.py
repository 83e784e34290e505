"""What a search for jobs means, in Redis and in every database alike."""

import re
from unicodedata import normalize

_WIDE = 0xFEE0  # from an ASCII character to its full-width form
_NARROW = {code + _WIDE: code for code in range(0x21, 0x7F)}


def matches(search: str, *texts: str | None) -> bool:
    """Every word must be in one of the texts, in any order and any letter case or width."""
    text = _folded("\n".join(filter(None, texts)))
    return all(word in text for word in _folded(search).split())


def narrowing(search: str) -> list[tuple[str, ...]]:
    """Return texts by which a database can narrow a search. A match has one of each group.

    They are its ASCII parts, as some databases fold no other letters, or a sign of full-width text.
    """
    sure = re.sub("s+t?|f+[il]?", " ", _folded(search))  # these may stand for ß or a ligature
    parts = re.findall("[!-~]+", sure)
    return [(p, *{chr(ord(c) + _WIDE) for c in p + p.upper()}) for p in parts]


def _folded(text: str) -> str:
    return normalize("NFC", text).translate(_NARROW).casefold()
