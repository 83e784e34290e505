"""Cases, and how calls and endings are held against them."""

import pytest

from pentabus.evals.cases import Case, CaseCall, read_cases
from pentabus.evals.scores import call_faults, ending_faults
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.result import Result, Waiting

TEA, TWO_TEAS = {"item": "tea"}, {"item": "tea", "count": 2}
QUESTION = Waiting(node="q", action="ask_human", input={}, needs="answer", reason="")
APPROVAL = Waiting(node="o", action="order", input={}, needs="approval", reason="")


def order(arguments):
    return {"tool": "order", "arguments": arguments}


@pytest.mark.parametrize(
    ("expected", "made", "counts"),
    [
        ({"calls": [order(TEA)]}, [order(TWO_TEAS), "look"], {}),
        ({"calls": [order(TEA), order(TWO_TEAS)]}, [order(TWO_TEAS), order(TEA)], {}),
        ({"calls": [order(TEA)] * 2}, [order(TEA)] * 2, {}),
        ({"calls": [order({"count": 2})]}, [order({"count": 2.0})], {}),
        ({"calls": [order({"count": 1})]}, [order({"count": True})], {"wrong": 1, "missed": 1}),
        ({"calls": [order(TWO_TEAS)]}, [order(TEA)], {"wrong": 1, "missed": 1}),
        ({"calls": [order(TEA)] * 2}, [order(TEA)], {"missed": 1}),
        ({"calls": "order"}, [order(TEA)] * 3, {"repeated": 2}),
        ({}, ["look", "look"], {"repeated": 1}),
        ({"calls": "order", "not_calls": "*"}, [order(TEA), "look"], {"wrong": 1}),
        ({"not_calls": "*", "asks": True}, ["ask_human"], {}),
    ],
)
def test_calls_are_sorted_into_wrong_missed_and_repeated(expected, made, counts):
    faults = call_faults(
        Case(name="a", goal="b", **expected), [*map(CaseCall.model_validate, made)]
    )
    assert {k.removesuffix("_calls"): len(found) for k, found in faults.items() if found} == counts


@pytest.mark.parametrize(
    ("expected", "result", "fault"),
    [
        ({}, {"status": "failed", "error": "no tea"}, "it is failed, not done: no tea"),
        ({}, {"status": "waiting", "waiting": [APPROVAL]}, "order needs an approval"),
        ({"status": "waiting"}, {"status": "waiting", "waiting": [APPROVAL]}, None),
        ({"asks": True}, {"status": "waiting", "waiting": [QUESTION]}, None),
        ({"asks": True}, {"status": "waiting", "waiting": [APPROVAL]}, "waiting, not done"),
        ({"asks": True}, {"output": "要多少？"}, None),
        ({"asks": True}, {"output": "Ordered 5."}, "it asked nothing"),
        ({"output": TEA}, {"output": TWO_TEAS}, None),
        ({"output": [1, 2]}, {"output": [1]}, "the output is [1], not [1,2]"),
        ({"output": None}, {"output": 0}, "the output is 0, not null"),
        ({"check": "output > inputs.least", "inputs": {"least": 3}}, {"output": 4}, None),
        ({"check": "output"}, {"output": 4}, "is not true of 4"),
        ({"check": "output.count > 3"}, {"output": TEA}, "the output is"),
    ],
)
async def test_endings(expected, result, fault):
    case, ended = (
        Case(name="a", goal="b", **expected),
        Result(id="j", **{"status": "done"} | result),
    )
    faults = await ending_faults(case, ended, Limits())
    assert (fault in faults[0]) if fault else not faults


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cases is missing"),
        ("cases: [{name: a, goal: b, not_call: [x]}]", 'did you mean "not_calls"'),
        ("cases: [{name: a, goal: b}, {name: a, goal: c}]", '2 cases have the name "a"'),
        ("cases: [{name: a, goal: b, check: outptu > 1}]", 'not "outptu"'),
        ("cases: [{name: a, goal: b, check: 'output >'}]", r"cases\[0\].check"),
        ("cases: [{name: a, goal: b, not_calls: odrer}]", 'did you mean "order"'),
        ("[{name: a, goal: b, calls: [{tool: order, arguments: {itme: 1}}]}]", 'mean "item"'),
    ],
)
def test_a_faulty_case_is_named(tmp_path, text, message):
    (tmp_path / "cases.yaml").write_text(text)
    schema = {"properties": {"item": {}}, "additionalProperties": False}
    with pytest.raises(InputError, match=message):
        for case in read_cases(tmp_path / "cases.yaml", Limits()):
            case.check_tools({"order": ToolSpec("order", parameters=schema)})
