"""A model's repeated calls, and its writes over files. The model is scripted."""

import pytest

from pentabus import tool
from pentabus.testing import Calls, ScriptedModel
from tests.support.tools import solve

TEA, POT = (("add", {"item": item}) for item in ("tea", "pot"))


@pytest.fixture
def cart():
    return []


@pytest.fixture
def run(staffed, cart):
    @tool
    async def add(item: str) -> str:
        """Add an item to the cart."""
        cart.append(item)
        return "added"

    async def run(*replies, goal="Shop", **job):
        with ScriptedModel(replies) as model:
            result, _ = await solve(await staffed(model, tools=[add]), goal, **job)
        assert result.status == "done", result.error
        return model.requests

    return run


async def test_a_model_that_has_seen_the_result_and_asks_again_gets_its_call(run, cart):
    await run(Calls(TEA), Calls(POT), Calls(TEA), Calls(TEA), "ok")
    assert cart == ["tea", "pot", "tea", "tea"]


@pytest.mark.parametrize("setback", [("boom", {}), ("no_such_tool", {})])
async def test_after_a_setback_the_model_is_told_and_can_confirm(run, cart, setback):
    requests = await run(Calls(TEA, setback), Calls(TEA, POT), Calls(TEA), "ok")
    assert cart == ["tea", "pot", "tea"]
    assert "Not run again" in requests[2].messages[-2]["content"]
    assert requests[3].last == "added"


async def test_a_model_that_tries_the_same_again_and_again_pays_once(run, cart):
    await run(*(Calls(TEA, ("boom", {})) for _ in range(2)), Calls(TEA, POT), "ok")
    assert cart == ["tea", "pot"]


async def test_a_rework_does_not_pay_again(run, cart):
    await run(Calls(TEA), "no", Calls(TEA), "yes", checks=["output == 'yes'"])
    assert cart == ["tea"]


async def test_a_build_may_be_polled(staffed):
    states = iter([*["running"] * 6, "green"])

    @tool(read_only=True)
    async def build() -> str:
        """Say how the build is."""
        return next(states)

    with ScriptedModel([*[Calls(("build", {}))] * 7, "Green."]) as model:
        result, _ = await solve(await staffed(model, tools=[build]))
    assert (result.output, model.requests[-1].last) == ("Green.", "green")


def writing(path="old.txt"):
    return Calls(("write_file", {"path": path, "content": "new"}))


async def test_a_file_that_the_model_has_not_seen_is_not_overwritten(run, tmp_path):
    (tmp_path / "old.txt").write_text("precious")
    requests = await run(writing(), "I did not.")
    assert "have not seen" in requests[1].last
    assert (tmp_path / "old.txt").read_text() == "precious"


async def test_a_file_is_not_seen_if_only_its_start_was_shown(run, tmp_path):
    (tmp_path / "old.txt").write_text("precious " * 5000)
    await run(writing(), "I did not.", goal="Tidy old.txt")
    assert (tmp_path / "old.txt").read_text().startswith("precious")


@pytest.mark.parametrize(
    ("goal", "before"),
    [("Tidy old.txt", []), ("Tidy up", [Calls(("read_file", {"path": "./old.txt"}))])],
    ids=["the look", "read_file"],
)
async def test_one_that_it_has_seen_is(run, tmp_path, goal, before):
    (tmp_path / "old.txt").write_text("precious")
    await run(*before, writing(), "ok", goal=goal)
    assert (tmp_path / "old.txt").read_text() == "new"


async def test_so_is_one_that_it_wrote_earlier_in_the_conversation(staffed, tmp_path):
    first = Calls(("write_file", {"path": "old.txt", "content": "draft"}))
    with ScriptedModel([first, "ok", writing(), "ok"]) as model:
        client = await staffed(model)
        for goal in ("Write it", "Shorter"):
            await solve(client, goal, conversation="c")
    assert (tmp_path / "old.txt").read_text() == "new"


async def test_a_chart_replaces_its_own_picture_and_no_other(staffed, tmp_path):
    (tmp_path / "logo.svg").write_text("<svg/>")
    given = {"data": [{"day": "Mon", "n": 1}], "kind": "bar", "x": "day", "y": "n"}
    paths = {"logo.svg": "A", "new.svg": "B", "./new.svg": "Second"}
    moves = [Calls(("chart", given | {"path": p, "title": t})) for p, t in paths.items()]
    with ScriptedModel([*moves, "Done."]) as model:
        await (await (await staffed(model)).submit({"goal": "Draw it"})).wait(60)
    assert "have not seen" in model.requests[1].last
    assert (tmp_path / "logo.svg").read_text() == "<svg/>"
    assert "Second" in (tmp_path / "new.svg").read_text()
