"""A right model's recorded moves run untouched, and the replay can tell when they do not."""

import subprocess
import sys
from dataclasses import replace
from itertools import islice

import pytest

from benchmarks.recorded import wire
from benchmarks.recorded.case import Call, Case, Move, Rows, Setup, Stub, Turn
from benchmarks.recorded.judge import Ending, judge
from benchmarks.recorded.replay import Options, replay
from benchmarks.recorded.report import report
from benchmarks.recorded.script import Script
from benchmarks.recorded.sets import SETS
from pentabus import Result, ToolError
from pentabus.testing import HttpError, Request
from tests.support.processes import ROOT

TEXT = {"type": "string"}
FIND = Stub("find_order", "Find an order", {"type": "object", "properties": {"name": TEXT}}, True)
CANCEL = Stub("cancel", "Cancel an order", {"type": "object", "properties": {"id": TEXT}}, False)
FINDING = Call("call_a", "find_order", {"name": "Ada"}, {"id": "W-1042"})
CANCELLING = Call("call_b", "cancel", {"id": "W-1042"}, "cancelled")
MOVES = (Move("One moment.", (FINDING,)), Move(calls=(CANCELLING,)), Move("It is cancelled."))
CASE = Case("order", Setup((FIND, CANCEL)), (Turn("Cancel the order of Ada.", MOVES),))


async def outcomes(cases, **options):
    return [outcome async for outcome in replay(list(cases), Options(**options))]


@pytest.mark.parametrize("name", SETS)
async def test_a_sample_runs_untouched_and_each_request_extends_the_one_before(name, shared_data):
    sample = await outcomes(islice(SETS[name](shared_data / "recorded"), 2))
    printed = report({name: sample})
    assert [outcome.verdict for outcome in sample] == ["clean"] * 2, printed
    for outcome in sample:
        assert all(outcome.extending + outcome.extending_across), printed
        assert not (outcome.not_offered or outcome.misfits or outcome.lost), printed


def test_runs_with_a_failed_call_are_left_out(shared_data):
    assert len(list(SETS["tau"](shared_data / "recorded"))) == 57


def test_the_command_refuses_a_folder_without_the_data(tmp_path):
    command = [sys.executable, "-m", "benchmarks.recorded", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (ended.returncode, "the set tau needs" in ended.stderr) == (1, True)


async def test_an_agent_that_runs_out_of_steps_is_blocked():
    [outcome] = await outcomes([CASE], agent={"max_steps": 1})
    assert outcome.verdict == "blocked"
    assert "order: blocked: job 1" in report({"own": [outcome]})


def request(*texts, tools=(FIND, CANCEL), **more):
    offered = [{"function": {"name": t.name, "parameters": t.parameters}} for t in tools]
    messages = [{"role": "user", "content": text} for text in texts]
    return Request({"messages": messages, "tools": offered, **more}, {})


ASKED, FOUND, DONE = request("goal"), request("goal", "W-1042"), request("goal", "W-1042", "ok")
RIGHT = [ASKED, FINDING, FOUND, CANCELLING, DONE]


def play(steps, output="It is cancelled."):
    """Stand in for a runtime that makes these requests and calls."""
    script = Script(CASE)
    script.begin(CASE.turns[0], lambda call: False)
    for step in steps:
        try:
            script.run(step.name, step.arguments) if isinstance(step, Call) else script.answer(step)
        except ToolError:
            continue
    return judge(CASE, script.notes, [Ending(Result(id="j", status="done", output=output))])


@pytest.mark.parametrize(
    ("steps", "verdict", "reason"),
    [
        (RIGHT, "clean", ""),
        ([request("no"), *RIGHT], "delayed", "4 requests for 3"),
        ([*RIGHT, DONE], "delayed", "the first objection: ok"),
        ([*RIGHT, replace(FINDING, arguments={"name": "Bo"})], "delayed", "was not recorded"),
        ([*RIGHT, CANCELLING], "altered", "again"),
        ([ASKED, replace(FINDING, arguments={}), *RIGHT], "altered", "other arguments"),
        ([*RIGHT, replace(CANCELLING, arguments={"id": "W-7"})], "altered", "was not recorded"),
        ([ASKED, FINDING, FOUND], "blocked", "never ran cancel"),
        ([*RIGHT[:3], replace(CANCELLING, arguments={"id": "W-7"})], "altered", "never ran"),
    ],
)
def test_verdicts(steps, verdict, reason):
    outcome = play(steps)
    assert outcome.verdict == verdict
    assert reason in "".join(outcome.reasons[:1])


def test_a_changed_answer_is_altered():
    assert play(RIGHT, output="Cancelled.").verdict == "altered"


def test_a_hidden_tool_a_lost_value_and_a_rewritten_prompt_are_counted():
    right = play(RIGHT)
    assert (right.not_offered, right.values, right.lost) == ([], 1, [])
    assert right.extending == [True, True]
    cut = play([ASKED, FINDING, request("goal", "cut", tools=[FIND]), CANCELLING, DONE])
    assert (cut.not_offered, cut.lost, cut.extending) == ([["cancel"]], ["W-1042"], [False, False])


def test_a_move_that_the_request_forbids_is_counted():
    assert play([*RIGHT[:-1], request("goal", tool_choice="required")]).misfits == 1


def test_the_script_gives_up_on_a_move_that_keeps_coming_back():
    script = Script(CASE)
    script.begin(CASE.turns[0], lambda call: False)
    assert isinstance([script.answer(ASKED) for _ in range(6)][-1], HttpError)


def test_a_request_without_tools_is_answered_in_json():
    [text] = wire.reply(MOVES[0], request("goal", tools=())).pieces
    calls = '[{"name": "find_order", "arguments": {"name": "Ada"}}]'
    assert text == f'{{"thought": "One moment.", "next": {{"calls": {calls}}}}}'


def test_rows_match_as_a_multiset_unless_they_are_ordered():
    rows = [["a", 1.0], ["b", None]]
    assert Rows(rows, ordered=False).match([["b", None], ["a", 1.0000001]])
    assert not Rows(rows, ordered=True).match(rows[::-1])
    assert not any(map(Rows(rows, ordered=False).match, [rows[:1], rows * 2, [["a", 2], rows[1]]]))
