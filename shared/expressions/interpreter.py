"""Adapt the native CEL library to JSON values. Call it through `expressions`, which sets limits."""

import logging
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from types import ModuleType
from typing import Any

from pentabus.shared.errors import InputError, suggest
from pentabus.shared.expressions.tokens import is_text, tokenize
from pentabus.shared.values import Json, dump, kind_of, shorten

# Stub out the package's CLI, which takes ten times as long to import as the rest of it.
_stub = ModuleType("cel.cli")
sys.modules.setdefault("cel.cli", _stub)
import cel  # noqa: E402
from cel.stdlib import STDLIB_FUNCTIONS  # noqa: E402

if sys.modules["cel.cli"] is _stub:
    del sys.modules["cel.cli"]
logging.getLogger("cel").setLevel(logging.CRITICAL)  # it logs the errors that it also raises

# The native size() counts a string's bytes, where CEL's specification counts its characters.
_FUNCTIONS: dict[str, Any] = {**STDLIB_FUNCTIONS, "len": len, "abs": abs, "round": round}
_ARITHMETIC = ("+", "-", "*", "/")
_SPELLINGS = {"and": "&&", "or": "||", "not": "!", "=": "==", "if": "test ? a : b"}


def is_function(opening: str) -> bool:
    """Say whether text such as `math.round(` opens a call, and does not read a variable."""
    return opening.endswith("(") and (opening[:-1] in _FUNCTIONS or opening.startswith("optional."))


def fault(expression: str, problem: str) -> InputError:
    return InputError(f"`{shorten(' '.join(expression.split()), 120)}`: {problem}")


def check(expression: str) -> None:
    """Raise an InputError if the expression does not parse."""
    try:
        cel.compile(expression)
    except ValueError as error:
        found = re.search(r"ERROR: <input>:\d+:(\d+): (?:Syntax error: )?(.*)", str(error))
        where = f" at column {found[1]}: {found[2].split(' expecting ')[0]}" if found else ""
        mistake = next((token for token in tokenize(expression) if token in _SPELLINGS), None)
        hint = f'; for "{mistake}" write {_SPELLINGS[mistake]}' if mistake else ""
        raise fault(expression, f"not valid CEL{where}{hint}") from None


def execute(expression: str, values: dict[str, Json]) -> Json:
    try:
        try:
            result = _run(expression, values, decimals=False)
        except TypeError:
            # CEL refuses 1.5 * 2, but JSON has one kind of number, and 2.0 often arrives as 2.
            with suppress(TypeError):
                return _as_json(_run(expression, _decimals(values), True), expression, values)
            raise
        return _as_json(result, expression, values)
    except KeyError as error:
        key = str(error.args[0])
        known = suggest(key, set(_keys_in(list(values.values()))) - {key})
        raise fault(expression, f'there is no key "{key}"{known}') from None
    except TypeError as error:
        what = re.match(r"Unsupported[^.]*", str(error))
        problem = what[0] if what else "an operator or a function got a value of the wrong type"
        raise fault(expression, f"{problem}; convert with double(), int() or string()") from None
    except (ArithmeticError, LookupError, RuntimeError, ValueError) as error:
        if "MemoryError" in str(error):  # the library wraps what a Python function raises
            raise MemoryError from None
        problem = str(error).split(". Check ")[0].replace("Python function call failed: ", "")
        raise fault(expression, shorten(problem, 300)) from None


def _run(expression: str, values: dict[str, Json], decimals: bool) -> object:
    program, calls = _program(expression, decimals)
    return program.execute(cel.Context(values, _FUNCTIONS | _collectors() if calls else None))


@lru_cache(maxsize=1024)
def _program(expression: str, decimals: bool) -> tuple[cel.Program, bool]:
    tokens = ["", *tokenize(expression), ""]
    for at, token in enumerate(tokens[1:-1], 1):
        before, after = tokens[at - 1], tokens[at + 1]
        if token == "size" and after == "(":
            tokens[at] = "len"
        elif decimals and token.isdigit() and (before in _ARITHMETIC or after in _ARITHMETIC):
            tokens[at] += ".0"
    calls = "(" in tokens
    for at in reversed(range(1, len(tokens))):
        if tokens[at - 1] == "." and tokens[at] in ("map", "filter") and tokens[at + 1] == "(":
            _make_linear(tokens, at)
    return cel.compile(" ".join(tokens)), calls


def _make_linear(tokens: list[str], at: int) -> None:
    """Rewrite a map or a filter as an `all` that hands each result to `_collectors`.

    The native ones copy their whole result at every item: 4,000 rows take ten seconds.
    """
    arguments, depth, end = [""], 1, at + 2
    while depth := depth + (tokens[end] in ("(", "[", "{")) - (tokens[end] in (")", "]", "}")):
        if depth == 1 and tokens[end] == ",":
            arguments.append("")
        else:
            arguments[-1] += f" {tokens[end]}"
        end += 1
    match tokens[at], arguments:
        case "map", [name, value]:
            keep = f"keep_({at}, {value})"
        case "map", [name, test, value]:
            keep = f"({test}) ? keep_({at}, {value}) : true"
        case "filter", [name, test]:
            keep = f"({test}) ? keep_({at}, {name}) : true"
        case _:
            return
    tokens[at : end + 1] = [f"begin_({at}).all({name}, {keep}).end_({at})"]


def _collectors() -> dict[str, Any]:
    kept: dict[int, list[object]] = {}  # by the macro's place in the expression

    def begin(items: object, at: int) -> object:
        kept[at] = []
        return sorted(items, key=str) if isinstance(items, dict) else items

    def keep(at: int, value: object) -> bool:
        kept[at].append(value)
        return True

    return {"begin_": begin, "keep_": keep, "end_": lambda _, at: kept[at]}


def _decimals(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _decimals(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_decimals(child) for child in value]
    return float(value) if type(value) is int and abs(value) <= 2**53 else value


def _keys_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _keys_in(child)


def _as_json(result: object, expression: str, values: dict[str, Json]) -> Json:
    """Convert a result. The library shuffles maps, so keys go back in the order first written."""
    order: dict[str, int] = {}

    def convert(value: object) -> Json:
        match value:
            case float() if not math.isfinite(value):
                raise ValueError(f"the result is {value}, which is not a number in JSON")
            case None | str() | int() | float():
                return value
            case list():
                return [convert(child) for child in value]
            case dict():
                if not order:
                    written = [token[1:-1] for token in tokenize(expression) if is_text(token)]
                    for key in ["", *written, *_keys_in(list(values.values()))]:
                        order.setdefault(key, len(order))
                named = {k if isinstance(k, str) else dump(k): v for k, v in value.items()}
                keys = sorted(named, key=lambda key: (order.get(key, len(order)), key))
                return {key: convert(named[key]) for key in keys}
            case cel.OptionalValue():
                return convert(value.or_value(None))
            case datetime():
                return value.isoformat()
            case timedelta():
                return value.total_seconds()
        raise ValueError(f"the result holds {kind_of(value)}, which JSON lacks; use string()")

    return convert(result)
