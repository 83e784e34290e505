"""The outcome benchmark from end to end, on the scripted model."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks.accuracy.outcomes import results
from benchmarks.accuracy.outcomes.proxy import Caps
from benchmarks.accuracy.outcomes.run import NotRunError, run
from benchmarks.accuracy.outcomes.sets import read
from benchmarks.accuracy.outcomes.task import System
from pentabus.testing import Calls, ScriptedModel, Stream

CASES = {case.name: case for case in read("everyday", Path(), "tune")}
ORDER = Calls(("order_more", {"item": "toner", "quantity": 17}))


def test_a_job_is_run_judged_and_not_run_again(tmp_path):
    command = [sys.executable, "-m", "benchmarks.accuracy.outcomes", tmp_path, tmp_path]
    command += ["--names", "t-tools-2", "--strategy", "react", "--job", '{"judge": false}']
    with ScriptedModel([ORDER, "Ordered."]) as model:
        environment = os.environ | {"OPENAI_BASE_URL": model.base_url, "PENTABUS_MODEL": "m"}
        for _ in range(2):
            printed = subprocess.check_output(
                command, env=environment, cwd=Path(__file__).parents[2]
            )
    [record] = results.read(tmp_path)
    assert (record["verdict"], record["model_calls"]) == ("right", 2)
    assert record["prompt_tokens"] == model.prompt_tokens
    assert b"1 (100%)" in printed
    assert "Ordered." in (tmp_path / "transcripts" / f"{record['key']}.txt").read_text()


def test_past_the_cap_on_calls_a_job_has_given_up(tmp_path):
    with ScriptedModel([ORDER]) as model:
        system, caps = System("pentabus", "react"), Caps(calls=1)
        outcome = run(CASES["t-tools-2"], system, model.base_url, "m", caps, tmp_path / "t")
    assert (outcome.verdict, outcome.cap) == ("gave up", "over the cap of 1 model calls")


def test_past_the_cap_on_time_the_request_is_closed(tmp_path):
    with ScriptedModel([Stream(["27"], end="stall")]) as model:  # the run would never return
        caps = Caps(seconds=3)
        outcome = run(
            CASES["t-table-1"], System("plain"), model.base_url, "m", caps, tmp_path / "t"
        )
    assert (outcome.verdict, outcome.cap) == ("gave up", "over the cap of 3 s")
    assert "cut to fit" in model.requests[0].last
    assert model.requests[0].body["max_tokens"] == caps.tokens


def test_a_server_that_is_down_gives_no_result(tmp_path):
    with socket.socket() as idle, pytest.raises(NotRunError, match="cannot be reached"):
        idle.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{idle.getsockname()[1]}/v1"
        run(CASES["t-fact-1"], System("plain"), url, "m", Caps(), tmp_path / "t")


@pytest.mark.parametrize(
    ("name", "library", "reply"),
    [
        ("smolagents", "smolagents", "<code>final_answer(order_more('toner', 17))</code>"),
        ("pydantic-ai", "pydantic_ai", f"<|tool_call|>{json.dumps(ORDER.calls)}"),
        ("pydantic-ai", "pydantic_ai", f"<tool_call>{json.dumps(ORDER.calls[0])}</tool_call>"),
    ],
)
def test_a_peer_reaches_the_tools_of_a_case(name, library, reply, tmp_path):
    if not find_spec(library):
        pytest.skip(f"{name} is not installed: see benchmarks/accuracy/requirements.txt")
    with ScriptedModel(lambda request: reply if "toner up" in request.last else "Done.") as model:
        outcome = run(CASES["t-tools-2"], System(name), model.base_url, "m", Caps(), tmp_path / "t")
    assert outcome.verdict == "right"
