"""Rewrite a CEL expression so that it divides as people do: 7 / 2 is 3.5, and not 3."""

from pentabus.shared.expressions.tokens import tokenize

_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_LOOSER = frozenset("+ - < > <= >= == != && || ? : , in".split())  # noqa: SIM905
_PRODUCT = ("*", "/", "%")


def with_true_division(expression: str) -> str:
    """Turn each factor of a product that has a division into a double."""
    return _group(tokenize(expression)[::-1])


def _group(rest: list[str]) -> str:
    """Rewrite the tokens up to the next closing bracket. `rest` has the next token last."""
    parts: list[str] = []
    product = [""]  # factors, with the operators between them
    while rest and rest[-1] not in _CLOSING:
        token = rest.pop()
        if token in _OPENING:
            product[-1] += f"{token}{_group(rest)}{rest.pop() if rest else ''}"
        elif token in _PRODUCT:
            product += [token, ""]
        elif token in _LOOSER and product[-1].strip("-! "):  # else it is a sign
            parts += [_product(product), token]
            product = [""]
        else:
            product[-1] += f" {token} "
    return " ".join([*parts, _product(product)])


def _product(product: list[str]) -> str:
    if "/" not in product or "%" in product:  # a remainder is for whole numbers
        return " ".join(product)
    return " ".join(part if part in _PRODUCT else f"double({part})" for part in product)
