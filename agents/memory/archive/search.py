"""What a search for jobs means, in Redis and in every database alike."""

import re
from unicodedata import normalize


def matches(search: str, id: str, goal: str | None) -> bool:
    """Every word must be in the id or the goal, in any order and any letter case."""
    text = _folded(f"{id}\n{goal or ''}")
    return all(word in text for word in _folded(search).split())


def ascii_parts(search: str) -> list[str]:
    """The parts of a search by which a database can narrow it: some fold no other letters."""
    return re.findall("[!-~]+", _folded(search))


def _folded(text: str) -> str:
    return normalize("NFC", text).lower()
