"""Append each score to a file, so that an interrupted run can be resumed."""

import hashlib
from contextlib import suppress
from pathlib import Path

from pentabus.evals.scores import Score
from pentabus.shared.errors import InputError
from pentabus.shared.plumbing.codec import Codec

_ENTRY: Codec[tuple[str, Score]] = Codec(tuple[str, Score])


def digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class Journal:
    def __init__(self, path: Path, resume: bool) -> None:
        self._path = path
        self.scores: dict[str, Score] = {}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a+b" if resume else "w+b") as file:
                file.seek(0)
                for line in file:
                    with suppress(ValueError):  # a blank, or half of a line
                        self.scores.update([_ENTRY.decode(line)])
        except OSError as error:
            raise InputError(f"the scores cannot be kept in {path}: {error.strerror}") from None

    def add(self, key: str, score: Score) -> None:
        self.scores[key] = score
        with self._path.open("ab") as file:
            file.write(b"\n" + _ENTRY.encode((key, score)))  # the line before may be cut short
