"""Make a workflow's code read its sets in sorted order. Python's order differs in each process.

A loop over a set cannot be intercepted, so the code is compiled again from its source, with a call
around each value that it iterates. That call changes nothing but a set on a workflow's loop.
"""

import ast
import asyncio
import linecache
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from functools import lru_cache, partial
from types import BuiltinMethodType, CodeType, FunctionType
from typing import Any

from pentabus.agents.tools.toolbox.callables import in_workflow
from pentabus.agents.tools.toolbox.exact import identity, state_of
from pentabus.agents.tools.toolbox.ordinary import ForeignError
from pentabus.agents.workflows.own_code import codes_in
from pentabus.shared.values import dump

ADDED_NAMES = _SORTED, _READER = "@sorted", "@reader"  # globals that no source can name
_READERS = {
    *("list", "tuple", "dict", "iter", "enumerate", "zip", "map", "filter", "sorted", "sum"),
    *("min", "max", "str", "repr", "format", "join", "extend", "fromkeys", "pop"),
    *("deque", "Counter", "OrderedDict", "chain", "islice", "cycle", "batched", "pairwise"),
    *("product", "combinations", "permutations", "zip_longest"),
}


def keep_source(function: Any) -> None:
    """Read the file now, as a deploy may replace it before the code first runs."""
    if isinstance(function, FunctionType):
        linecache.checkcache(function.__code__.co_filename)
        linecache.getlines(function.__code__.co_filename, function.__globals__)


def fix_order(function: FunctionType) -> None:
    """A function is left as it is unless its file compiles to exactly its code."""
    file = function.__code__.co_filename
    source = "".join(linecache.getlines(file, function.__globals__))
    if code := _recompiled(file, source).get(function.__code__):
        function.__globals__.update({_SORTED: _sorted, _READER: _reader})
        function.__code__ = code


@lru_cache(maxsize=64)
def _recompiled(file: str, source: str) -> dict[CodeType, CodeType]:
    with suppress(SyntaxError, ValueError, RecursionError):
        _Rewriter().visit(rewritten := ast.parse(source))
        trees = source, ast.fix_missing_locations(rewritten)
        old, new = (codes_in(compile(tree, file, "exec", dont_inherit=True)) for tree in trees)
        return dict(zip(old, new, strict=True))
    return {}


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        match self.generic_visit(node):
            case (ast.For() | ast.comprehension()) as loop:
                loop.iter = _through(_SORTED, loop.iter)
            case (
                ast.Starred(ctx=ast.Load())
                | ast.YieldFrom()
                | ast.FormattedValue()
                | ast.AugAssign(op=ast.Add())
                | ast.Assign(targets=[ast.Tuple() | ast.List()])
            ) as reading:
                reading.value = _through(_SORTED, reading.value)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) as call:
                call.func = _through(_READER, call.func) if name in _READERS else call.func
        return node


def _through(name: str, value: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [value], []), value)


class _Items(list[Any]):
    def __init__(self, items: Set[Any]) -> None:
        super().__init__(sorted(items, key=_key_for(items)))
        self.frozen = type(items) is frozenset

    def __repr__(self) -> str:
        text = f"{{{super().__repr__()[1:-1]}}}"
        return f"frozenset({text})" if self.frozen else text


def _sorted(value: Any) -> Any:
    if type(value) in (set, frozenset) and len(value) > 1 and in_workflow():
        return _Items(value)
    return value


def _reader(function: Any) -> Any:
    """Let a built-in function get sets as sorted lists. A user's of the same name gets the set."""
    built_in = getattr(function, "__module__", None) in ("builtins", "itertools", "collections")
    if not ((built_in or isinstance(function, BuiltinMethodType)) and in_workflow()):
        return function
    if function.__name__ == "pop":
        items = getattr(function, "__self__", None)
        return partial(_pop, items) if type(items) is set and items else function

    def read(*listed: Any, **named: Any) -> Any:
        if len(listed) > 1 and (name := function.__name__) in ("min", "max", "fromkeys"):
            first, *others = listed  # which are values, and not read
            return function(_sorted(first) if name == "fromkeys" else first, *others, **named)
        return function(*map(_sorted, listed), **named)

    return read


def _pop(items: set[Any]) -> Any:
    items.remove(first := min(items, key=_key_for(items)))
    return first


def _key_for(items: Iterable[Any]) -> Callable[[Any], Any]:
    if (kinds := set(map(type, items))) == {str} or kinds <= {int, float}:
        return lambda item: item
    if all(issubclass(kind, asyncio.Future) for kind in kinds):
        return hash  # its number
    return _state


def _state(item: Any) -> str:
    try:
        return dump(state_of(item))
    except ForeignError:
        return dump(identity(item))
