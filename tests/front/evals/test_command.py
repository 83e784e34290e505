"""`pentabus eval` on the starter project, with a scripted model."""

import shutil
import signal
import threading
from contextlib import closing

import pytest

from pentabus.testing import Calls, HttpError, ScriptedModel, Stream
from tests.front.commandline import CommandLine, node
from tests.support.processes import ROOT

LOOK = Calls(("check_stock", {"item": "notebook"}))
STAPLERS = {"item": "stapler", "quantity": 3}
RIGHT = [LOOK, "We have 4.", Calls(("place_order", STAPLERS)), "Ordered.", "Good morning!"]


@pytest.fixture
def cli(tmp_path):
    with closing(CommandLine(tmp_path)) as command_line:
        (tmp_path / "tools.py").unlink()
        shutil.copytree(ROOT / "pentabus/starter", tmp_path, dirs_exist_ok=True)
        yield command_line


def use(cli, model):
    cli.environment |= {"OPENAI_BASE_URL": model.base_url, "PENTABUS_MODEL": "scripted"}


def test_an_interrupted_run_carries_on_without_paying_twice(cli):
    reached = threading.Event()

    def stall(_):
        reached.set()
        return Stream(end="stall")

    down = HttpError(404, "no such model")
    with ScriptedModel([*RIGHT[:2], stall, *RIGHT[2:4], down, RIGHT[4]]) as model:
        use(cli, model)
        first = cli.start("eval", "evals.yaml")
        assert reached.wait(60)
        first.send_signal(signal.SIGINT)
        assert "--resume carries on" in first.communicate(timeout=60)[1]
        [journal] = cli.folder.glob(".pentabus/evals/*")
        journal.write_bytes(journal.read_bytes() + b'\n["half a li')
        assert "no such model" in cli("eval", "evals.yaml", "--resume", code=1).stderr
        [run] = cli.json("eval", "evals.yaml", "--resume")["runs"]
    assert [case["passed"] for case in run["cases"]] == [True] * 3
    assert run["cases"][1]["calls"] == [{"tool": "place_order", "arguments": STAPLERS}]
    assert run["totals"]["model_calls"] == 5
    assert 0 < run["totals"]["prompt_tokens"] == model.prompt_tokens


def test_two_settings_stand_side_by_side(cli):
    cli.write("plan.yaml", {"toolbox": {"modules": ["tools"]}})
    large = STAPLERS | {"quantity": 30}
    cases = [
        {"name": "stock", "goal": "Count", "calls": ["check_stock"] * 2, "not_calls": "*"},
        {"name": "vague", "goal": "Order staplers", "asks": True, "not_calls": "place_order"},
    ]
    each = node("a", "check_stock", item="${{ item }}") | {"for_each": ["pencil", "notebook"]}
    reacting = [Calls(*[("check_stock", {"item": "pencil"})] * 3), "120"]
    reacting += [Calls(("place_order", large))]
    planning = [[each], [node("q", "ask_human", question="How many?")]]
    with ScriptedModel(reacting + planning) as model:
        use(cli, model)
        shown = cli("eval", cli.write("c.json", {"cases": cases}), "--compare", "plan.yaml", code=1)
    lines = [" ".join(line.split()) for line in shown.stdout.splitlines()]
    assert {
        'wrong call: place_order {"item":"stapler","quantity":30}',
        "wrong ending: it is waiting, not done: place_order needs an approval",
        "pentabus.yaml plan.yaml",
        "vague FAIL pass",
        "passed 0 2",
        "repeated calls 1 0",
        "model calls 3 2",
        "usd unknown unknown",
    } <= set(lines), shown.stdout
