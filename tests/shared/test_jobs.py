import re

import pytest

from pentabus.shared.catalog import ToolSpec
from pentabus.shared.errors import InputError
from pentabus.shared.jobs import check_job, parse_job
from pentabus.shared.limits import Limits
from pentabus.shared.plans.graph import critical_path
from tests.support.tools import say

PATH = {
    "properties": {"path": {"type": "string"}},
    "required": ["path"],
    "additionalProperties": False,
}
CATALOG = {"echo": ToolSpec("echo", idempotent=True), "save": ToolSpec("save", parameters=PATH)}


def check(document):
    return check_job(parse_job(document, Limits()), Limits(), CATALOG)


def save(**input):
    return {"id": "s", "action": "save", "input": input}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            [say("a", "${{ c }}"), say("b", depends_on="a"), say("c", when="b")],
            "the plan has a cycle: a -> b -> c -> a",
        ),
        ([say("a", "${{ a }}")], "the plan has a cycle: a -> a"),
        ([say("a"), say("a")], 'two nodes have the id "a"'),
        (
            [say("stats"), say("b", "${{ stat }}")],
            'node "b": there is no node "stat"; did you mean "stats"?',
        ),
        ([say("a", "${{ item }}")], 'node "a": "item" has a value only inside for_each'),
        ([say("1a")], 'node "1a": an id is up to 128 letters'),
        ([say("inputs")], 'node "inputs": "inputs" is a reserved name'),
        (
            [{"id": "a", "action": "ecko"}],
            'node "a": the tool "ecko" is unknown or not allowed; did you mean "echo"?',
        ),
        ([save(path=[])], 'node "s": input.path must be text, got a list'),
        ([save(pth="x")], 'node "s": save has no argument "pth"; did you mean "path"?'),
        ([save()], 'node "s": input.path is missing'),
        ([save(path="x") | {"retry": 1}], 'node "s": retry is refused: "save" is not idempotent'),
        (
            [say("a", dependson="b")],
            'node "a": unknown key "dependson"; did you mean "depends_on"?',
        ),
        ([say("a", timeout="soon")], 'node "a": timeout must be a number, got "soon"'),
        ([say("a", for_each="inputs.x")], 'node "a": for_each must be a list, or one reference'),
        (
            [say("a", "${{ inputs.file }}")],
            'node "a": ${{ inputs.file }}: inputs has no key "file"',
        ),
        ({"gaol": "x"}, 'unknown key "gaol"; did you mean "goal"?'),
        (
            {"goal": "x", "budget": {"token": 1}},
            'unknown key "budget.token"; did you mean "tokens"?',
        ),
        ({"goal": "x", "id": "j:events"}, "id: use up to 200 letters"),
        ({"goal": "x", "workspace": "a/../.."}, "workspace: must be a folder under"),
        ({"goal": "x", "output_schema": {"type": "whole"}}, "output_schema: not a JSON Schema"),
        ({"plan": [say("a")], "output": "${{ b }}"}, 'output: there is no node "b"'),
        (None, "a job needs a goal, a plan, or both"),
    ],
)
def test_a_fault_is_named_before_anything_runs(document, message):
    with pytest.raises(InputError, match="^" + re.escape(message)):
        check(document)


def test_dependencies_come_from_references_conditions_locks_and_nested_plans():
    inner = say("inner", "${{ item }}${{ c }}", depends_on="d")
    last = {"id": "z", "for_each": "${{ a }}", "when": "b", "locks": "${{ e }}", "plan": [inner]}
    assert sorted(check([*map(say, "abcde"), last])[-1].after) == [*"abcde"]


def test_a_variables_reader_does_not_wait_for_a_saver_that_waits_for_it():
    steps = check([say("old", "${{ vars.fleet.n }}"), say("new", "${{ old }}", save_as="fleet.n")])
    assert [step.after for step in steps] == [[], ["old"]]


def test_a_nodes_rank_is_the_longest_path_ahead_of_it():
    steps = check([say("c", depends_on=["a", "b"]), say("b", depends_on="a"), say("a"), say("d")])
    assert [step.rank for step in steps] == [1, 2, 3, 1]


def test_the_critical_path_is_the_slowest_chain():
    after = {"a": [], "b": [], "c": ["a"], "d": ["b", "c"]}
    assert critical_path(after, {"a": 1, "b": 5, "c": 1, "d": 0}) == ["b", "d"]


def test_a_variables_reader_waits_for_a_nested_plan_that_saves_it():
    steps = check([say("read", "${{ vars.n }}"), {"id": "group", "plan": [say("a", save_as="n")]}])
    assert steps[0].after == ["group"]
