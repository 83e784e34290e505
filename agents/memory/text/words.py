"""Split English and Chinese text, and the names in code, into the words that a search matches."""

import re
import struct
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, filterfalse
from operator import add
from zlib import crc32

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"  # kana, Han, Hangul
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_CHANGE_OF_SCRIPT = re.compile(r"(?<=[^\0-\u036f])(?=[!-~])|(?<=[!-~])(?=[^\0-\u036f])")
_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|m|d|re|ve|ll)\b|n['’]t\b")
_INFLECTED = re.compile(r"(?=...+(?:ing|ed)$)(.*[aeiouy].*?)(?:ing|(?<!e)ed)")
_LONG_PIECE = 12  # on average, between spaces. Longer ones seldom come again, and are not cached
_STOP_WORDS = frozenset(
    """a about am an and are as at be been but by can could did do does for from had has have he
    her him his how i if in into is it its me my of on or our she so than that the their them then
    there these they this those to was we were what when where which who why will with would you
    your 的 了 是 在 我 你 他 她 它 们 和 吗 呢 吧 啊 把 请 这 那 个 什 么""".split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    """Return lower-case stems, without stop words. `getURL` also gives `get` and `url`.

    Chinese has no spaces, so it gives each character and each pair of neighbours.
    """
    pieces = text.split()
    split = _split if len(text) > _LONG_PIECE * len(pieces) else _split_again
    return list(chain.from_iterable(map(split, pieces)))


def _split(piece: str) -> tuple[str, ...]:
    found: list[str] = []
    for run, word in _WORD.findall(_CONTRACTION.sub("", unicodedata.normalize("NFKC", piece))):
        if word:
            found += _stems(word)
        else:
            found += filterfalse(_STOP_WORDS.__contains__, run)
            found += map(add, run, run[1:])
    return tuple(found)


_split_again = lru_cache(maxsize=50_000)(_split)


def terms(found: Sequence[str]) -> bytes:
    """Pack words for BM25, each as its CRC-32.

    The database stores these with each memory, so a change to them or to `words` needs a migration.
    """
    return struct.pack(f"<{len(found)}I", *map(crc32, map(str.encode, found)))


def spaced(text: str) -> str:
    """Set Latin words apart from other scripts, which may touch them: 请统计sales.csv的行数."""
    return _CHANGE_OF_SCRIPT.sub(" ", text)


def rank(query: str, texts: Sequence[str]) -> list[int]:
    """Return the indexes of all `texts`, the best by BM25 first, and ties in the given order."""
    from pentabus.agents.memory.text.bm25 import Bm25  # NumPy is slow to import

    index = Bm25()
    index.add([terms(words(text)) for text in texts])
    scores = index.scores(terms(words(query)))
    return sorted(range(len(texts)), key=lambda at: -scores[at])


@lru_cache(maxsize=50_000)
def _stems(word: str) -> tuple[str, ...]:
    parts = _CAMEL_CASE.split(word)
    spelt = (part.casefold() for part in ([word, *parts] if len(parts) > 1 else parts))
    return tuple(_stem(part) for part in spelt if part not in _STOP_WORDS)


def _stem(word: str) -> str:
    """Drop English inflections, so that "copy", "copies" and "copied" match."""
    if len(word) > 3 and word[-1] == "s" and word[-2] not in "su":
        word = word[:-1]
    if found := _INFLECTED.fullmatch(word):
        word = re.sub(r"(?<=..)([^aeioulsz])\1$", r"\1", found[1])
    if len(word) > 3 and word[-1] in "ey":
        word = word[:-1] + ("i" if word[-1] == "y" else "")
    return word
