"""Cases of the Berkeley Function Calling Leaderboard, and the rules that it judges them by."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KINDS = ("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance")
_TYPES: dict[str, type] = {
    "string": str,
    "any": str,
    "integer": int,
    "float": float,
    "boolean": bool,
    "array": list,
    "tuple": list,
    "dict": dict,
}

Call = tuple[str, dict[str, Any]]  # a tool's name, and its arguments


@dataclass(frozen=True)
class Question:
    id: str
    kind: str
    messages: list[dict[str, str]]
    functions: list[dict[str, Any]]
    expected: list[Call]  # each argument is a list of the values that are accepted


def read(folder: Path, part: slice) -> list[Question]:
    """Return that part of each kind. The kinds take turns, so a run cut short stays balanced."""
    kinds = []
    for kind in KINDS:
        name = f"BFCL_v4_{kind}.json"
        answers = [] if kind == "irrelevance" else lines(folder / "possible_answer" / name)
        truth = {a["id"]: [c for call in a["ground_truth"] for c in call.items()] for a in answers}
        kinds.append(
            [
                Question(c["id"], kind, c["question"][0], c["function"], truth.get(c["id"], []))
                for c in lines(folder / name)[part]
            ]
        )
    return [question for turn in zip(*kinds, strict=True) for question in turn]


def lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def passes(question: Question, calls: list[Call]) -> bool:
    """Each expected call takes the first unused call that fits it, and none may be left over."""
    schemas = {function["name"]: function["parameters"] for function in question.functions}
    unused = list(calls)
    for name, accepted in question.expected:
        fitting = (
            at
            for at, call in enumerate(unused)
            if call[0] == name and _fits(call[1], accepted, schemas[name])
        )
        if (at := next(fitting, None)) is None:
            return False
        del unused[at]
    return not unused


def _fits(arguments: dict[str, Any], accepted: dict[str, list[Any]], schema: Any) -> bool:
    needed = {*schema.get("required", ()), *(k for k, v in accepted.items() if "" not in v)}
    known = accepted.keys() & schema["properties"].keys()
    return needed <= arguments.keys() <= known and all(
        _argument_fits(value, accepted[name], schema["properties"][name])
        for name, value in arguments.items()
    )


def _argument_fits(value: Any, accepted: list[Any], schema: Any) -> bool:
    kind = _TYPES[schema["type"]]
    if kind is float and type(value) is int:
        value = float(value)
    if (own := _type_of(accepted)) not in (kind, None):  # such as a variable's name for a list
        return type(value) in (kind, own) and value in accepted
    if type(value) is not kind:
        return False
    if kind is dict:
        return any(_dict_fits(value, option) for option in accepted)
    if kind is not list:
        return _plain(value) in map(_plain, accepted)
    item = _TYPES.get(schema.get("items", {}).get("type"))
    return any(_list_fits(value, option or [], item) for option in accepted)


def _list_fits(value: list[Any], option: list[Any], item: type | None) -> bool:
    if item and any(type(element) not in (item, _type_of(option)) for element in value):
        return False
    if item is dict:
        return len(value) == len(option) and all(map(_dict_fits, value, option))
    return [*map(_plain, value)] == [*map(_plain, option)]


def _dict_fits(value: Any, option: Any) -> bool:
    if not (isinstance(value, dict) and isinstance(option, dict)):
        return False
    return value.keys() <= option.keys() and all(
        _plain(value[key]) in map(_plain, accepted) if key in value else "" in accepted
        for key, accepted in option.items()
    )


def _type_of(accepted: list[Any]) -> type | None:
    return next((type(value) for value in accepted if value != ""), None)


def _plain(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return re.sub(r"[ ,./\-_*^]", "", value).lower().replace("'", '"')
