"""Everyday goals. A model wrote them; their files are generated, and their answers computed.

The two halves share no file, subject or tool. Whoever tunes should not read the report half.
"""

from collections import Counter
from importlib import import_module
from pathlib import Path

from benchmarks.accuracy.outcomes.case import Case, mixed

# Cases are numbered in this order, so a new module goes last.
_MODULES = {
    "tune": ("shop_and_home", "town_and_leisure", "software_and_pastimes", "operations_and_trades"),
    "report": ("report",),
}


def read(folder: Path, half: str) -> list[Case]:
    modules = [import_module(f"{__name__}.{name}") for name in _MODULES[half]]
    cases: list[Case] = [case for module in modules for case in module.cases()]
    counts = Counter[str]()
    for case in cases:
        counts[case.kind] += 1
        case.name = f"{half[0]}-{case.kind}-{counts[case.kind]}"
        case.groups = ["table questions"] if case.kind in ("table", "join") else []
    return mixed(cases)
