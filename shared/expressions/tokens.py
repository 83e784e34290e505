"""Split a CEL expression into tokens, without its spaces and comments."""

import re

_TOKEN = re.compile(
    r"""
    //[^\n]*
    | (  [bB]?[rR] (?: '{3}.*?'{3} | "{3}.*?"{3} | '[^']*' | "[^"]*" )
       | [bB]? (?P<quote>'{3}|"{3}|'|") (?: \\. | [^\\] )*? (?P=quote)
       | 0[xX]\w+ | \d*\.?\d+ (?:[eE][-+]?\d+)? [uU]?
       | \w+ | [=!<>]= | && | \|\| | \S )
    """,
    re.VERBOSE | re.DOTALL,
)


def tokenize(expression: str) -> list[str]:
    return [found[1] for found in _TOKEN.finditer(expression) if found[1]]


def is_name(token: str) -> bool:
    return token.isidentifier() and token not in ("true", "false", "null", "in")


def is_text(token: str) -> bool:
    return token.endswith(("'", '"'))
