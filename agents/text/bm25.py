"""BM25 ranking, for memories, tools and passages. Documents can be added between searches."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_K1, _B = 1.5, 0.75


class Bm25:
    def __init__(self) -> None:
        self._lengths = array("i")
        # For each word, pairs of a document's number and the word's count in it.
        self._postings: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))

    def add(self, words: list[str]) -> None:
        for word, count in Counter(words).items():
            self._postings[word].extend((len(self._lengths), count))
        self._lengths.append(len(words))

    def scores(self, query: Iterable[str]) -> NDArray[np.float64]:
        """Score every document, in the order in which they were added."""
        lengths, total = np.array(self._lengths), len(self._lengths)
        scores, average = np.zeros(total), lengths.sum() / max(total, 1)
        for word in filter(self._postings.__contains__, query):
            documents, counts = np.array(self._postings[word]).reshape(-1, 2).T
            idf = math.log(1 + (total - len(documents) + 0.5) / (len(documents) + 0.5))
            damping = _K1 * (1 - _B + _B * lengths[documents] / average)
            scores[documents] += idf * counts / (counts + damping)
        return scores
