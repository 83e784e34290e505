"""Evaluate CEL expressions within the limits, and list the names they read. It imports no Redis.

The native library lists an expression's identifiers without their scopes or fields, so the names
are read from its tokens here. It also has no limit on cost and holds the GIL while it runs, so
only what is surely cheap is evaluated in this process.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from pentabus.shared.errors import InputError, suggest
from pentabus.shared.expressions.tokens import is_name, is_text, tokenize
from pentabus.shared.limits import Limits
from pentabus.shared.plumbing import confined
from pentabus.shared.values import Json, dump, load

MAX_LENGTH = 4096  # the native parser recurses once per operator
MAX_NESTING = 32

_MACROS = frozenset({"all", "exists", "exists_one", "existsOne", "filter", "map"})
_TYPES = frozenset(
    {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
)
# Functions whose work and result grow no faster than their arguments.
_CHEAP = _TYPES - _MACROS | {"has", "size", "contains", "startsWith", "endsWith", "min", "max"}
_INLINE_WORK = 1_000_000  # bytes of values times tokens: a few milliseconds at worst


@dataclass(frozen=True, slots=True)
class _Analysis:
    names: tuple[str, ...]
    variables: tuple[str, ...]
    tokens: int
    cheap: bool


def names(expression: str) -> list[str]:
    """Return the free variables. Raises InputError if the expression is not valid CEL."""
    return list(_analyse(expression).names)


def variables(expression: str) -> list[str]:
    """Return each NAME or fleet.NAME that follows `vars.`."""
    return list(_analyse(expression).variables)


async def evaluate(expression: str, scope: Mapping[str, Json], limits: Limits) -> Json:
    """Return the expression's value as JSON, or raise an InputError that says what is wrong."""
    from pentabus.shared.expressions import interpreter

    analysis = _analyse(expression)
    for name in analysis.names:
        if name not in scope:
            raise interpreter.fault(expression, f'"{name}" has no value{suggest(name, scope)}')
    values = dump({name: scope[name] for name in analysis.names})
    if analysis.cheap and len(values) * analysis.tokens <= _INLINE_WORK:
        return interpreter.execute(expression, load(values))
    function = "pentabus.shared.expressions.interpreter:execute"
    return await confined.call(function, expression, values, limits, "the expression")


@lru_cache(maxsize=1024)
def _analyse(expression: str) -> _Analysis:
    from pentabus.shared.expressions import interpreter

    tokens = ["", *_tokens_within_limits(expression), "", "", ""]
    interpreter.check(expression)
    called = {tokens[at - 1] for at, t in enumerate(tokens) if t == "(" and is_name(tokens[at - 1])}
    free: dict[str, None] = {}
    read: dict[str, None] = {}
    bound: list[str | None] = []  # for each open parenthesis, the name that its macro binds
    for at, token in enumerate(tokens):
        if token == "(":
            is_macro = tokens[at - 1] in _MACROS and tokens[at - 2] == "."
            bound.append(tokens[at + 1] if is_macro else None)
        elif token == ")":
            bound.pop()
        elif is_name(token) and token not in bound and tokens[at - 1] != ".":
            following = tokens[at + 1]
            if following == "(" or interpreter.is_function("".join(tokens[at : at + 4])):
                continue
            # A node may well be called `list`; it is the type only beside a call of type().
            if token in _TYPES and "type" in called and following not in (".", "["):
                continue
            free[token] = None
            if token == "vars" and (keys := _keys(tokens, at + 1)):
                read[".".join(keys[: 2 if keys[0] == "fleet" else 1])] = None
    return _Analysis(tuple(free), tuple(read), len(tokens), called <= _CHEAP)


def _tokens_within_limits(expression: str) -> list[str]:
    if len(expression) > MAX_LENGTH:
        raise InputError(
            f"the expression has {len(expression):,} characters: the limit is {MAX_LENGTH:,}"
        )
    tokens = tokenize(expression)
    depth = 0
    for token in tokens:
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth > MAX_NESTING:
            raise InputError(f"the expression nests too deeply: the limit is {MAX_NESTING}")
    return tokens


def _keys(tokens: list[str], at: int) -> list[str]:
    """Return the keys of the path that starts at a token, each written `.key` or `["key"]`."""
    keys: list[str] = []
    while True:
        opening, key, following = tokens[at : at + 3]
        if opening == "." and following != "(":
            at += 2
        elif opening == "[" and is_text(key) and following == "]":
            at += 3
        else:
            return keys
        keys.append(key.strip("'\""))
