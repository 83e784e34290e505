"""The everyday cases. A model wrote them. In Chinese, only the goals differ."""

import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks.accuracy.case import Case
from benchmarks.accuracy.chinese import Gloss
from benchmarks.accuracy.everyday import goals
from benchmarks.accuracy.words import Names, Number

LANGUAGES = ("en", "zh")


def read(language: str) -> list[Case]:
    cases, counts = goals.cases(), Counter[str]()
    for case in cases:
        counts[case.kind] += 1
        case.name = f"{case.kind}-{counts[case.kind]}"
    if language == "en":
        return cases
    chinese = tomllib.loads(Path(__file__).with_name("chinese.toml").read_text("utf-8"))
    return [_in_chinese(case, chinese["goals"][case.name], chinese["names"]) for case in cases]


def _in_chinese(case: Case, goal: str, names: dict[str, list[str]]) -> Case:
    answer = case.answer
    offered = {*answer.right, *answer.candidates} if isinstance(answer, Names) else set()
    gloss = Gloss({name: words for name, words in names.items() if name in offered})
    if isinstance(answer, Number):
        answer = replace(answer, goal=gloss(goal))
    return replace(case, goal=goal, answer=answer, gloss=gloss)
