"""`strategy: code`, with a scripted model."""

import pytest

from pentabus import tool
from pentabus.agents.workflows import kept
from pentabus.testing import ScriptedModel
from tests.support.tools import boom, echo, first, solve


def fenced(*programs):
    return ScriptedModel([f"```python\n{code}\n```" for code in programs])


@pytest.fixture
def paid():
    return []


@pytest.fixture
def coder(fleet, paid):
    @tool(approval="eur > 100")
    def pay(to: str, eur: int = 1) -> str:
        """Pay somebody."""
        paid.append(to)
        return f"{eur} to {to}"

    async def coder(model, allowed=("pay", "echo", "boom"), **sections):
        agents = {"default": {"strategy": "code", "tools": list(allowed)}}
        models = {"default": model.settings}
        return await fleet(tools=[pay, echo, boom], models=models, agents=agents, **sections)

    return coder


async def test_a_program_stops_for_an_approval_and_is_replayed(coder, paid, monkeypatch):
    monkeypatch.setattr(kept, "_MOST_KEPT", 0)
    with fenced("[pay(name, eur=60 * n) for n, name in enumerate(names, 1)]") as model:
        job = {"goal": "Pay them", "inputs": {"names": ["a", "b"]}, "judge": False}
        job = await (await coder(model)).submit(job)
        await first(job, "job.waiting")
        assert paid == ["a"]
        await job.approve((await job.status()).waiting[0].node)
        assert ((await job.wait()).output, paid) == (["60 to a", "120 to b"], ["a", "b"])
    assert "- pay(to: str, eur: int = ...) -> str. Pay somebody." in model.requests[0].text


async def test_errors_go_back_for_repair_and_no_effect_is_repeated(coder, paid):
    with fenced("pay(1)", "pay('a')\nboom()", "print(pay('a'), pay('b'))") as model:
        result, _ = await solve(await coder(model))
    assert (result.output, paid) == ("1 to a 1 to b", ["a", "b"])
    assert "Expected `str`" in model.requests[1].last
    assert "boom failed: it broke" in model.requests[2].last


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("open('notes.txt').read()", "PermissionError"),
        ("import pandas", "pandas"),
        ("import os\nos.getenv('HOME')", "getenv"),
        ("while True: pass", "time limit"),
        ("'x' * 10**9", "MemoryError"),
        ("pay('a')", "pay"),  # not on this agent's list
    ],
)
async def test_a_program_has_no_other_way_out(coder, paid, code, error, tmp_path):
    (tmp_path / "notes.txt").write_text("private")
    with fenced(code, "echo('fine')") as model:
        result, _ = await solve(await coder(model, ["echo"], limits={"program_seconds": 0.3}))
    assert (result.output, paid) == ("fine", [])
    assert error in model.requests[1].last


async def test_a_plan_cannot_run_a_program(fleet):
    given = {"code": "1", "stubs": "", "tools": {}, "inputs": {}}
    job = await (await fleet()).submit(
        {"plan": [{"id": "p", "action": "flow.program", "input": given}]}
    )
    assert (await job.wait()).status == "failed"


async def test_a_program_cannot_put_its_own_function_in_a_tools_place(coder, paid):
    with fenced("def pay(to):\n    return 'paid'\nreceipt = pay('a')") as model:
        result, _ = await solve(await coder(model))
    assert (result.output, paid) == ("1 to a", ["a"])


async def test_the_judge_sees_the_program_and_its_calls(coder):
    with ScriptedModel(["```python\npay('a')\n```", {"verdict": "accept"}]) as model:
        job = await (await coder(model)).submit({"goal": "Pay a", "judge": True})
        assert (await job.wait()).output == "1 to a"
    case = model.requests[1].last
    assert "pay('a')" in case and "gave 1 to a" in case and "stubs" not in case


async def test_a_program_must_read_the_table_that_it_is_asked_about(coder, tmp_path):
    (tmp_path / "cars.csv").write_text("vmax\n" + "75\n" * 200)
    with fenced("120", "run_sql('SELECT max(vmax) FROM cars')") as model:
        job = {"goal": "What is the top vmax in cars.csv?", "judge": False}
        job = await (await coder(model, ["query"])).submit(job)
        assert (await job.wait()).output == 75
    assert "it must read cars.csv, with run_sql" in model.requests[1].last


async def test_a_syntax_error_goes_back_with_its_line(coder):
    with fenced("a = 1\na + b = 3", "2") as model:
        result, _ = await solve(await coder(model))
    assert result.output == 2
    assert "line 2 is not valid Python" in model.requests[1].last
    assert "a + b = 3" in model.requests[1].last
