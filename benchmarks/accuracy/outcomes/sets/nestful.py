"""NESTFUL's arithmetic questions, judged by the number in the final answer."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.accuracy import nestful
from benchmarks.accuracy.outcomes.case import Case, Toolkit, mixed
from benchmarks.accuracy.outcomes.sets import HALVES
from benchmarks.accuracy.outcomes.words import Number
from pentabus import ToolError, tool
from pentabus.agents.tools.toolbox.definition import Tool

# No gold plan uses these, but a system may find another way to the answer.
_OTHERS: dict[str, Callable[..., float]] = {
    "choose": lambda n, r: math.comb(_whole(n), _whole(r)),
    "circle_area": lambda r: math.pi * r**2,
    "circumface": lambda r: 2 * math.pi * r,
    "cube_edge_by_volume": math.cbrt,
    "diagonal": math.hypot,
    "factorial": lambda n: math.factorial(_whole(n)),
    "gcd": lambda a, b: math.gcd(_whole(a), _whole(b)),
    "lcm": lambda a, b: math.lcm(_whole(a), _whole(b)),
    "log": math.log,
    "max_number": max,
    "min_number": min,
    "negate_prob": lambda p: 1 - p,
    "permutation": lambda n, r: math.perm(_whole(n), _whole(r)),
    "rectangle_area": lambda a, b: a * b,
    "rectangle_perimeter": lambda a, b: 2 * (a + b),
    "remainder": lambda a, b: a % b,
    "reminder": lambda a, b: a % b,
    "rhombus_area": lambda a, b: a * b / 2,
    "speed": lambda distance, time: distance / time,
    "sqrt": math.sqrt,
    "square_area": lambda a: a**2,
    "square_edge_by_area": math.sqrt,
    "square_edge_by_perimeter": lambda p: p / 4,
    "square_perimeter": lambda a: 4 * a,
    "surface_cube": lambda a: 6 * a**2,
    "surface_cylinder": lambda r, h: 2 * math.pi * r * (r + h),
    "surface_sphere": lambda r: 4 * math.pi * r**2,
    "triangle_area": lambda base, height: base * height / 2,
    "volume_cone": lambda r, h: math.pi * r**2 * h / 3,
    "volume_cube": lambda a: a**3,
    "volume_cylinder": lambda r, h: math.pi * r**2 * h,
    "volume_sphere": lambda r: 4 / 3 * math.pi * r**3,
}
_FRACTION = re.compile(r"(?<![\d.])(\d+) ?/ ?([1-9]\d*)(?!\d|\.\d)|\\d?frac\{(\d+)\}\{([1-9]\d*)\}")


def read(folder: Path, half: str) -> list[Case]:
    return mixed(
        [
            Case(
                "doubtful" if row["doubtful"] else "sound",
                row["input"],
                toolkit=partial(_toolkit, row["tools"]),
                answer=Result(row["gold_answer"], row["input"]),
                groups=[] if row["doubtful"] else ["without doubtful"],
                name=row["sample_id"][:8],
            )
            for row in nestful.read(folder, HALVES[half])
        ]
    )


@dataclass(frozen=True)
class Result:
    """The last paragraph with a number gives the answer. A fraction counts as its value."""

    value: float
    goal: str

    def __call__(self, text: str) -> bool:
        last = next((p for p in reversed(text.split("\n\n")) if re.search(r"\d", p)), text)
        last = _FRACTION.sub(lambda m: f"{int(m[1] or m[3]) / int(m[2] or m[4]):.9f}", last)
        if self.value < 0 and not re.search(r"[-−]\W?\d|negative|loss|decrease|less", last):
            return False
        # Two decimals, or two digits of a number that is smaller than that.
        places = max(2, 1 - math.floor(math.log10(abs(self.value) or 1)))
        return Number(self.value, self.goal, places)(last)

    def __repr__(self) -> str:
        return str(self.value)


def _toolkit(entries: list[dict[str, Any]]) -> Toolkit:
    return Toolkit([*{entry["name"]: _tool(entry) for entry in entries}.values()])


def _tool(entry: dict[str, Any]) -> Tool:
    name, fields = entry["name"], entry["parameters"]
    kind = list[float] if name in ("max_number", "min_number") else float
    signature = inspect.Signature(
        [
            inspect.Parameter(f, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
            for f in fields
        ],
        return_annotation=float,
    )

    def calculate(*args: Any, **kwargs: Any) -> float:
        try:
            return float(
                (nestful.OPERATIONS | _OTHERS)[name](*signature.bind(*args, **kwargs).args)
            )
        except (ArithmeticError, ValueError) as error:
            raise ToolError(str(error)) from None

    vars(calculate)["__signature__"] = signature
    calculate.__annotations__ = dict.fromkeys(fields, kind) | {"return": float}
    described = "".join(f"\n    {field}: {about['description']}" for field, about in fields.items())
    calculate.__doc__ = f"{entry['description'].strip()}\n\nArgs:{described}"
    return tool(calculate, name=name, read_only=True)


def _whole(number: float) -> int:
    if number % 1 or abs(number) > 1e6:
        raise ValueError(f"{number} is not a whole number up to a million")
    return int(number)
