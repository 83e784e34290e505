"""What a search for jobs means, in Redis and in every database alike."""

import re
from unicodedata import normalize


def matches(search: str, *texts: str | None) -> bool:
    """Every word must be in one of the texts, in any order and any letter case."""
    text = _folded("\n".join(filter(None, texts)))
    return all(word in text for word in _folded(search).split())


def ascii_parts(search: str) -> list[str]:
    """The parts of a search by which a database can narrow it: some fold no other letters."""
    sure = re.sub("s+t?|f+[il]?", " ", _folded(search))  # these may stand for ß or a ligature
    return re.findall("[!-~]+", sure)


def _folded(text: str) -> str:
    return normalize("NFC", text).casefold()
