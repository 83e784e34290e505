"""The in-memory search index of one scope's memories. It ranks by BM25, embeddings and age."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pentabus.agents.memory.facts import Fact, Scope
from pentabus.agents.memory.text.bm25 import Bm25
from pentabus.agents.memory.text.words import terms, words

Vectors: TypeAlias = NDArray[np.float32]

_DAY = 86_400
_TRAITS = np.dtype(
    [("time", "f8"), ("rate", "f8"), ("current", "?"), ("preference", "?"), ("embedded", "?")]
)


class Index:
    """Not thread-safe. It works on many rows at once, and makes a Fact only of what is found."""

    def __init__(self, scope: Scope, fade_days: Mapping[str, float | None], dimensions: int):
        self._scope = scope
        self._rates = {name: 1 / ((days or math.inf) * _DAY) for name, days in fade_days.items()}
        self._positions: dict[str, int] = {}
        self._rows: dict[int, Sequence[Any]] = {}
        self._words = Bm25()
        self._traits = np.zeros(0, _TRAITS)
        self._vectors: Vectors = np.zeros((0, dimensions), np.float32)

    def put(self, rows: Sequence[Sequence[Any]]) -> None:
        """Add facts, or update those with their ids. The rows are those of `FactRows.since`."""
        positions = self._positions
        if not (rows := [row for row in rows if not row[6] or row[0] in positions]):
            return
        *fields, stored_terms, vectors = zip(*rows, strict=True)
        ids, texts, categories, _, _, times, superseded_by, _ = fields
        given = zip(ids, texts, stored_terms, strict=True)
        self._words.add([own or terms(words(t)) for id, t, own in given if id not in positions])
        places = [positions.setdefault(id, len(positions)) for id in ids]
        self._rows.update(zip(places, zip(*fields, strict=True), strict=True))
        self._make_room(len(positions))
        traits, at = self._traits, np.array(places)
        traits["time"][at] = times
        traits["rate"][at] = [self._rates.get(category, 0) for category in categories]
        traits["current"][at] = [not newer for newer in superseded_by]
        traits["preference"][at] = [category == "preference" for category in categories]
        if len(at := at[list(map(bool, vectors))]):
            joined = np.frombuffer(b"".join(filter(None, vectors)), "<f4")
            self._vectors[at], traits["embedded"][at] = joined.reshape(len(at), -1), True

    def search(self, query: str, vector: Vectors | None, limit: int, now: float) -> list[Fact]:
        """Add the BM25 and cosine scores, each scaled by its best."""
        if not (count := len(self._rows)) or not limit:
            return []
        current = self._traits["current"][:count]
        scores = _share_of_best(self._words.scores(terms(sorted(set(words(query))))) * current)
        if vector is not None:
            scores += _share_of_best((self._vectors[:count] @ vector).clip(0) * current)
        found = np.flatnonzero(scores)
        # Decay in log space, so that very old facts rank last and are not lost to underflow.
        decay = (now - self._traits["time"][found]).clip(0) * self._traits["rate"][found]
        return self._best(found, np.log(scores[found]) - decay, limit)

    def preferences(self, limit: int) -> list[Fact]:
        traits = self._traits[: len(self._rows)]
        found = np.flatnonzero(traits["preference"] & traits["current"])
        return self._best(found, traits["time"][found], limit) if limit else []

    def unembedded(self, limit: int) -> dict[str, str]:
        """The texts of the latest facts that lack a vector, by id."""
        found = np.flatnonzero(~self._traits["embedded"][: len(self._rows)])[-limit:]
        return {self._rows[place][0]: self._rows[place][1] for place in found}

    def _make_room(self, count: int) -> None:
        """It grows by much, since rows that are never written take no memory."""
        if count > len(self._traits):
            traits, vectors = self._traits, self._vectors
            self._traits = np.zeros(4 * count, _TRAITS)
            self._vectors = np.zeros((4 * count, vectors.shape[1]), np.float32)
            self._traits[: len(traits)], self._vectors[: len(traits)] = traits, vectors

    def _best(self, found: NDArray[np.intp], scores: NDArray[np.float64], limit: int) -> list[Fact]:
        """Ties go to the newest."""
        if len(found) > limit:
            kept = scores >= np.partition(scores, -limit)[-limit]
            found, scores = found[kept], scores[kept]
        order = np.lexsort((-self._traits["time"][found], -scores))[:limit]
        return [Fact.of_row(self._scope, self._rows[place]) for place in found[order]]


def _share_of_best(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return scores / (float(scores.max()) or 1)
