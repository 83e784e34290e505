"""Arithmetic questions of NESTFUL, whose steps use earlier results."""

import json
import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.accuracy.bfcl import lines

# All that the gold plans use. The other tools are on offer only to mislead.
OPERATIONS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": math.pow,
    "floor": math.floor,
    "negate": operator.neg,
    "inverse": lambda number: 1 / number,
}


def read(folder: Path, part: slice) -> list[dict[str, Any]]:
    doubtful = json.loads((folder / "doubtful.json").read_text("utf-8"))
    return [
        row | {"doubtful": row["sample_id"] in doubtful}
        for row in lines(folder / "math.jsonl")[part]
    ]


def is_answer(output: Any, row: dict[str, Any]) -> bool:
    return isinstance(output, int | float) and math.isclose(output, row["gold_answer"])
