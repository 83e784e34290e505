"""The in-memory search index of one scope's memories. It ranks by BM25, embeddings and age."""

import heapq
import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pentabus.agents.memory.facts import Fact
from pentabus.agents.memory.text.bm25 import Bm25
from pentabus.agents.memory.text.words import words

Vectors: TypeAlias = NDArray[np.float32]

_DAY = 86_400


class Index:
    """Not thread-safe."""

    def __init__(self, fade_days: Mapping[str, float | None], dimensions: int = 0) -> None:
        self.unembedded: dict[str, str] = {}  # id -> text
        self._fade_days = fade_days
        self._facts: list[Fact] = []
        self._positions: dict[str, int] = {}
        self._preferences: dict[str, Fact] = {}
        self._words = Bm25()
        self._columns = np.zeros((3, 0))  # per fact: time, decay rate, and 0 once superseded
        self._vectors: Vectors = np.zeros((0, dimensions), np.float32)

    def put(self, fact: Fact, vector: bytes | None) -> None:
        """Add a fact, or update the one with its id."""
        if (position := self._positions.get(fact.id)) is None:
            if fact.superseded_by:
                return
            position = self._append(fact)
        self._facts[position] = fact
        rate = 1 / ((self._fade_days.get(fact.category) or math.inf) * _DAY)
        self._columns[:, position] = fact.said_at, rate, not fact.superseded_by
        self._preferences.pop(fact.id, None)
        if fact.category == "preference" and not fact.superseded_by:
            self._preferences[fact.id] = fact
        if vector:
            self._vectors[position] = np.frombuffer(vector, "<f4")
            self.unembedded.pop(fact.id, None)

    def search(self, query: str, vector: Vectors | None, limit: int, now: float) -> list[Fact]:
        """Add the BM25 and cosine scores, each scaled by its best. Ties go to the newest."""
        if not (count := len(self._facts)) or not limit:
            return []
        times, rates, current = self._columns[:, :count]
        scores = _share_of_best(self.bm25(query) * current)
        if vector is not None:
            scores += _share_of_best((self._vectors[:count] @ vector).clip(0) * current)
        found = np.flatnonzero(scores)
        # Decay in log space, so that very old facts rank last and are not lost to underflow.
        scores = np.log(scores[found]) - (now - times[found]).clip(0) * rates[found]
        if len(found) > limit:
            kept = scores >= np.partition(scores, -limit)[-limit]
            found, scores = found[kept], scores[kept]
        order = np.lexsort((-times[found], -scores))[:limit]
        return [self._facts[position] for position in found[order]]

    def preferences(self, limit: int) -> list[Fact]:
        return heapq.nlargest(limit, self._preferences.values(), key=lambda fact: fact.said_at)

    def bm25(self, query: str) -> NDArray[np.float64]:
        return self._words.scores(sorted(set(words(query))))

    def _append(self, fact: Fact) -> int:
        position = self._positions[fact.id] = len(self._facts)
        if position == len(self._vectors):
            more = max(16, position)
            self._columns = np.pad(self._columns, ((0, 0), (0, more)))
            old = self._vectors  # rows that are never written take no memory, unlike np.pad's
            self._vectors = np.zeros((position + more, old.shape[1]), np.float32)
            self._vectors[:position] = old
        self._facts.append(fact)
        self._words.add(words(fact.text))
        if self._vectors.shape[1]:
            self.unembedded[fact.id] = fact.text
        return position


def _share_of_best(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return scores / (float(scores.max()) or 1)
