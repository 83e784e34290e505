"""The `@workflow` decorator, and the `Workflow` that it makes: a tool that expands into steps."""

import inspect
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, partial
from typing import Any, Unpack, overload

from typing_extensions import ParamSpec, TypeVar

from pentabus.agents.tools.toolbox.callables import call_by_name, innermost, is_async
from pentabus.agents.tools.toolbox.definition import Keywords, Tool
from pentabus.agents.tools.toolbox.results import encode
from pentabus.agents.tools.toolbox.signature import read_signature
from pentabus.agents.workflows import set_order
from pentabus.agents.workflows.flow import Flow
from pentabus.agents.workflows.once import Onces
from pentabus.agents.workflows.own_code import is_beside, reached
from pentabus.shared.errors import InputError, SettingsError
from pentabus.shared.limits import Limits
from pentabus.shared.plans.workflows import PROGRAM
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
        self._defaults = {
            key: one.default
            for key, one in inspect.signature(function).parameters.items()
            if key in (signature.codecs or ()) and not isinstance(one.default, Hashable)
        }
        set_order.keep_source(self._code)

    def begin(self, flow: Flow, arguments: dict[str, Any]) -> Any:
        """Return its coroutine."""
        classes, strict = self._prepared, flow._journal.loop.is_strict
        flow._own, flow._onces = self, Onces(self._code, classes, strict)
        arguments = deepcopy(self._defaults) | arguments  # or each replay would add to a list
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

        def is_helper(value: Any) -> bool:
            return inspect.isfunction(value) and value.__module__ == self.__module__

        return [one for one in reached([self._code], is_helper) if isinstance(one, Tool)]

    @property
    def _code(self) -> Any:
        function = inspect.unwrap(innermost(self.function))
        return getattr(function, "__func__", function)

    @cached_property
    def _prepared(self) -> set[type]:
        """Let its code read sets in order, and return the classes of its own that it names."""
        is_own = partial(is_beside, self._code.__module__)
        owner = type(getattr(innermost(self.function), "__self__", None))  # of a method

        def follows(value: Any) -> bool:
            return is_own(value) or isinstance(value, (Workflow, staticmethod, classmethod))

        for one in reached([self._code, owner], follows):
            if inspect.isfunction(one) and is_own(one) and self.name != PROGRAM:
                set_order.fix_order(one)
        named = reached([self._code], lambda _: False)
        return {one for one in named if inspect.isclass(one) and is_own(one)}


def _has_more(value: Json, given: Json) -> bool:
    if isinstance(value, dict) and isinstance(given, dict):
        return len(value) > len(given) or any(_has_more(value.get(k), v) for k, v in given.items())
    return isinstance(value, list) and isinstance(given, list) and any(map(_has_more, value, given))


def _with_flow(function: Callable[..., Any], flow: Flow | None) -> Callable[..., Any]:
    return partial(function, flow)


@overload
def workflow(function: Callable[P, R], /, **options: Unpack[Keywords]) -> Workflow[P, R]: ...
@overload
def workflow(**options: Unpack[Keywords]) -> Callable[[Callable[P, R]], Workflow[P, R]]: ...
def workflow(function: Callable[..., Any] | None = None, /, **options: Unpack[Keywords]) -> Any:
    """Make a durable action of an `async def` that takes a Flow, and then its own arguments."""
    return partial(workflow, **options) if function is None else Workflow(function, **options)
