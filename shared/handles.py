"""A handle stands for a large output that its worker has stored, so the Coordinator never holds it.

It is put where the output's JSON would be, also inside a list of outputs. It lies between two
control characters, which JSON cannot contain, so no user's value can pass for one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pentabus.shared.values import JsonText

_MARK = "\x1e"


@dataclass(frozen=True, slots=True)
class Handle:
    place: str  # `redis`, or `store` for the one that `outputs.url` names
    digest: str
    size: int  # bytes
    start: str  # the output's first characters

    def __str__(self) -> str:
        return f"{_MARK}{self.place} {self.digest} {self.size} {self.start}{_MARK}"


def has_handles(text: JsonText | None) -> bool:
    return text is not None and _MARK in text


def handles_in(text: JsonText) -> list[Handle]:
    return [piece for piece in _pieces(text) if isinstance(piece, Handle)]


def filled(text: JsonText, outputs: Mapping[Handle, JsonText]) -> JsonText:
    return "".join(outputs[p] if isinstance(p, Handle) else p for p in _pieces(text))


def start_of(text: JsonText) -> str:
    """Return as much of the text's start as is known without the stored outputs."""
    if _MARK not in text:
        return text
    return text.partition(_MARK)[0] + handles_in(text)[0].start + "…"


def size_of(text: JsonText) -> int:
    """Count the bytes that the text has once its handles are filled."""
    if _MARK not in text:
        return len(text) if text.isascii() else len(text.encode())
    return sum(p.size if isinstance(p, Handle) else len(p.encode()) for p in _pieces(text))


def _pieces(text: JsonText) -> Iterator[str | Handle]:
    for at, piece in enumerate(text.split(_MARK)):
        if at % 2:
            place, digest, size, start = piece.split(" ", 3)
            yield Handle(place, digest, int(size), start)
        else:
            yield piece
