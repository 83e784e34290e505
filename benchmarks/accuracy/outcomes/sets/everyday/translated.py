"""The everyday cases with their goals in Chinese. Files, tools and right answers stay the same."""

import tomllib
from dataclasses import replace
from pathlib import Path

from benchmarks.accuracy.outcomes.case import Case
from benchmarks.accuracy.outcomes.chinese import Gloss
from benchmarks.accuracy.outcomes.words import Names, Number


def in_chinese(cases: list[Case], half: str) -> list[Case]:
    chinese = tomllib.loads(Path(__file__).with_name(f"{half}_zh.toml").read_text("utf-8"))
    return [_with_goal(case, chinese["goals"][case.name], chinese["names"]) for case in cases]


def _with_goal(case: Case, goal: str, names: dict[str, list[str]]) -> Case:
    answer = case.answer
    offered = {*answer.right, *answer.candidates} if isinstance(answer, Names) else set()
    gloss = Gloss({name: words for name, words in names.items() if name in offered})
    if isinstance(answer, Number):
        answer = replace(answer, goal=gloss(goal))
    return replace(case, goal=goal, answer=answer, gloss=gloss)
