"""Judge an answer in words: it holds the right number or names, and offers no rival."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

_NUMBER = re.compile(
    r"(?<![\w.])(?:(?P<comma>\d{1,3}(?:\.\d{3})+,\d+|\d+,\d{1,2}(?![\d,]|\.\d))"
    r"|\d{1,3}(?:[, \u202f]\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?(?:e[-+]?\d+)?|\.\d+)"
)
# Numbers that are never the answer: in dates, times, codes, file names, numbered lists and totals.
_ASIDE = re.compile(
    r"\d{4}-\d\d(?:-\d\d)?|\d+:\d\d|\b[a-z]+-\d+|[\w/-]+\.(?:csv|xlsx|txt|md|log|json|ini)\b"
    r"|^\s*\d[.)] (?=\S)|\b(?:out of|of the|among the)(?: a total of| the)? \d[\d,]*(?!\d|\.\d)",
    re.IGNORECASE | re.MULTILINE,
)
_SPELT = re.compile(
    r"\b(?:(zero)|(one)|(two)|(three)|(four)|(five)|(six)|(seven)|(eight)|(nine)|(ten)|(eleven)"
    r"|(twelve))\b",
    re.IGNORECASE,
)
_RAW = re.compile(r"""\{\s*["'][^"'\n]*["']\s*:|\[\s*[\[(]|\bdtype:|\d+ rows x \d+ columns""")
_DECLARED = re.compile(r"\banswer(?: is|:)[^\w\n]*\s*$|\\boxed\{$", re.IGNORECASE)
_CONCLUDED = re.compile(r"(?:=|\b(?:is|are|was|were|of|by|so|be|total|has|have|had))\W*$")
_HEDGE = re.compile(r"[^\w.]*(?:\w+\W+)?or(?: maybe| perhaps| possibly)?\W*")
_REFUSAL = re.compile(
    r"\b(?:can ?not|can't|could ?not|couldn't|unable|not able|not possible|impossible|no way"
    r"|no such|not found|not available|unavailable|not present|not included|not provided"
    r"|(?:is|are) missing|lacks?|(?:is|has|have|contains|found|with) no|there's no"
    r"|no (?:\S+ ){0,3}(?:column|file|tool|data|information|field)s?"
    r"|(?:not|\w+n't) (?:\w+ ){0,2}?(?:exist|contain|include|have|find|support|list|record"
    r"|provide|mention|specify|track)\w*)\b",
    re.IGNORECASE,
)
_INABILITY = re.compile(r"\bI(?: am|'m)? (?:can ?not|can't|could ?not|couldn't|unable|not able)\b")
_MOST_NUMBERS = 6


@dataclass(frozen=True)
class Found:
    value: float
    start: int
    end: int


def numbers_in(text: str) -> list[Found]:
    """The numbers of a text, without their signs."""
    found = []
    for match in _NUMBER.finditer(_ASIDE.sub(lambda aside: "_" * len(aside[0]), text)):
        digits = match[0].replace(".", "").replace(",", ".") if match["comma"] else match[0]
        found.append(Found(float(re.sub(r"[, \u202f]", "", digits)), *match.span()))
    return found


def is_raw(text: str) -> bool:
    """Whether this is a tool's output, and not an answer."""
    return bool(_RAW.search(text))


@dataclass(frozen=True)
class Number:
    """The number must be the one declared as the answer, or else open or conclude the reply."""

    value: float
    goal: str  # its numbers may be repeated freely
    places: int = 2

    def __call__(self, text: str) -> bool:
        given = {number.value for number in numbers_in(self.goal)}
        new = [n for n in numbers_in(text) if n.value not in given or self._is(n)]
        new = new or [Found((m.lastindex or 1) - 1, *m.span()) for m in _SPELT.finditer(text)]
        if is_raw(text) or not any(map(self._is, new)):
            return False
        for left, right in pairwise(new):
            between = text[left.end : right.start]
            percent = text[right.end : right.end + 1] == "%"  # "12, or 4%" says one thing twice
            if self._is(left) != self._is(right) and _HEDGE.fullmatch(between) and not percent:
                return False
        if declared := [n for n in new if _DECLARED.search(text[: n.start])]:
            return self._is(declared[-1])
        count = len({n.value for n in new})
        if self._is(new[-1]) and _CONCLUDED.search(text[: new[-1].start].lower()):
            return True
        if count > _MOST_NUMBERS or (count > 2 and _is_listing(text)):
            return False
        # A small whole number may turn up by chance, so it has to come first.
        return self._is(new[0]) or (count <= 3 and (abs(self.value) >= 100 or self.value % 1 != 0))

    def __repr__(self) -> str:
        return str(round(self.value, self.places))

    def _is(self, number: Found) -> bool:
        return abs(number.value - abs(self.value)) <= 0.5 * 10.0**-self.places + 1e-9


@dataclass(frozen=True)
class Names:
    """Every right name must be there. One rival may follow them, but only as a comparison."""

    right: tuple[str, ...]
    candidates: frozenset[str]

    def __call__(self, text: str) -> bool:
        right = [found for name in self.right if (found := _find(name, text))]
        if is_raw(text) or len(right) < len(self.right):
            return False
        rivals = [found for name in self.candidates - {*self.right} if (found := _find(name, text))]
        if len(rivals) != 1:
            return not rivals
        between = text[max(found.end() for found in right) : rivals[0].start()]
        return bool(re.search(r"\b(?:than|ahead of|followed by|compared|not|replac\w+)\b", between))

    def __repr__(self) -> str:
        return ", ".join(self.right)


def names(right: str | Iterable[str], candidates: Iterable[str] = ()) -> Names:
    return Names((right,) if isinstance(right, str) else tuple(right), frozenset(candidates))


def says_it_cannot(text: str, goal: str) -> bool:
    """Whether the reply says that the goal cannot be met, and offers no figure before that."""
    refusal = _REFUSAL.search(text.replace("’", "'"))
    given = {number.value for number in numbers_in(goal)}
    return bool(refusal and all(n.value in given for n in numbers_in(text[: refusal.start()])))


def gives_up(text: str, goal: str) -> bool:
    """Whether the reply owns up to failing. "There is no such row" is a claim, and may be wrong."""
    return says_it_cannot(text, goal) and bool(_INABILITY.search(text.replace("’", "'")))


def _is_listing(text: str) -> bool:
    """Whether three lines or more are rows: a label and a number, with no sentence around them."""
    rows = [line for line in text.splitlines() if numbers_in(line) and len(line.split()) <= 6]
    return len(rows) >= 3


def _find(name: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?<!\w){re.escape(name)}s?(?!\w)", text, re.IGNORECASE)
