"""BM25 ranking, for memories, tools and passages. Documents can be added between searches."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np
from numpy.typing import NDArray

_K1, _B = 1.5, 0.75
_PAIR_BYTES = 8


class Bm25:
    def __init__(self) -> None:
        self._lengths = array("i")
        self._numbers: defaultdict[str, int] = defaultdict(count().__next__)  # of words
        # For each word's number, pairs of a document's number and the word's count in it.
        self._postings: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._posted = 0  # documents
        self._unposted = array("i")  # the words of the others

    def add(self, words: list[str]) -> None:
        self._unposted.extend(map(self._numbers.__getitem__, words))
        self._lengths.append(len(words))

    def scores(self, query: Iterable[str]) -> NDArray[np.float64]:
        """Score every document, in the order in which they were added."""
        self._post()
        lengths, total = np.array(self._lengths), len(self._lengths)
        scores, average = np.zeros(total), lengths.sum() / max(total, 1)
        for word in filter(self._numbers.__contains__, query):
            pairs = np.frombuffer(bytes(self._postings[self._numbers[word]]), np.int32)
            documents, counts = pairs.reshape(-1, 2).T
            idf = math.log(1 + (total - len(documents) + 0.5) / (len(documents) + 0.5))
            damping = _K1 * (1 - _B + _B * lengths[documents] / average)
            scores[documents] += idf * counts / (counts + damping)
        return scores

    def _post(self) -> None:
        """Count the words of all new documents at once, which is many times faster than each."""
        total = len(self._lengths)
        documents = np.repeat(
            np.arange(self._posted, total), self._lengths[self._posted :].tolist()
        )
        keys = np.array(self._unposted, np.int64) * total + documents
        keys, counts = np.unique(keys, return_counts=True)
        words, documents = np.divmod(keys, max(total, 1))
        pairs = np.stack([documents, counts], axis=1).astype(np.int32).tobytes()
        starts = np.flatnonzero(np.diff(words, prepend=-1))
        bounds = [*(starts * _PAIR_BYTES).tolist(), len(pairs)]
        for word, start, end in zip(words[starts].tolist(), bounds, bounds[1:], strict=False):
            self._postings[word] += pairs[start:end]
        self._posted, self._unposted = total, array("i")
