"""The accuracy benchmark from end to end, on the scripted model."""

import json
import os
import socket
import subprocess
import sys

import pytest

from benchmarks.accuracy.everyday import read
from benchmarks.accuracy.proxy import Caps
from benchmarks.accuracy.run import NotRunError, Setup, run
from pentabus.testing import Calls, ScriptedModel, Stream
from tests.support.processes import ROOT

CASE = next(case for case in read("zh") if case.name == "tools-2")
RAISE = Calls(("set_quota", {"mailbox": "careers", "gb": 17}))


def command(url, out, *options):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks.accuracy", out, "--names", CASE.name, *options],
        env=os.environ | {"OPENAI_BASE_URL": url, "PENTABUS_MODEL": "m"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )


def test_a_job_is_run_once_in_each_language_and_a_folder_holds_one_setup(tmp_path):
    options = ["--agent", '{"instructions": "Be brief."}', "--model", '{"native_tools": false}']
    with ScriptedModel([RAISE, {"reply": "Raised."}] * 2) as model:
        for _ in range(2):
            assert command(model.base_url, tmp_path, *options).stdout.count("1 of 1") == 2
        assert "has other options" in command(model.base_url, tmp_path).stderr
    outcomes = [json.loads(path.read_text()) for path in tmp_path.glob("*/tools-2.json")]
    assert sum(o["tokens"] for o in outcomes) == model.prompt_tokens + model.completion_tokens
    chinese = model.requests[2]
    assert CASE.goal in chinese.text and "Be brief." in chinese.text and "tools" not in chinese.body
    assert "Raised." in (tmp_path / "zh/tools-2.txt").read_text()


def test_past_the_cap_on_calls_a_job_has_given_up(tmp_path):
    with ScriptedModel([RAISE]) as model:
        setup = Setup(model.base_url, {"name": "m"}, caps=Caps(calls=1))
        outcome = run(CASE, setup, tmp_path / "transcript")
    assert (outcome.verdict, outcome.cap) == ("gave up", "over the cap of 1 model calls")
    assert model.requests[0].body["max_tokens"] == Caps.tokens


def test_past_the_cap_on_time_the_request_is_closed(tmp_path):
    with ScriptedModel(lambda _: Stream(["27"], end="stall")) as model:  # it would never end
        setup = Setup(model.base_url, {"name": "m"}, caps=Caps(seconds=3))
        outcome = run(CASE, setup, tmp_path / "transcript")
    assert (outcome.verdict, outcome.cap) == ("gave up", "over the cap of 3 s")


def test_a_server_that_is_down_gives_no_result(tmp_path):
    with socket.socket() as idle, pytest.raises(NotRunError, match="cannot be reached"):
        idle.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{idle.getsockname()[1]}/v1"
        run(CASE, Setup(url, {"name": "m"}), tmp_path / "transcript")
