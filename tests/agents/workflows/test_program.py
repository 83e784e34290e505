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


IDIOMS = [
    "list(map(str, filter(None, [0, 1]))) + [format(0.5, '.0%'), hasattr(1, 'x')]",
    "sorted(['bb', 'a', 'cc'], key=size, reverse=True)",
    "sorted([{'n': 'bb'}, {'n': 'aa'}, {'n': 'c'}], key=lambda row: (size(row['n']), 0))",
    "[max('a', 'bb', 'cc', key=size), min([], key=size, default=7)]",
    "max({'a': 1, 'bb': 2}.items(), key=lambda p: min([p[0], 'ccc'], key=size))[1]",
    "def by(word):\n    return -size(word)\na = b = ['a', 'bb']\na.sort(key=by)\nb",
    "list(map(lambda a, b: size(a) + b, ['a', 'bb'], [1, 2])) + list(filter(size, ['', 'a']))",
    "[any(size(w) > 1 for w in ['a', 'bb', 'c']), all(size(w) for w in ['a', '', 'c'])]",
    "[any(size(w) for w in ['']), all(size(w) for w in ['a']), any(map(size, ['a', 'b']))]",
    "next(w for ws in [['', 'a', 'b'], ['c']] for w in ws if size(w))",
    "[next(filter(size, ['', 'a', 'b'])), next((n for n in [1] if n > 1), 0)]",
    "{'measure': size}['measure']('abc')",
    "def max(words, key):\n    return key(words[0])\nmax(['a', 'bb'], key=size)",
]


async def test_a_program_gets_pythons_result_with_pythons_calls(fleet):
    seen = []

    @tool
    def size(word: str) -> int:
        """Measure a word."""
        seen.append(word)
        return len(word)

    with fenced(*IDIOMS) as model:
        agents = {"default": {"strategy": "code", "tools": ["size"]}}
        client = await fleet(tools=[size], models={"default": model.settings}, agents=agents)
        for code in IDIOMS:
            before, _, last = code.rpartition("\n")
            exec(before, scope := {"size": size})
            expected = eval(last, scope), seen.copy()
            seen.clear()
            result = await (await client.submit({"goal": "Go", "judge": False})).wait()
            assert (result.output, seen) == expected, code
            seen.clear()


async def test_a_call_where_none_can_be_made_says_what_to_write(coder):
    code = "import collections\ncollections.defaultdict(lambda: pay('a'))[1]"
    with fenced(code, "2") as model:
        await solve(await coder(model))
    assert "pay cannot be called from a function that is passed" in model.requests[1].last


async def test_a_tool_with_the_name_of_a_built_in_is_reached(fleet):
    named = tool(lambda text: f"<{text}>", name="format")
    with fenced("format_(format(1, '02'))") as model:
        agents = {"default": {"strategy": "code", "tools": ["format"]}}
        client = await fleet(tools=[named], models={"default": model.settings}, agents=agents)
        assert (await solve(client))[0].output == "<01>"
