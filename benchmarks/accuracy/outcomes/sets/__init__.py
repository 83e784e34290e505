"""The sets of cases. Each has a half to tune on and a half to report on."""

from importlib import import_module
from pathlib import Path

from benchmarks.accuracy.outcomes.case import Case
from benchmarks.accuracy.outcomes.sets.everyday.translated import in_chinese

SETS = ("everyday", "tables", "workbench", "nestful")
LANGUAGES = {"en": SETS, "zh": ("everyday",)}  # and the sets that have goals in each
HALVES = {"tune": slice(0, None, 2), "report": slice(1, None, 2)}  # of a public set's file


def read(name: str, data: Path, half: str, language: str = "en") -> list[Case]:
    cases: list[Case] = import_module(f"{__name__}.{name}").read(data / name, half)
    return in_chinese(cases, half) if language == "zh" else cases
