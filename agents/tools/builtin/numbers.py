"""Parse numbers as spreadsheets write them: 1,234.5 and 1.234,5, (12) and 12-, $3 and 4%."""

import math
import re
import unicodedata
from typing import Literal, TypeAlias

Mark: TypeAlias = Literal[".", ","]  # the decimal mark

MARKS: tuple[Mark, Mark] = (".", ",")
# In a column of text these could be real values; among numbers they cannot.
NO_VALUE = re.compile(
    r"n/?a|nan|null|none|[-–—.?]|(?P<fault>#[A-Z/0]+[!?]?|[-+]?inf(inity)?)", re.I
)

_PLAIN = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_UNIT = re.compile(r" ?[$€£¥₹%] ?")
_SIGNED = re.compile(r"\((.*)\)|-(.*)|(.*)-")
_DIGITS = r"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}})"
_PATTERN_BY_MARK = {
    mark: re.compile(
        rf"(?=[{mark}]?\d){_DIGITS.format(group=group)}?(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?", re.ASCII
    )
    for mark, group in (".,", ",.")
}


def parse_number(cell: str, mark: Mark) -> float | None:
    """Return a cell's value, as an int if possible. A code with leading zeros is not a number."""
    if len(cell) > 64 or cell[:1].isalpha():
        return None
    sign, digits = 1, cell
    if mark != "." or not _PLAIN.fullmatch(cell):
        digits = _UNIT.sub("", unicodedata.normalize("NFKC", cell).replace("−", "-"), count=1)
        if signed := _SIGNED.fullmatch(digits):
            sign, digits = -1, signed[signed.lastindex or 0]
        if not _PATTERN_BY_MARK[mark].fullmatch(digits := digits.removeprefix("+")):
            return None
        digits = re.sub(rf"[^\deE+\-{mark}]", "", digits).replace(",", ".")
    if digits.removeprefix("-").isdigit():
        return sign * int(digits)
    value = sign * float(digits)
    return int_if_whole(value) if math.isfinite(value) else None


def is_number(cell: str) -> bool:
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def units_of(cells: list[str]) -> set[str]:
    return {unit.strip() for unit in _UNIT.findall("\n".join(cells))}


def int_if_whole(value: float) -> float:
    return int(value) if abs(value) < 2**53 and value == int(value) else value
