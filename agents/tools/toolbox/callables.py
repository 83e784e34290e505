"""Look inside any callable: a partial, a method, a decorated function, or text annotations."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, get_type_hints

from pentabus.agents.tools.toolbox.context import Context


def innermost(function: Callable[..., Any]) -> Any:
    """Return what a partial calls. It has the name and the docstring."""
    while isinstance(function, partial):
        function = function.func
    return function


def bound_keywords(function: Callable[..., Any]) -> dict[str, Any]:
    if not isinstance(function, partial):
        return {}
    return bound_keywords(function.func) | function.keywords


def is_async(function: Callable[..., Any]) -> bool:
    """An object with an `async def __call__` counts as an `async def`."""
    inner = innermost(function)
    return any(map(inspect.iscoroutinefunction, (inner, type(inner).__call__)))


def in_workflow() -> bool:
    """Say whether the caller is a workflow's code, under the rules that keep its replay alike."""
    return getattr(asyncio._get_running_loop(), "is_strict", False)


def resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """Evaluate an annotation that is or holds text, or raise a NameError."""
    owner = inspect.unwrap(innermost(function))
    if not inspect.isroutine(owner):
        owner = inspect.unwrap(owner.__init__ if inspect.isclass(owner) else type(owner).__call__)
    holder = SimpleNamespace(__annotations__={"": annotation})
    names = getattr(owner, "__globals__", {})
    with suppress(NameError):
        return get_type_hints(holder, names, include_extras=True)[""]
    # It may be imported under TYPE_CHECKING, or defined inside a function that is still running.
    nearby: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals is names:
            nearby = {**frame.f_locals, **nearby}
    with suppress(TypeError, ValueError):
        nearby |= inspect.getclosurevars(owner).nonlocals
    usual = {"Context": Context, "pentabus": import_module("pentabus")}
    return get_type_hints(holder, usual | names, nearby, include_extras=True)[""]


def call_by_name(
    function: Callable[..., Any], signature: inspect.Signature, arguments: dict[str, Any]
) -> Any:
    """Call a function that takes some arguments only by position."""
    listed, named = [], dict(arguments)
    for key, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            listed += named.pop(key, ())
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            listed.append(named.pop(key, parameter.default))
    return function(*listed, **named)
