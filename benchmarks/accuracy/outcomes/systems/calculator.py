"""A calculator for a peer that cannot run code."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from pentabus import ToolError, tool

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (abs, round, min, max, sum, len, math.sqrt)
}


@tool(read_only=True)
def calculate(expression: str) -> float:
    """Evaluate arithmetic, such as `(7 + 2) / 4` or `round(sum([1.5, 2]), 1)`."""
    try:
        return float(_value(ast.parse(expression.strip(), mode="eval").body))
    except SyntaxError as error:
        raise ToolError(f"the expression cannot be read: {error.msg}") from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.List(items):
            return [_value(item) for item in items]
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left), _value(right))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand))
        case ast.Call(ast.Name(name), arguments) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(_value, arguments))
    raise ToolError(f"use numbers, + - * / // % ** and {', '.join(_FUNCTIONS)}")
