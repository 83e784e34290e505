"""Find what a workflow's code names, directly or through its helpers."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


def reached(starts: list[Any], follows: Callable[[Any], bool]) -> list[Any]:
    """Return `starts`, and all that is named by them or by what `follows` accepts."""
    found, queue = {id(start): start for start in starts}, list(starts)
    for holder in queue:
        for value in _named_by(holder):
            if id(value) not in found:
                found[id(value)] = value
                queue += [value] * follows(value)
    return list(found.values())


def is_beside(module: str, value: Any) -> bool:
    """Say whether a function or a class is of that module's package or folder, and no library's."""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return False
    names = module, value.__module__ or ""
    own, other = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    if names[0].partition(".")[0] == names[1].partition(".")[0]:
        return True
    return bool(own and other and Path(own).parent == Path(other).parent)


def codes_in(code: CodeType) -> list[CodeType]:
    codes = [code]
    for one in codes:
        codes += [inner for inner in one.co_consts if isinstance(inner, CodeType)]
    return codes


def _named_by(holder: Any) -> Iterator[Any]:
    if inspect.isclass(holder):
        yield from (*vars(holder).values(), *holder.__bases__)
    elif not hasattr(holder, "__code__"):
        yield getattr(holder, "__wrapped__", None)
    else:
        names = [name for code in codes_in(holder.__code__) for name in code.co_names]
        values = list(map(holder.__globals__.get, names))
        for cell in holder.__closure__ or ():
            with suppress(ValueError):  # it has no value yet
                values.append(cell.cell_contents)
        yield from values
        yield from (vars(v).get(n) for v in values if isinstance(v, ModuleType) for n in names)
