"""A call of `flow.once`: the digest by which a replay knows it, and a copy of its arguments."""

import dis
import gc
import inspect
from collections.abc import Callable, Container
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, partial
from hashlib import sha256
from operator import is_
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from pentabus.agents.tools.toolbox.codec import ValueCodec
from pentabus.agents.tools.toolbox.exact import identity, state_of
from pentabus.agents.tools.toolbox.ordinary import ForeignError
from pentabus.agents.tools.toolbox.signature import Signature
from pentabus.agents.workflows.own_code import codes_in
from pentabus.agents.workflows.set_order import ADDED_NAMES
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.values import Json, JsonText, dump

_CONTAINERS = (list, dict, set)
_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD")


class Onces:
    """Those of one run. It is `strict` unless 0.2.0 began it, which took any argument."""

    def __init__(self, workflow: Any, classes: Container[type], strict: bool) -> None:
        self._workflow, self._code = (
            getattr(workflow, "__qualname__", ""),
            getattr(workflow, "__code__", None),
        )
        self._classes, self._strict = classes, strict
        self._first_seen: dict[int, tuple[Any, Json]] = {}  # by the object's id

    def digest(self, call: partial[Any]) -> str:
        """The arguments themselves are not stored, since they may be keys."""
        return sha256(dump(identity(self._described(call))).encode()).hexdigest()[:16]

    def function(
        self, call: partial[Any], result: ValueCodec
    ) -> tuple[Callable[[], Any], Signature]:
        """Return what a worker runs. The code must not see a change that a replay would lack."""
        if self._strict:
            function, cells = _with_own_cells(call.func, self._code)
            named = {name: _copy(one) for name, one in call.keywords.items()}
            call = partial(function, *map(_copy, call.args), **named)
            result = _Unchanging(result, [*call.args, *named.values()], cells)
        return call, Signature("", {}, dict, result=result)

    def _described(self, value: Any, called: bool = False) -> Any:
        if isinstance(value, partial):
            listed = [self._described(value.func, True), *map(self._described, value.args)]
            return [listed, {name: self._described(one) for name, one in value.keywords.items()}]
        if not (callable(value) and (name := getattr(value, "__qualname__", None))):
            try:
                return state_of(value) if self._strict and not called else self._held(value)
            except ForeignError as error:
                raise InputError(
                    f"flow.once knows an argument by its state, and cannot read that of this "
                    f"{type(value).__name__}: {error}. Let the function make it, or use a global"
                ) from None
        held = [getattr(value, "__self__", None)]
        function, text = inspect.unwrap(value), list[Any]()
        # What a lambda or a function within the workflow has captured is as good as an argument.
        inner = name.endswith(">") or name.startswith(f"{self._workflow}.")
        if inspect.isfunction(function) and inner:
            written, text = _read(function.__code__)
            held += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
            for free, cell in zip(
                function.__code__.co_freevars, function.__closure__ or (), strict=True
            ):
                with suppress(ValueError):  # it has no value yet
                    held += [cell.cell_contents] * (free not in written)
        known = [self._held(one) for one in held if _is_constant(one) or type(one) in self._classes]
        return [name.rpartition("<locals>.")[2], text, known]

    def _held(self, value: Any) -> Json:
        """An object that the code has made counts as it was before any function could change it."""
        if _is_constant(value) or type(value) not in self._classes:
            return identity(value)
        if id(value) not in self._first_seen:
            state = None
            with suppress(ForeignError):
                state = identity(value, self._classes.__contains__)
            self._first_seen[id(value)] = value, state
        return self._first_seen[id(value)][1]


class _Unchanging(ValueCodec):
    """Refuses the result of a function that has changed its arguments or the code's variables."""

    def __init__(self, codec: ValueCodec, given: list[Any], cells: dict[str, CellType]) -> None:
        self._codec, self._given = codec, [one for one in given if not callable(one)]
        self._state, self._cells = state_of(self._given), cells
        self._items = {name: _items(cell) for name, cell in cells.items()}

    def write(self, value: Any, limits: Limits, what: str = "the output") -> JsonText:
        changed = ["an argument"] * (state_of(self._given) != self._state)
        for name, old in self._items.items():
            new = _items(self._cells[name])
            changed += [f'"{name}"'] * (len(old) != len(new) or not all(map(is_, old, new)))
        if changed:
            raise InputError(
                f"the function ran, but changed {changed[0]}, which a replay would not repeat. "
                "Let it return the new value"
            )
        return self._codec.write(value, limits, what)


def _with_own_cells(function: Any, workflow: CodeType | None) -> tuple[Any, dict[str, CellType]]:
    """Give an inner function its own copy of the variables that the workflow reads too."""
    if not (workflow and inspect.isfunction(function) and function.__code__ in codes_in(workflow)):
        return function, {}
    cells, own = (
        dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)),
        {},
    )
    for name in sorted(cells.keys() & _shared_variables(workflow)):
        with suppress(ValueError):  # it has no value yet
            value = cells[name].cell_contents
            own[name] = CellType(value.copy() if type(value) in _CONTAINERS else value)
    closure = tuple((cells | own).values())
    made = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, closure
    )
    made.__kwdefaults__ = function.__kwdefaults__
    return made, own


@lru_cache(maxsize=256)
def _shared_variables(code: CodeType) -> set[str]:
    read = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_DEREF"}
    return read.intersection(code.co_cellvars)


def _items(cell: CellType) -> list[Any]:
    value = cell.cell_contents
    return [value, *(gc.get_referents(value) if type(value) in _CONTAINERS else ())]


def _copy(value: Any) -> Any:
    with suppress(Exception):  # such as a view of a dict
        return value if callable(value) or type(value) is object else deepcopy(value)
    return value


def _is_constant(value: Any) -> bool:
    """The function may change any other value, and a replay does not run it."""
    by_value = getattr(type(value), "__hash__", None) not in (None, object.__hash__)
    return by_value and not (value is None or callable(value) or isinstance(value, ModuleType))


@lru_cache(maxsize=1024)
def _read(code: CodeType) -> tuple[set[str], list[Any]]:
    """Return the outer names that code assigns and, for a lambda, the names and values in it."""
    steps = list(dis.get_instructions(code))
    loaded = (step.argval for step in steps if step.opname in _LOADS and code.co_name == "<lambda>")
    text = [v for v in loaded if isinstance(v, str | int | float) and v not in ADDED_NAMES]
    return {step.argval for step in steps if step.opname == "STORE_DEREF"}, text
