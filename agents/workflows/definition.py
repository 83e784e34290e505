"""The `@workflow` decorator, and the `Workflow` that it makes: a tool that expands into steps."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, ModuleType
from typing import Any, Unpack, overload

from typing_extensions import ParamSpec, TypeVar

from pentabus.agents.toolbox.callables import call_by_name, innermost, is_async
from pentabus.agents.toolbox.definition import Keywords, Tool
from pentabus.agents.toolbox.results import encode
from pentabus.agents.toolbox.signature import read_signature
from pentabus.agents.workflows.flow import Flow
from pentabus.shared.errors import InputError, SettingsError
from pentabus.shared.limits import Limits
from pentabus.shared.values import EXACT, Json, load

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)

_FOR_CALLS = {"idempotent", "read_only", "repeatable", "retry", "cache", "isolation"}


class Workflow(Tool[P, R]):
    def __init__(self, function: Callable[P, R], /, **options: Unpack[Keywords]) -> None:
        name = options.get("name") or getattr(innermost(function), "__name__", "")
        try:
            if not is_async(function) or not inspect.signature(function).parameters:
                raise SettingsError("it must be an `async def` whose first argument is the Flow")
            if refused := sorted(_FOR_CALLS.intersection(options)):
                raise SettingsError(f"{refused[0]} is an option of the tools that it calls")
            if (signature := read_signature(_with_flow(function, None), name)).context:
                raise SettingsError("it can have no Context, which a replay would not have")
        except SettingsError as error:
            raise SettingsError(f'workflow "{name}": {error}') from None
        super().__init__(function, signature, **options)
        self.spec.workflow = True

    def begin(self, flow: Flow, arguments: dict[str, Any]) -> Any:
        """Return its coroutine."""
        flow._own = self
        function, positional = _with_flow(self.function, flow), self.signature.positional
        if positional:
            return call_by_name(function, positional, arguments)
        return function(**arguments)

    def with_defaults(self, given: dict[str, Json], limits: Limits) -> dict[str, Json]:
        """Write in the defaults that pydantic supplies, as a new id would differ in a replay."""
        bound = self.signature.receive(given, trusted=True)
        with suppress(InputError):  # a value that cannot be written is left as it was given
            plain = {} if EXACT in given else load(encode(bound, limits))
            if grown := [k for k in plain if k not in given or _has_more(plain[k], given[k])]:
                return self.signature.send(
                    given | {k: bound[k] for k in grown if k in bound}, limits
                )
        return given

    def uses(self) -> list[Tool]:
        """Find the tools that its code names, or that of the helpers in its module."""
        functions, found = [inspect.unwrap(innermost(self.function))], []
        for function in functions:
            for value in _named_by(function):
                if isinstance(value, Tool):
                    found.append(value)
                elif inspect.isfunction(value) and value.__module__ == self.__module__:
                    functions += [value] * (value not in functions)
        return found


def _has_more(value: Json, given: Json) -> bool:
    if isinstance(value, dict) and isinstance(given, dict):
        return len(value) > len(given) or any(_has_more(value.get(k), v) for k, v in given.items())
    return isinstance(value, list) and isinstance(given, list) and any(map(_has_more, value, given))


def _with_flow(function: Callable[..., Any], flow: Flow | None) -> Callable[..., Any]:
    return partial(function, flow)


def _named_by(function: Any) -> Iterator[Any]:
    if not hasattr(function, "__code__"):
        return
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    names = [name for code in codes for name in code.co_names]
    values = list(map(function.__globals__.get, names))
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            values.append(cell.cell_contents)
    yield from values
    yield from (vars(v).get(name) for v in values if isinstance(v, ModuleType) for name in names)


@overload
def workflow(function: Callable[P, R], /, **options: Unpack[Keywords]) -> Workflow[P, R]: ...
@overload
def workflow(**options: Unpack[Keywords]) -> Callable[[Callable[P, R]], Workflow[P, R]]: ...
def workflow(function: Callable[..., Any] | None = None, /, **options: Unpack[Keywords]) -> Any:
    """Make a durable action of an `async def` that takes a Flow, and then its own arguments."""
    return partial(workflow, **options) if function is None else Workflow(function, **options)
