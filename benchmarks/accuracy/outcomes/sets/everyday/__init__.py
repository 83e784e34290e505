"""Everyday goals. A model wrote them; their files are generated, and their answers computed.

The two halves share no file, subject or tool. Whoever tunes should not read the report half.
"""

from collections import Counter
from importlib import import_module
from pathlib import Path

from benchmarks.accuracy.outcomes.case import Case, mixed


def read(folder: Path, half: str) -> list[Case]:
    cases: list[Case] = import_module(f"{__name__}.{half}").cases()
    counts = Counter[str]()
    for case in cases:
        counts[case.kind] += 1
        case.name = f"{half[0]}-{case.kind}-{counts[case.kind]}"
        case.groups = ["table questions"] if case.kind in ("table", "join") else []
    return mixed(cases)
