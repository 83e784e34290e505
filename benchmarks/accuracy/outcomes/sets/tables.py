"""WikiTableQuestions, and the rules that its authors judge by."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from benchmarks.accuracy.bfcl import lines
from benchmarks.accuracy.outcomes.case import Case, mixed
from benchmarks.accuracy.outcomes.sets import HALVES

_PUNCTUATION = str.maketrans("‘’´`“”‐‑‒–—−", "''''\"\"------")
_TRAILING = re.compile(r"(?<!^)(?:\[[^\]]*\]|[•♦†‡*#+]| \([^)]*\))$")
_DATES = ("%Y-%m-%d", "%B %d, %Y", "%d %B %Y")


def read(folder: Path, half: str) -> list[Case]:
    return mixed(
        [
            Case(
                row["level"],
                row["goal"],
                {name: (folder / name).read_bytes() for name in row["files"]},
                answer=Items(row["answer"]["values"], row["answer"]["canonical"]),
                name=row["id"],
            )
            for row in lines(folder / "cases.jsonl")[HALVES[half]]
        ]
    )


@dataclass(frozen=True)
class Items:
    """As many distinct items as the label has, each matched by one, in any order."""

    values: list[str]
    canonical: list[str]

    def __call__(self, text: str) -> bool:
        given = {_value(item): _plain(item) for item in text.split("|")}
        return len(given) == len(self.values) and all(
            _plain(value) in given.values() or any(_same(_value(canonical), g) for g in given)
            for value, canonical in zip(self.values, self.canonical, strict=True)
        )


def _same(left: object, right: object) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        return abs(left - right) < 1e-6
    return left == right


def _value(item: str) -> float | datetime | str:
    text = _plain(item)
    with suppress(ValueError):
        return float(text)
    for form in _DATES:
        with suppress(ValueError):
            return datetime.strptime(text, form)
    return text


def _plain(item: str) -> str:
    letters = unicodedata.normalize("NFKD", item.translate(_PUNCTUATION))
    text, before = "".join(c for c in letters if not unicodedata.combining(c)), None
    while text != before:
        before = text
        text = re.sub(r'^"([^"]*)"$', r"\1", _TRAILING.sub("", text.strip()).strip())
    return " ".join(text.removesuffix(".").lower().split())
