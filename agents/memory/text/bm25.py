"""BM25 ranking, for memories, tools and passages. Documents can be added between searches."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_K1, _B = 1.5, 0.75
_MOST_RECENT = 50_000


class Bm25:
    """Documents and queries are given as `terms`."""

    def __init__(self) -> None:
        self._lengths = np.zeros(0, np.int64)
        # Each use of a term is one number: the term in its high half, and the document in its low.
        # Both arrays are sorted before a search. The recent ones are few, so that is quick.
        self._earlier = self._recent = np.zeros(0, np.uint64)
        self._added: list[NDArray[np.uint64]] = []

    def add(self, documents: Sequence[bytes]) -> None:
        lengths, first = np.fromiter(map(len, documents), np.int64) // 4, len(self._lengths)
        numbers = np.arange(first, first + len(lengths), dtype=np.uint64)
        self._added.append(_shifted(b"".join(documents)) | numbers.repeat(lengths))
        self._lengths = np.concatenate([self._lengths, lengths])

    def scores(self, query: bytes) -> NDArray[np.float64]:
        """Score every document, in the order in which they were added."""
        self._sort()
        lengths, total = self._lengths, len(self._lengths)
        scores, average = np.zeros(total), lengths.sum() / max(total, 1)
        starts = _shifted(query)
        bounds = np.stack([starts, starts | np.uint64(2**32 - 1)], axis=1)
        places = self._earlier.searchsorted(bounds), self._recent.searchsorted(bounds)
        for earlier, recent in zip(*places, strict=True):
            uses = np.concatenate([self._earlier[slice(*earlier)], self._recent[slice(*recent)]])
            documents, counts = np.unique(uses.astype(np.uint32), return_counts=True)
            idf = math.log(1 + (total - len(documents) + 0.5) / (len(documents) + 0.5))
            damping = _K1 * (1 - _B + _B * lengths[documents] / (average or 1))
            scores[documents] += idf * counts / (counts + damping)
        return scores

    def _sort(self) -> None:
        if not self._added:
            return
        uses, self._added = np.concatenate([self._recent, *self._added]), []
        if len(uses) > _MOST_RECENT:
            self._earlier, uses = np.sort(np.concatenate([self._earlier, uses])), uses[:0]
        self._recent = np.sort(uses)


def _shifted(terms: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(terms, "<u4").astype(np.uint64) << np.uint64(32)
