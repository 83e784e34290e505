"""NESTFUL's gold plans as plans, and the functions that they call."""

import json
import math
import operator
import re

FUNCTIONS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "floor": math.floor,
    "negate": operator.neg,
    "inverse": lambda number: 1 / number,
}


def nestful(data):
    return list(map(json.loads, (data / "nestful/math.jsonl").read_text().splitlines()))


def gold_plan(case):
    def node(call):
        arguments = re.sub(r"\$(var_?\d+\.result)\$", r"${{ \1 }}", json.dumps(call["arguments"]))
        return {"id": call["label"][1:], "action": call["name"], "input": json.loads(arguments)}

    return list(map(node, case["output"]))
