"""The leaderboard's rules as the accuracy benchmark applies them, and its way through Pentabus."""

import pytest

from benchmarks.accuracy import bfcl, nestful, plain, planned
from pentabus.testing import ScriptedModel

FLOATS = {"type": "array", "items": {"type": "float"}}
ROWS = {"type": "array", "items": {"type": "dict"}}


def question(fields, *expected, required=()):
    schema = {"type": "dict", "properties": fields, "required": list(required)}
    function = {"name": "geo.f", "description": "A tool.", "parameters": schema}
    messages = [{"role": "user", "content": "Do it"}]
    return bfcl.Question("q", "parallel", messages, [function], [("geo.f", e) for e in expected])


@pytest.mark.parametrize(
    ("schema", "accepted", "right", "wrong"),
    [
        ("string", ["New York, NY", "it's"], ["new-york_ny", 'IT"S'], ["New York", 1]),
        ("integer", [1], [1], [1.0, "1", True, 2]),
        ("float", [2.0], [2, 2.0], [2.0000001, "2.0"]),
        ("boolean", [True, ""], [True], [1, "true"]),
        (FLOATS, [[1.0, 2.5]], [[1.0, 2.5]], [[1, 2.5], [2.5, 1.0], [1.0]]),
        (FLOATS, [[1, 2]], [[1, 2], [1.0, 2.0]], [["1", "2"]]),
        (FLOATS, ["data['x']"], ["data['x']"], ["DATA['x']", [1.0]]),
        ({"type": "array", "items": {"type": "string"}}, [["A b"], ""], [["ab"], []], ["ab"]),
        ("dict", [{"a": ["X"], "b": [1, ""]}], [{"a": "x"}], [{"b": 1}, {"a": "x", "c": 1}]),
        (ROWS, [[{"a": [1]}, {"a": [2]}]], [[{"a": 1}, {"a": 2}]], [[{"a": 2}, {"a": 1}], []]),
    ],
)
def test_values(schema, accepted, right, wrong):
    asked = question(
        {"x": {"type": schema} if isinstance(schema, str) else schema}, {"x": accepted}
    )
    verdicts = [bfcl.passes(asked, [("geo.f", {"x": value})]) for value in right + wrong]
    assert verdicts == [True] * len(right) + [False] * len(wrong)


def test_an_argument_may_be_left_out_only_if_the_answer_and_the_schema_say_so():
    fields = {key: {"type": "integer"} for key in "abcd"}
    asked = question(fields, {"a": [1, ""], "b": [1], "c": [1, ""], "e": [1, ""]}, required="a")
    passing = [
        names
        for names in ("ab", "abc", "a", "b", "abd", "abe")
        if bfcl.passes(asked, [("geo.f", dict.fromkeys(names, 1))])
    ]
    assert passing == ["ab", "abc"]


def test_calls_come_in_any_order_but_in_the_right_number():
    asked = question({"x": {"type": "integer"}}, {"x": [1]}, {"x": [2]})
    one, two = ("geo.f", {"x": 1}), ("geo.f", {"x": 2})
    assert bfcl.passes(asked, [two, one])
    for calls in ([one], [one, one], [one, two, two], [one, ("geo.g", {"x": 2})]):
        assert not bfcl.passes(asked, calls)
    assert bfcl.passes(question({}), [])
    assert not bfcl.passes(question({}), [one])


def test_a_plain_reply_is_read_between_its_outer_brackets():
    assert plain.calls_in('So: [{"name": "f", "arguments": {"x": [1]}}].') == [("f", {"x": [1]})]
    assert plain.calls_in("[]") == []
    assert [*map(plain.calls_in, ["No.", "[1]", '[{"name": "f"}]', "[{]"])] == [None] * 4


def test_every_answer_of_the_leaderboard_passes_its_own_case(shared_data):
    def first(options):
        value = next(option for option in options if option != "")
        if isinstance(value, list):
            return [first([item]) for item in value]
        if isinstance(value, dict):
            return {key: first(v) for key, v in value.items() if v != [""]}
        return value

    questions = bfcl.read(shared_data / "bfcl", slice(None))
    assert len(questions) == 200
    for asked in questions:
        calls = [(name, first([arguments])) for name, arguments in asked.expected]
        assert bfcl.passes(asked, calls), asked.id


async def test_questions_go_through_the_planner_once(tmp_path, monkeypatch):
    asked = question({"x": FLOATS}, {"x": [[1.5]]})
    numbers = {key: {"type": "int or float"} for key in ["arg_0", "arg_1"]}
    tools = [{"name": "subtract", "description": "Subtract.", "parameters": numbers}]
    row = {"sample_id": "n", "input": "9 - (5 - 2)", "tools": tools, "gold_answer": 6}
    steps = [
        {"id": "a", "action": "subtract", "input": {"arg_0": 5, "arg_1": 2}},
        {"id": "b", "action": "subtract", "input": {"arg_1": "${{ a }}", "arg_0": 9}},
    ]
    call = {"id": "a", "action": "geo.f", "input": {"x": [1.5]}}
    with ScriptedModel([[call], steps, [call | {"action": "no"}]]) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        monkeypatch.setenv("PENTABUS_MODEL", "scripted")
        score = await planned.ask_bfcl(asked, tmp_path)
        assert await planned.ask_bfcl(asked, tmp_path) == score
        assert nestful.is_answer((await planned.ask_nestful(row, tmp_path)).output, row)
        assert not planned.is_valid(await planned.ask_nestful(row | {"input": "?"}, tmp_path))
    assert (planned.is_valid(score), score.model_calls) == (True, 1)
    assert score.calls == [{"tool": "geo.f", "arguments": {"x": [1.5]}}]
