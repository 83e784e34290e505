"""Rewrite a CEL expression to use true division: 7 / 2 is 3.5, not 3."""

from pentabus.shared.expressions.tokens import tokenize

_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_LOWER_PRECEDENCE = frozenset("+ - < > <= >= == != && || ? : , in".split())  # noqa: SIM905
_PRODUCT = ("*", "/", "%")


def with_true_division(expression: str) -> str:
    """Cast every factor to a double in each product that contains a division."""
    return _rewrite_group(tokenize(expression)[::-1])


def _rewrite_group(rest: list[str]) -> str:
    """Rewrite the tokens up to the next closing bracket. `rest` is a stack, next token last."""
    parts: list[str] = []
    product = [""]  # factors, with the operators between them
    while rest and rest[-1] not in _CLOSING:
        token = rest.pop()
        if token in _OPENING:
            product[-1] += f"{token}{_rewrite_group(rest)}{rest.pop() if rest else ''}"
        elif token in _PRODUCT:
            product += [token, ""]
        elif token in _LOWER_PRECEDENCE and product[-1].strip("-! "):  # else it is a sign
            parts += [_rewrite_product(product), token]
            product = [""]
        else:
            product[-1] += f" {token} "
    return " ".join([*parts, _rewrite_product(product)])


def _rewrite_product(product: list[str]) -> str:
    if "/" not in product or "%" in product:  # % works only on integers
        return " ".join(product)
    return " ".join(part if part in _PRODUCT else f"double({part})" for part in product)
