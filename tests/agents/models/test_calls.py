"""Tool calls in the forms that servers and models really give them."""

import json

import pytest

from pentabus.agents.models.protocol.calls_in_text import WrittenCalls
from pentabus.agents.models.protocol.tool_calls import Piece, ToolCalls, mend_arguments

ADD = '{"name": "add", "arguments": {"a": 1}}'
SCHEMA = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "count": {"type": "integer"},
        "tags": {"anyOf": [{"type": "array"}, {"type": "null"}]},
        "either": {"type": ["string", "array"]},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/Row"}},
        "free": {},
    },
    "required": ["text"],
    "$defs": {"Row": {"type": "object", "properties": {"ids": {"type": "array"}}}},
}


def read(text, size, tools=("add",)):
    written = WrittenCalls(tools)
    heard = "".join(written.feed(text[at : at + size]) for at in range(0, len(text), size))
    rest, calls = written.finish()
    return heard + rest, [(call.name, call.arguments) for call in calls]


@pytest.mark.parametrize("size", [1, 5, 1000])
@pytest.mark.parametrize(
    ("text", "words", "count"),
    [
        (f"<tool_call>\n{ADD}\n</tool_call>", "", 1),
        (f"I add. <tool_call>{ADD}</tool_call>\n<tool_call>{ADD}", "I add. ", 2),
        (f"[{ADD}, {ADD}]", "", 2),
        (f"<|tool_call|>[{ADD}]", "", 1),
        (f"[TOOL_CALLS][{ADD}]", "", 1),
        (f"\n```json\n{ADD}\n```", "", 1),
        (ADD.replace("arguments", "parameters"), "", 1),
    ],
)
def test_calls_in_the_text_are_taken_out_of_it(text, words, count, size):
    assert read(text, size) == (words, [("add", '{"a":1}')] * count)


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    "text",
    ['[{"name": "Ann"}]', '{"name": "add"}', "[1] is a note", "[]", "a <", "Use <tool_call> tags"],
)
def test_an_answer_is_not_taken_for_a_call(text, size):
    assert read(text, size) == (text, [])


def test_nothing_is_a_call_when_no_tool_is_offered():
    assert read(f"[{ADD}]", 3, tools=()) == (f"[{ADD}]", [])


@pytest.mark.parametrize("opening", ["<tool_call>", "["])
def test_a_broken_call_is_still_a_call(opening):
    words, [(name, arguments)] = read(opening + ADD[:-4], 4)
    assert (words, name) == ("", "add")
    with pytest.raises(json.JSONDecodeError):
        json.loads(arguments)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (None, {}),
        ('{"text": "a"}', {"text": "a"}),
        ({"text": None, "count": None, "tags": None}, {"text": None, "tags": None}),
        ({"tags": '["a"]'}, {"tags": ["a"]}),
        ({"rows": '[{"ids": "[1]"}]'}, {"rows": [{"ids": [1]}]}),
    ],
)
def test_slips_in_arguments_are_mended(given, meant):
    assert mend_arguments(given, SCHEMA) == meant


def test_what_may_be_meant_is_not_mended():
    given = {"text": "[1]", "either": "[1]", "free": "[1]", "count": "[1]", "rows": "${{ a.rows }}"}
    assert mend_arguments(given, SCHEMA) == given


@pytest.mark.parametrize("again", [None, "add"])
def test_fragments_with_new_ids_are_one_call(again):
    calls = ToolCalls()
    fragments = [("add", ""), (again, '{"a"'), (again, ":1}"), ("add", '{"a":2}'), ("now", "")]
    for number, (name, text) in enumerate(fragments):
        calls.feed(Piece(index=0, id=f"c{number}", function={"name": name, "arguments": text}))
    assert [(call.id, call.arguments) for call in calls.calls] == [
        ("c0", '{"a":1}'),
        ("c3", '{"a":2}'),
        ("c4", ""),
    ]
